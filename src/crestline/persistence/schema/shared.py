"""The stored form of what all estimators share: the unique points and the common attributes."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from crestline.estimators.base import Estimator
from crestline.estimators.validation.distances import check_distances
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.coordinates import canonicalize_sparse
from crestline.neighbors.deduplicate import UniquePoints
from crestline.neighbors.factory import build_index
from crestline.neighbors.index import Index
from crestline.neighbors.metrics import Metric, check_rows, parse_metric
from crestline.neighbors.precomputed import GraphIndex, MatrixIndex
from crestline.persistence.fields import Field, Fields, dump_fields, load_fields
from crestline.persistence.validators import (
    MIN_POSITIVE,
    Dimensions,
    check_condition,
    expect_array,
    expect_finite,
    expect_indices,
    expect_length,
    expect_type,
)

FLOATS_BY_ROW = expect_array("float64", "rows")
FLOATS_BY_POINT = expect_array("float64", "points")

ESTIMATOR_FIELDS: Fields = {
    "n_features_in_": Field("n_features_in_", expect_length("columns")),
    "feature_names_in_": Field("feature_names_in_", expect_array(None, "columns"), required=False),
    "n_clusters_": Field("n_clusters_", expect_length("clusters")),
    "labels_": Field("labels_", expect_indices("rows", into="clusters", minimum=-1)),
    "approximate_": Field("approximate_", expect_type(bool), required=False),
}
CLUSTERER_FIELDS: Fields = {
    **ESTIMATOR_FIELDS,
    "_site_labels": Field("_point_labels", expect_indices("points", into="clusters", minimum=-1)),
}
# For the estimators whose clusters each have a center.
CENTER_FIELDS: Fields = {
    **CLUSTERER_FIELDS,
    "center_indices_": Field("center_indices_", expect_indices("clusters", into="rows")),
    "cluster_centers_": Field(
        "cluster_centers_", expect_array("floats", "clusters", "columns", sparse=True)
    ),
    "density_": Field("density_", FLOATS_BY_ROW),
}

_POINT_FIELDS: Fields = {
    "metric": Field("metric", expect_type(str)),
    "metric_params": Field("metric_params", expect_type(dict)),
    "approximate": Field("approximate", expect_type(bool)),
    "points": Field("points", expect_array("floats", "points", "columns", sparse=True)),
    "weights": Field("weights", expect_finite("points", minimum=MIN_POSITIVE)),
    "of_row": Field("inverse_indices", expect_indices("rows", into="points")),
    "first_row": Field("first_rows", expect_indices("points", into="rows")),
    "site_of_column": Field(
        "column_to_point", expect_indices("columns", into="points", minimum=-1), nullable=True
    ),
    "zero_weight_indices": Field(
        "zero_weight_indices", expect_indices("zero-weight rows", into="rows"), required=False
    ),
}


def dump_points(estimator: Estimator) -> dict[str, Any]:
    """Return the stored form of a fitted estimator's unique points and metric."""
    backend = estimator._backend
    if not isinstance(backend, LocalBackend):
        raise TypeError(
            "A model that was fitted on Dask cannot be saved, because its rows are on the workers. "
            "Write its labels out instead, or fit on rows that are in memory."
        )
    if callable(estimator.metric) or callable(estimator._metric.name):
        raise TypeError(
            "A model whose metric is a function cannot be saved, because a saved model holds no "
            "code. Use a named metric or metric='precomputed', or pickle the model."
        )
    index, inverse_indices, first_rows = backend.unique_points
    metric = getattr(index, "metric", estimator._metric)  # The index's has estimated variances.
    attributes = {
        "metric": metric.name,
        "metric_params": metric.params,
        "approximate": getattr(index, "approximate", False),
        "points": index.points,
        "weights": index.weights,
        "inverse_indices": inverse_indices,
        "first_rows": first_rows,
        "zero_weight_indices": backend.zero_weight_indices,
        "column_to_point": getattr(index, "column_to_point", None),
    }
    return dump_fields(_POINT_FIELDS, attributes)


def validate_points(stored: object, dimensions: Dimensions) -> dict[str, Any]:
    """Return the stored unique points by Python name. Sets the axes points, columns and rows."""
    points = load_fields(_POINT_FIELDS, stored, "sites", dimensions)
    check_condition(dimensions["points"] and dimensions["columns"], "sites.points", "is empty")
    if points["metric"] != "precomputed":  # A precomputed distance may be infinite.
        validate_finite = expect_finite("points", "columns", dtype="floats", sparse=True)
        validate_finite("sites.points", points["points"], dimensions)
    own_points = points["inverse_indices"][points["first_rows"]]
    is_inverse = np.array_equal(own_points, np.arange(dimensions["points"]))
    check_condition(is_inverse, "sites.first_row", "has rows of other points")
    return points


def restore_points(estimator: Estimator, points: dict[str, Any]) -> None:
    """Rebuild an estimator's metric and index from the result of `validate_points`."""
    estimator._metric = parse_metric(points["metric"], points["metric_params"])
    index = _rebuild_index(points, estimator._metric)
    backend = LocalBackend(
        UniquePoints(index, points["inverse_indices"], points["first_rows"]), estimator._metric
    )
    backend.zero_weight_indices = points.get("zero_weight_indices", backend.zero_weight_indices)
    estimator._backend = backend


def _rebuild_index(points: dict[str, Any], metric: Metric) -> Index:
    matrix = points["points"]
    weights = points["weights"]
    if metric.name != "precomputed":
        matrix = canonicalize_sparse(matrix) if issparse(matrix) else matrix
        check_rows(metric, matrix)
        return build_index(matrix, weights, metric, approximate=points["approximate"])
    column_to_point = points["column_to_point"]
    has_columns = (
        column_to_point is not None and np.isin(range(len(weights)), column_to_point).all()
    )
    check_condition(has_columns, "sites.site_of_column", "gives some point no column")
    index_class = GraphIndex if issparse(matrix) else MatrixIndex
    return index_class(check_distances(matrix), weights, column_to_point)
