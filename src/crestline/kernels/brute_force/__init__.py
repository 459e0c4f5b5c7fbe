"""Kernels for neighbour searches in many columns."""
