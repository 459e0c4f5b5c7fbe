"""Choosing the index that suits a metric, the data and the device."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from crestline.arrays import FloatArray, IntArray
from crestline.errors import ParameterError
from crestline.kernels.norms import GreatCircle, Periodic
from crestline.kernels.sorting import gather_rows
from crestline.neighbors.brute_force.approximate import (
    ApproximateIndex,
    ApproximateOption,
    should_approximate,
)
from crestline.neighbors.brute_force.function_index import FunctionIndex, estimate_metric_variances
from crestline.neighbors.brute_force.norm_index import PRODUCT_NORMS, NormIndex
from crestline.neighbors.coordinates import Matrix, canonicalize_sparse
from crestline.neighbors.curved_index import CurvedIndex
from crestline.neighbors.deduplicate import RowGroups, UniquePoints
from crestline.neighbors.device import resolve_device
from crestline.neighbors.duplicates import find_lowest_duplicates, group_rows
from crestline.neighbors.index import Index
from crestline.neighbors.kd_tree.index import Geometry, KDTreeIndex
from crestline.neighbors.metrics import Metric, get_geometry, parse_metric
from crestline.neighbors.precomputed import build_precomputed_points

_FEW_COLUMNS = 8  # Up to here the tree wins on any data, and dense rows take little memory.
_MANY_COLUMNS = 32  # Beyond here the tree repays its copies only at a low intrinsic dimension.
_TRIAL_POINT_COUNT = 8_192  # A tree of this many points shows whether wide data has one.
_MAX_TRIAL_LEAF_FRACTION = 0.05
# Measured costs of one query, in units of a pair that a product screens.
_TREE_PAIR_COST = 8
_PRODUCT_QUERY_COST = 28_000
_PROBE_COUNT = 32
_PROBE_NEIGHBOR_COUNT = 20


def build_unique_points(
    X: Matrix,
    weights: FloatArray | None = None,
    metric: str | Callable[..., float] = "euclidean",
    metric_params: Mapping[str, Any] | None = None,
    approximate: ApproximateOption = False,
    largest: float = 0.0,
    device: str = "cpu",
) -> UniquePoints:
    """Collapse validated rows into unique points, and index them. See `build_index`."""
    parsed_metric = parse_metric(metric, metric_params)
    device = resolve_device(device)
    if parsed_metric.name == "precomputed":
        return build_precomputed_points(X, weights)
    if issparse(X):
        X = X.toarray() if X.shape[1] <= _FEW_COLUMNS else canonicalize_sparse(X)
    create_index = partial(build_index, approximate=approximate, largest=largest, device=device)
    if weights is None or weights.all():
        return _index_unique_rows(X, weights, parsed_metric, create_index)
    weighted = np.flatnonzero(weights)
    weightless = np.flatnonzero(weights == 0)
    unique = _index_unique_rows(X[weighted], weights[weighted], parsed_metric, create_index)
    inverse_indices = np.empty(len(weights), np.int32)
    inverse_indices[weighted] = unique.inverse_indices
    inverse_indices[weightless] = unique.index.query(X[weightless], 1).indices[:, 0]
    return UniquePoints(unique.index, inverse_indices, weighted[unique.first_row])


def _index_unique_rows(
    X: Matrix,
    weights: FloatArray | None,
    metric: Metric,
    create_index: Callable[[Matrix, FloatArray, Metric], Index],
) -> UniquePoints:
    groups = group_rows(X)
    points = _gather_first_rows(X, groups)
    point_weights = groups.sum_weights(weights)
    metric = estimate_metric_variances(metric, points, point_weights)
    index = create_index(points, point_weights, metric)
    if (lowest := find_lowest_duplicates(index, metric)) is not None:
        is_kept = lowest == np.arange(len(lowest))
        new_indices = np.cumsum(is_kept, dtype=np.int32) - 1
        groups = RowGroups(new_indices[lowest][groups.inverse_indices], groups.first_row[is_kept])
        del points, index  # Frees the first copy of the rows before the second is made.
        index = create_index(_gather_first_rows(X, groups), groups.sum_weights(weights), metric)
    return UniquePoints(index, *groups)


def _gather_first_rows(X: Matrix, groups: RowGroups) -> Matrix:
    return X[groups.first_row] if issparse(X) else gather_rows(X, groups.first_row)


def build_index(
    points: Matrix,
    weights: FloatArray,
    metric: Metric,
    approximate: ApproximateOption = False,
    largest: float = 0.0,
    device: str = "cpu",
) -> Index:
    """Return an index of rows that are already distinct and sorted.

    `approximate` and `device` apply only to dense rows for which matrix products beat the kd-tree.
    On a GPU the search is always exact. `largest` is as in `Geometry`.
    """
    point_count, column_count = points.shape
    if (geometry := get_geometry(metric, column_count)) is None:
        return FunctionIndex(points, weights, metric)
    geometry = geometry._replace(largest=largest)
    if issparse(points):
        if metric.name == "periodic":
            raise ParameterError(
                t"{'metric':parameter}='periodic' requires dense rows; X is sparse."
            )
        return NormIndex(points, weights, metric, geometry)
    if geometry.norm in (GreatCircle, Periodic):
        return CurvedIndex(points, weights, geometry)
    if geometry.norm not in PRODUCT_NORMS or column_count <= _FEW_COLUMNS:
        return KDTreeIndex(points, weights, geometry)
    index_type: type[NormIndex] = NormIndex
    if resolve_device(device) == "cuda":
        from crestline.neighbors.gpu.index import CudaIndex  # This imports PyTorch.

        index_type = CudaIndex
    elif should_approximate(approximate, point_count, column_count):
        index_type = ApproximateIndex
    create_product_index = partial(index_type, points, weights, metric, geometry)
    if column_count > _MANY_COLUMNS and not _has_low_intrinsic_dimension(points, geometry):
        return create_product_index()
    tree = KDTreeIndex(points, weights, geometry)
    if point_count * (_TREE_PAIR_COST - 1) <= _PRODUCT_QUERY_COST:
        return tree
    leaf_fraction, sample, reach = _probe_tree(tree)
    excess_cost = _TREE_PAIR_COST * point_count * leaf_fraction - _PRODUCT_QUERY_COST
    if excess_cost <= 0:
        return tree
    index = create_product_index()
    return tree if excess_cost <= index.estimate_screened_count(sample, reach) else index


def _has_low_intrinsic_dimension(points: Matrix, geometry: Geometry) -> bool:
    """Return whether many rows lie along curves or sheets, where a tree prunes nearly all pairs."""
    if len(points) < 4 * _TRIAL_POINT_COUNT:
        return False
    sample = np.linspace(0, len(points) - 1, _TRIAL_POINT_COUNT).astype(np.int64)
    tree = KDTreeIndex(points[sample], np.ones(len(sample)), geometry)
    return _probe_tree(tree)[0] < _MAX_TRIAL_LEAF_FRACTION


def _probe_tree(index: KDTreeIndex) -> tuple[float, IntArray, FloatArray]:
    """Return the fraction of leaves that a search visits, the points tried, and their reach."""
    sample = np.linspace(0, index.size - 1, 2 * _PROBE_COUNT + 1).astype(np.int64)[1::2]
    reach = index.query(index.points[sample], _PROBE_NEIGHBOR_COUNT + 1).distances[:, -1]
    is_leaf = index.tree.child < 0
    low = index.tree.low[is_leaf]
    high = index.tree.high[is_leaf]
    visited_count = 0
    for point, distance in zip(index.coordinates[sample] / index.norm.unit, reach, strict=True):
        gaps = np.clip(point, low, high) - point
        visited_count += np.sum(np.vecdot(gaps, gaps) <= index.norm.to_reduced(distance))
    return visited_count / (len(low) * _PROBE_COUNT), sample, reach
