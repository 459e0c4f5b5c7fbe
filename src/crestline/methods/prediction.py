"""Labels and outlier scores for rows that are not fitted points."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray
from crestline.methods.backend import Backend, NeighborQuery, PointArray
from crestline.methods.neighbor_stages import RADIUS_NEIGHBOR_COUNT

OUTLIER_THRESHOLD = 0.5  # Rows with a higher score are noise, for a model that labels noise.
_EXCESS_AT_THRESHOLD = 3.0  # In shell widths; see `compute_outlier_scores`.
_MIN_RELATIVE_SHELL_WIDTH = 0.1  # For equidistant neighbors, as among one-hot rows.


def create_nearest_value_query(values: PointArray, dtype: type[np.generic]) -> NeighborQuery:
    """Return a query for the entry of `values` at each row's nearest fitted point."""
    return NeighborQuery(1, lambda _, entries: entries[:, 0], (values,), dtype)


def create_outlier_query(backend: Backend) -> NeighborQuery:
    """Return a query for each row's outlier score, from 0 to 1."""
    k = max(min(RADIUS_NEIGHBOR_COUNT, backend.max_neighbor_count), 1)
    return NeighborQuery(k, compute_outlier_scores, (backend.neighbor_radii,))


def mask_outliers(backend: Backend, query: NeighborQuery, fill: float) -> NeighborQuery:
    """Return `query`, changed to give `fill` for rows that score above `OUTLIER_THRESHOLD`."""
    outliers = create_outlier_query(backend)
    function = partial(
        _evaluate_and_mask, query=query._replace(arrays=()), outlier_k=outliers.k, fill=fill
    )
    return query._replace(
        k=max(query.k, outliers.k), function=function, arrays=outliers.arrays + query.arrays
    )


def _evaluate_and_mask(
    distances: FloatArray,
    radii: FloatArray,
    *values: NDArray[Any],
    query: NeighborQuery,
    outlier_k: int,
    fill: float,
) -> NDArray[Any]:
    result = query.function(*(array[:, : query.k] for array in (distances, *values))).copy()
    result[compute_outlier_scores(distances, radii[:, :outlier_k]) > OUTLIER_THRESHOLD] = fill
    return result


def compute_outlier_scores(distances: FloatArray, radii: FloatArray) -> FloatArray:
    """Compare each row's nearest distance with the `radii` of its neighbors: (n_rows, k, 2).

    A fitted point's neighbors lie in a shell between its two radii. The excess of the distance
    over the outer radius is measured in shell widths, because distances concentrate as the
    dimension grows, and the shell narrows with them. Medians ignore isolated fitted points.
    """
    inner, outer = np.median(radii, axis=1).T
    width = np.maximum(outer - inner, _MIN_RELATIVE_SHELL_WIDTH * outer)
    excess = distances[:, 0] - outer
    scores = np.zeros(len(excess))
    outside = excess > 0
    with np.errstate(over="ignore"):
        scores[outside] = 1 / (1 + (_EXCESS_AT_THRESHOLD * width[outside] / excess[outside]) ** 2)
    return scores
