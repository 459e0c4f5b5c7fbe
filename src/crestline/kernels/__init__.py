"""Numba kernels over ranges of rows, and the threads that run them."""
