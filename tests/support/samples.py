"""Small generated inputs that several test files use."""

import numpy as np
from hypothesis import strategies as st


def make_three_groups(rows=300, columns=2, seed=0):
    """Return three well-separated Gaussians of unequal sizes, and their labels, largest first."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat([0, 0, 0, 1, 1, 2], rows // 6))
    means = np.array([[0.0, 0], [20, 3], [8, 18]])[:, np.arange(columns) % 2]
    return means[labels] + rng.standard_normal((len(labels), columns)), labels


def make_gaussians(means, sizes, deviations=1.0, seed=0):
    """Return one Gaussian for each of `means`, and the labels."""
    labels = np.repeat(np.arange(len(means)), sizes)
    noise = np.random.default_rng(seed).standard_normal((len(labels), len(means[0])))
    deviations = np.broadcast_to(deviations, len(means))
    return np.array(means)[labels] + deviations[labels, None] * noise, labels


def make_lattice(*sides):
    return np.indices(sides).reshape(len(sides), -1).T.astype(float)


@st.composite
def generate_tables(draw, least_columns=1):
    """Draw rows that are continuous, or on a coarse or fine lattice with ties and duplicates."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    row_count = draw(st.sampled_from([4, 9, 31, 33, 70, 150, 300]))
    column_count = draw(st.integers(least_columns, 4))
    X = 8 * rng.integers(0, 3, (row_count, 1)) + 2 * rng.standard_normal((row_count, column_count))
    X[0] += 20  # At least two distinct rows.
    steps = draw(st.sampled_from([None, 1, 10]))
    return X if steps is None else np.round(X * steps) / steps
