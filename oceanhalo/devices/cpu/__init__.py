"""The CPU device, on llvmlite and Numba."""
