"""Hand-written Numba kernels. They are not imported from here: `compiler` caches a copy for each precision."""
