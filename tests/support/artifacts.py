"""Data with near-duplicate rows, repeated rows or a rounded column."""

import numpy as np

CENTERS = np.array([[0.0, 0], [20, 0], [10, 17]])


def make_blobs(row_count=450, seed=0):
    """Return three separate Gaussians of equal size, and each row's group."""
    groups = np.arange(row_count) % 3
    return CENTERS[groups] + np.random.default_rng(seed).standard_normal((row_count, 2)), groups


def make_replicates(noise=1e-7, copies=10, row_count=450):
    """Return `copies` noisy copies of each row of `make_blobs`, and each row's group."""
    X, groups = make_blobs(row_count)
    X = X.repeat(copies, axis=0)
    return X + noise * np.random.default_rng(1).standard_normal(X.shape), groups.repeat(copies)


def make_stripes(row_count=3000):
    """Return `make_blobs` with its first column rounded, and each row's group."""
    X, groups = make_blobs(row_count)
    X[:, 0] = X[:, 0].round()
    return X, groups
