"""Kernels that build and search a kd-tree."""
