"""Partial labels for the tests of SeededPeaks."""

import numpy as np


def reveal_labels(truth, per_class=2, seed=0):
    """Return `truth` with all but `per_class` random rows of each class set to -1."""
    rng = np.random.default_rng(seed)
    y = np.full(len(truth), -1)
    for label in np.unique(truth):
        y[rng.permutation(np.flatnonzero(truth == label))[:per_class]] = label
    return y


def keep_labels(rows, truth):
    """Return `truth` with all but `rows` set to -1."""
    return np.where(np.isin(np.arange(len(truth)), rows), truth, -1)
