"""Hand-written Numba kernels. `compiler` runs a file with `real` and DIMENSIONS defined, as -D does for C."""
