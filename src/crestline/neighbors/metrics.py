"""The metrics: their names and parameters, the rows that they reject, and their geometry."""

import copy
import difflib
import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from string.templatelib import Template
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from crestline.arrays import BoolArray, FloatArray
from crestline.errors import DataError, ParameterError, ParameterTypeError
from crestline.kernels import norms
from crestline.neighbors.coordinates import Coordinates, Matrix, convert_to_dense
from crestline.neighbors.kd_tree.index import Geometry, convert_to_coordinates

EARTH_RADIUS = 6_371_008.8  # The mean radius, in metres.
_MAX_UNSCALED_POWER = 24  # Up to this p, a gap that is lost to underflow was lost to rounding.

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
# The metrics that Crestline computes itself, each with the parameters that it takes.
_NATIVE_METRICS = {
    "euclidean": (),
    "manhattan": (),
    "chebyshev": (),
    "sqeuclidean": (),
    "minkowski": ("p",),
    "cosine": (),
    "correlation": (),
    "periodic": ("box",),
    "geographic": ("radius",),
    "haversine": (),
    "precomputed": (),
}
_NOT_IN_SCIPY = "periodic", "geographic", "haversine", "precomputed"
_COMMON_IN_SCIPY = "braycurtis", "canberra", "hamming", "jaccard", "jensenshannon", "mahalanobis"


class Metric(NamedTuple):
    name: str | Callable[..., float]
    params: dict[str, Any]

    @property
    def is_native(self) -> bool:
        """Whether Crestline computes it, and not SciPy or the user's function."""
        accepted = _NATIVE_METRICS.get(self.name) if isinstance(self.name, str) else None
        return accepted is not None and self.params.keys() <= set(accepted)

    @property
    def is_angular(self) -> bool:
        return self.is_native and self.name in ("cosine", "correlation")

    def create_coordinates(self, X: Matrix) -> Coordinates:
        """Return the rows as this metric's norm sees them, unless they are on a globe or torus."""
        centered = self.is_angular and self.name == "correlation"
        return Coordinates(X, unit_length=self.is_angular, centered=centered)


def parse_metric(metric: object, params: Mapping[str, Any] | None = None) -> Metric:
    """Validate a metric's name and parameters, and return a normalised copy of them."""
    if callable(metric):
        return Metric(metric, dict(params or {}))
    if not isinstance(metric, str):
        raise ParameterTypeError(
            t"{'metric':parameter} must be a name or a function of two rows; got {metric!r}."
        )
    name = _ALIASES.get(metric.lower(), metric.lower())
    params = copy.deepcopy(dict(params or {}))
    if name not in _NATIVE_METRICS and not _is_scipy_metric(name):
        matches = difflib.get_close_matches(name, [*_NATIVE_METRICS, *_COMMON_IN_SCIPY], 1)
        hint = f"Did you mean {matches[0]!r}? " if matches else ""
        raise ParameterError(
            t"There is no {'metric':parameter} {metric!r}. {hint}Use one of "
            t"{', '.join(_NATIVE_METRICS)}, or a name that scipy.spatial.distance.cdist takes."
        )
    if name in _NOT_IN_SCIPY and (unknown := params.keys() - set(_NATIVE_METRICS[name])):
        accepted = " and ".join(map(repr, _NATIVE_METRICS[name])) or "no parameters"
        raise ParameterError(
            t"{'metric_params':parameter} has {', '.join(sorted(map(repr, unknown)))}, but "
            t"{'metric':parameter}={name!r} takes {accepted}."
        )
    if name == "minkowski":
        _check_positive_number("p", params.setdefault("p", 2), math.inf)
        special_cases = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
        if len(params) == 1 and params["p"] in special_cases:
            return Metric(special_cases[params["p"]], {})
    if name == "geographic":
        _check_positive_number("radius", params.setdefault("radius", EARTH_RADIUS), 1e300)
    if name == "periodic":
        params["box"] = _parse_box(params.get("box"))
    return Metric(name, params)


def _is_scipy_metric(name: str) -> bool:
    try:
        cdist(np.eye(3)[:, :2], np.eye(3)[:, :2], name)
    except ValueError:
        return False
    return True


def _check_positive_number(key: str, value: object, max_value: float) -> None:
    subject = t"{'metric_params':parameter}[{key!r}]"
    if not isinstance(value, Real) or isinstance(value, bool):
        raise ParameterTypeError(subject + t" must be a number; got {value!r}.")
    if not 0 < float(value) <= max_value:
        raise ParameterError(subject + t" must be a number above 0; got {value}.")


def _parse_box(box: object) -> FloatArray:
    """Return the periods, with infinity for a column that does not wrap."""
    error = ParameterError(
        t"{'metric':parameter}='periodic' requires {'metric_params':parameter}={{'box': ...}}: one "
        t"length above 0 for all columns, or one for each, with None for a column that does not "
        t"wrap; got {box!r}."
    )
    try:
        entries = np.array(box, object)
        periods = np.where(np.equal(entries, np.array(None)), np.inf, entries).astype(np.float64)
    except TypeError, ValueError:
        raise error from None
    if box is None or periods.ndim > 1 or not (periods > 0).all():
        raise error
    return periods


def check_rows(metric: Metric, X: Matrix) -> None:
    """Raise for finite rows that have no distance under `metric`."""
    column_count = X.shape[1]
    if metric.name == "periodic" and metric.params["box"].shape not in ((), (column_count,)):
        raise ParameterError(
            t"{'metric_params':parameter}['box'] has {metric.params['box'].size} lengths, "
            t"but X has {column_count} columns."
        )
    if metric.name in ("geographic", "haversine"):
        if column_count != 2:
            raise ParameterError(
                t"{'metric':parameter}={metric.name!r} requires two columns, latitude and then "
                t"longitude; X has {column_count}."
            )
        _check_latitude_longitude(convert_to_dense(X), in_degrees=metric.name == "geographic")
    if metric.is_angular:
        scales = metric.create_coordinates(X).rows.frames[:, 2]
        problem = (
            "is all zeros, so it has no direction and no cosine distance"
            if metric.name == "cosine"
            else "has the same value in every column, so it has no correlation"
        )
        _reject_first_row(
            ~(np.isfinite(scales) & (scales > 0)),
            lambda _: t"{problem}. Drop the row, or use another {'metric':parameter}.",
        )


def _check_latitude_longitude(X: Matrix, in_degrees: bool) -> None:
    # A pole in float32 radians rounds to just beyond π/2.
    pole = 90 if in_degrees else float(np.float32(math.pi / 2))
    limit = "±90°." if in_degrees else "±π/2. For degrees, use metric='geographic'."
    hint = "The columns may be swapped: latitude comes first."
    _reject_first_row(
        np.abs(X[:, 0]) > pole,
        lambda row: t"has the latitude {X[row, 0]:.10g}, which is beyond {limit} {hint}",
    )
    _reject_first_row(
        (np.abs(X[:, 1]) > 360) & in_degrees,
        lambda row: t"has the longitude {X[row, 1]:.10g}, which is beyond ±360°. Use degrees.",
    )


def _reject_first_row(is_invalid: BoolArray, describe_row: Callable[[int], Template]) -> None:
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise DataError(t"In X, row {row:row} " + describe_row(row))


def get_geometry(metric: Metric, column_count: int) -> Geometry | None:
    """Return the norm and coordinates that give `metric`, or None if a tree cannot bound it."""
    if not metric.is_native or metric.name == "precomputed":
        return None
    match metric.name:
        case "euclidean":
            return Geometry(norms.Euclidean, embed_identity)
        case "manhattan":
            return Geometry(norms.Norm, embed_identity)
        case "chebyshev":
            return Geometry(norms.Chebyshev, embed_identity)
        case "sqeuclidean":
            return Geometry(norms.SquaredEuclidean, embed_identity, (1.0,))
        case "cosine" | "correlation":
            return Geometry(norms.Cosine, partial(_embed_on_sphere, metric), (0.5,))
        case "geographic":
            return Geometry(norms.GreatCircle, _embed_degrees, (2.0 * metric.params["radius"],))
        case "haversine":
            return Geometry(norms.GreatCircle, _embed_radians, (2.0,))
        case "periodic":
            box = tuple(np.broadcast_to(metric.params["box"], column_count).tolist())
            return Geometry(norms.Periodic, partial(_wrap_into_box, box), box)
    p = float(metric.params["p"])
    if p > _MAX_UNSCALED_POWER:
        return Geometry(norms.ScaledMinkowski, embed_identity, (p,))
    norm = norms.IntegerMinkowski if p.is_integer() else norms.Minkowski
    # The powers leave room for new rows that lie a million times as far out.
    headroom = min(int(980 / p) - 20, 400) if p > 1 else 0
    return Geometry(norm, embed_identity, (p,), headroom)


def embed_identity(X: Matrix) -> FloatArray:
    return convert_to_coordinates(convert_to_dense(X))


def _embed_on_sphere(metric: Metric, X: Matrix) -> FloatArray:
    return metric.create_coordinates(X)[np.arange(X.shape[0])]


def _embed_radians(X: Matrix) -> FloatArray:
    """Convert latitudes and longitudes to unit vectors."""
    latitude, longitude = embed_identity(X).T.copy()
    radius = np.maximum(np.cos(latitude), 0)
    components = radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)
    return np.column_stack(components)


def _embed_degrees(X: Matrix) -> FloatArray:
    return _embed_radians(np.radians(embed_identity(X)))


def _wrap_into_box(box: tuple[float, ...], X: Matrix) -> FloatArray:
    """Move each coordinate to within half a period of 0. Both steps are exact."""
    periods = np.array(box)
    wrapped = np.fmod(embed_identity(X), periods)
    wrapped -= np.where(np.abs(wrapped) > periods / 2, np.copysign(periods, wrapped), 0)
    return wrapped
