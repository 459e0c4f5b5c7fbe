"""How well each cluster recurs when the method runs on random subsets of the points."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array

from crestline.arrays import FloatArray, IntArray
from crestline.methods.backend import Backend, PointArray
from crestline.methods.local_backend import LocalBackend

_SAMPLE_FRACTION = 0.8
_MAX_POINTS = 250_000  # Each subset is taken from this many, so that it fits on one machine.


def estimate_cluster_stability(
    backend: Backend,
    labels: PointArray,
    cluster_count: int,
    resample_count: int,
    fit_labels: Callable[[LocalBackend], IntArray],
) -> FloatArray:
    """Return each cluster's mean Jaccard index with its best match among `fit_labels(subset)`.

    A cluster that no subset has a point of scores 0.
    """
    rng = np.random.default_rng(0)
    size = min(backend.point_count, _MAX_POINTS)
    indices = np.sort(rng.choice(backend.point_count, size, replace=False))
    labels, weights = backend.gather_points(indices, labels, backend.weights)
    index = backend.gather_index(indices)
    # A point stays if any of its copies does.
    probabilities = 1 - (1 - _SAMPLE_FRACTION) ** np.maximum(weights, 1)
    sums = np.zeros(cluster_count)
    counts = np.zeros(cluster_count)
    for _ in range(resample_count):
        draws = rng.random(size) - probabilities
        subset = np.flatnonzero(draws <= max(draws.min(), 0))
        refitted = fit_labels(LocalBackend.from_index(index.select_points(subset), backend.metric))
        # Row and column 0 hold the noise.
        cells = labels[subset] + 1, refitted + 1
        table = coo_array((weights[subset], cells), (cluster_count + 1, refitted.max() + 2))
        table.sum_duplicates()
        sizes = table.sum(axis=1)
        unions = sizes[table.row] + table.sum(axis=0)[table.col] - table.data
        best = np.zeros(cluster_count + 1)
        np.maximum.at(best, table.row, (table.col > 0) * table.data / unions)
        sums += best[1:]
        counts += sizes[1:] > 0
    return np.minimum(sums / np.maximum(counts, 1), 1)
