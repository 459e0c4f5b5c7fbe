"""The position of each row in a scatter plot."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from crestline.arrays import FloatArray
from crestline.visualization import projections
from crestline.visualization.result import ClusteringResult, Matrix, resolve_column_names

type Projection = Literal["auto", "pca"]

# Distances look right only if both axes have the same scale, but a very thin plot is unreadable.
_MAX_ELONGATION = 6
_MIN_GRAPH_COLUMNS = 4
_MIN_GRAPH_POINTS = 50


class Layout(NamedTuple):
    """Coordinates of shape (n_rows,), and what their axes mean."""

    kind: Literal["columns", "jitter", "map", "linear", "graph"]
    x: FloatArray  # On a map, longitudes, which may run past 180°.
    y: FloatArray
    x_label: str
    y_label: str
    aspect: float | None  # The length of a y unit divided by that of an x unit; None is free.


def compute_layout(
    result: ClusteringResult,
    columns: Sequence[str] | None = None,
    coordinates: ArrayLike | None = None,
    projection: Projection = "auto",
) -> Layout:
    """Return the layout of the rows: from `coordinates` if given, else from the fitted data."""
    if projection not in ("auto", "pca"):
        raise ValueError(f"projection must be 'auto' or 'pca'; got {projection!r}.")
    if coordinates is not None:
        return _lay_out_coordinates(coordinates, columns, len(result.labels))
    index, inverse_indices, first_rows = result.unique_points
    metric = result.estimator.metric
    if metric == "precomputed":
        positions = projections.project_distances(index)[inverse_indices]
        return _build_layout("linear", positions, [f"Principal coordinate {n}" for n in (1, 2)])

    names = result.get_feature_names(columns)
    if result.is_geographic:
        points = index.points[inverse_indices].astype(float)
        return lay_out_map(np.degrees(points) if metric == "haversine" else points)
    if len(names) <= 2:
        if not result.has_input_units:
            names = [f"{name} (transformed)" for name in names]
        points = result.unscale_columns(np.arange(len(names))).astype(float)
        return _lay_out_columns(points[inverse_indices], names)
    if projection == "pca" or len(names) < _MIN_GRAPH_COLUMNS or index.size < _MIN_GRAPH_POINTS:
        layout = _lay_out_components(
            normalize(index.points) if metric == "cosine" else index.points
        )
        return layout._replace(x=layout.x[inverse_indices], y=layout.y[inverse_indices])
    with result.estimator._configure_threads():
        positions = projections.project_neighbor_graph(index, result.labels[first_rows])
    labels = [f"Neighbour graph {number}" for number in (1, 2)]
    return _build_layout("graph", positions[inverse_indices], labels)


def _build_layout(
    kind: Literal["columns", "linear", "graph"], positions: FloatArray, labels: list[str]
) -> Layout:
    shorter, longer = sorted(np.ptp(positions, axis=0))
    aspect = 1.0 if 0 < longer <= _MAX_ELONGATION * shorter else None
    return Layout(kind, positions[:, 0], positions[:, 1], labels[0], labels[1], aspect)


def _lay_out_coordinates(
    coordinates: ArrayLike, columns: Sequence[str] | None, row_count: int
) -> Layout:
    points = check_array(coordinates, accept_sparse="csr", input_name="coordinates")
    if points.shape[0] != row_count:
        raise ValueError(
            f"coordinates has {points.shape[0]:,} rows, but {row_count:,} were fitted."
        )
    frame_names = getattr(coordinates, "columns", None)
    names = resolve_column_names(frame_names if columns is None else columns, points.shape[1])
    if len(names) > 2:
        return _lay_out_components(points)
    dense_points = points.toarray() if sparse.issparse(points) else points
    return _lay_out_columns(dense_points.astype(float), names)


def _lay_out_columns(points: FloatArray, names: list[str]) -> Layout:
    if len(names) == 2:
        return _build_layout("columns", points, names)
    jitter = np.random.default_rng(0).random(len(points))
    return Layout("jitter", points[:, 0], jitter, names[0], "", None)


def _lay_out_components(points: Matrix) -> Layout:
    components, variance_fractions = projections.project_principal_components(points)
    labels = [
        f"Principal component {number} ({fraction:.0%} of variance)"
        for number, fraction in enumerate(variance_fractions, 1)
    ]
    return _build_layout("linear", components, labels)


def lay_out_map(degrees: FloatArray) -> Layout:
    """Return an equirectangular map that is true to scale at the middle latitude."""
    latitude, longitude = degrees.T
    longitude = (longitude + 180) % 360 - 180
    if np.ptp(longitude % 360) < np.ptp(longitude) / 2:  # The rows lie across the antimeridian.
        longitude %= 360
    middle_latitude = np.clip((latitude.min() + latitude.max()) / 2, -89, 89)
    aspect = float(1 / np.cos(np.radians(middle_latitude)))
    return Layout("map", longitude, latitude, "Longitude", "Latitude", aspect)
