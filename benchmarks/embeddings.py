"""Generated rows that resemble sentence embeddings."""

import numpy as np

TOPIC_COUNT = 200
TOPIC_DIMENSION = 16


def make_embeddings(row_count, column_count=384, seed=0):
    """Return float32 unit rows: overlapping topics, each a noisy 16-dimensional Gaussian."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, TOPIC_COUNT, row_count)
    X = rng.standard_normal((row_count, column_count), np.float32)
    X *= 0.55
    for topic in range(TOPIC_COUNT):
        is_member = labels == topic
        axes = rng.standard_normal((TOPIC_DIMENSION, column_count)) / np.sqrt(TOPIC_DIMENSION)
        center = 0.6 * rng.standard_normal(column_count)
        X[is_member] += center + rng.standard_normal((is_member.sum(), TOPIC_DIMENSION)) @ axes
    X /= np.sqrt(np.arange(column_count, dtype=np.float32) + 8)  # The variances decay.
    X /= np.sqrt(np.vecdot(X, X))[:, None]
    return X
