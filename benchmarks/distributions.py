"""Distributions that stress a clusterer in different ways, as arrays of (rows, columns)."""

import numpy as np

from benchmarks.harness import SHARED, make_mixture

_SEED = 11


def make_uniform(row_count, column_count):
    return np.random.default_rng(_SEED).random((row_count, column_count))


def make_uneven_clusters(row_count, column_count):
    """Return ten clusters whose densities span a factor of 1,000."""
    rng = np.random.default_rng(_SEED)
    labels = rng.integers(0, 10, row_count)
    deviations = np.geomspace(1, 1000 ** (-1 / column_count), 10)[labels, None]
    means = rng.uniform(0, 40, (10, column_count))[labels]
    return means + deviations * rng.normal(size=means.shape)


def make_curves(row_count, column_count):
    """Return five thin closed curves that vary in every column."""
    rng = np.random.default_rng(_SEED)
    labels = rng.integers(0, 5, row_count)
    angles = rng.uniform(0, 2 * np.pi, (row_count, 1))
    phases, offsets = rng.uniform(0, 6, (2, 5, column_count))
    frequencies = 1 + np.arange(column_count) % 3
    curves = np.sin(frequencies * angles + phases[labels]) + offsets[labels]
    return curves + rng.normal(0, 1e-3, curves.shape)


def make_duplicates(row_count, column_count):
    """Return rounded values, with a tenth of all rows identical."""
    X = np.round(make_mixture(row_count, column_count, seed=3), 1)
    X[::10] = X[0]
    return X


def make_lattice(row_count, column_count):
    shape = (int(np.ceil(row_count ** (1 / column_count))),) * column_count
    return np.column_stack(np.unravel_index(np.arange(row_count), shape)).astype(float)


def make_sorted_rows(row_count, column_count):
    X = make_mixture(row_count, column_count, seed=4)
    return X[np.argsort(X[:, 0])]


def make_outliers(row_count, column_count):
    """Return a mixture in which one row in 1,000 is multiplied by up to 10⁹."""
    X = make_mixture(row_count, column_count, seed=5)
    X[::1000] *= 10 ** np.random.default_rng(_SEED).uniform(0, 9, X[::1000].shape)
    return X


def make_heavy_tails(row_count, column_count):
    return np.random.default_rng(_SEED).standard_cauchy((row_count, column_count))


def make_many_clusters(row_count, column_count):
    rng = np.random.default_rng(_SEED)
    means = rng.uniform(0, 1000, (2000, column_count))[rng.integers(0, 2000, row_count)]
    return means + rng.normal(size=means.shape)


def make_map_points(row_count, column_count):
    """Return real positions in Hubei, resampled with 100 m of jitter. It needs the shared data."""
    rng = np.random.default_rng(_SEED)
    path = SHARED / "data" / "files" / "hubei-20000.csv"
    positions = rng.choice(np.loadtxt(path, delimiter=",", usecols=range(column_count)), row_count)
    return positions + rng.normal(0, 1e-3, positions.shape)


DISTRIBUTIONS = [
    make_uniform,
    make_uneven_clusters,
    make_curves,
    make_duplicates,
    make_lattice,
    make_sorted_rows,
    make_outliers,
    make_heavy_tails,
    make_many_clusters,
]
