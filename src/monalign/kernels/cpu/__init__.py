"""numba kernels on NumPy arrays."""
