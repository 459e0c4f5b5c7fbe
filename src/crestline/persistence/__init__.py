"""Saving fitted models to files of plain arrays, and loading them."""
