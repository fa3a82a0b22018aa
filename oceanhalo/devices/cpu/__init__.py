"""The CPU device, on Numba."""
