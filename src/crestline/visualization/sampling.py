"""Samples in which small clusters are represented."""

import numpy as np

from crestline.arrays import FloatArray, IntArray


def sample_by_label(labels: IntArray, target_size: int) -> tuple[IntArray, FloatArray]:
    """Return about `target_size` ascending indices into `labels`, and how many each represents.

    Half of the sample is uniform, and half is divided equally among the labels, including -1.
    """
    if len(labels) <= target_size:
        return np.arange(len(labels)), np.ones(len(labels))
    strata = labels + 1
    sizes = np.bincount(strata)
    stratum_fractions = 1 / (np.count_nonzero(sizes) * np.maximum(sizes, 1))
    probabilities = target_size / 2 * (1 / len(labels) + stratum_fractions)
    indices = np.flatnonzero(np.random.default_rng(0).random(len(labels)) < probabilities[strata])
    sampled_strata = strata[indices]
    return indices, sizes[sampled_strata] / np.bincount(sampled_strata)[sampled_strata]
