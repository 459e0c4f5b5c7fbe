"""The estimator that the options select, and its messages in the command's own terms."""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import crestline
from crestline.cli.options import (
    ColumnOptions,
    EstimatorOptions,
    get_option_name,
    get_specified_options,
)
from crestline.cli.terminal import UsageError
from crestline.errors import CrestlineError
from crestline.io.limits import check_memory
from crestline.io.messages import format_count

if TYPE_CHECKING:
    from crestline.estimators.base import Estimator

ESTIMATOR_NAMES = {
    "auto": "AutoPeaks",
    "peaks": "DensityPeaks",
    "cdc": "DirectionCentrality",
    "seeded": "SeededPeaks",
}
# The options that belong to one method alone, and so imply it.
METHOD_OPTIONS = {
    "auto": {"min_cluster_size", "noise", "stability"},
    "peaks": {"density", "cutoff", "cutoff_quantile", "centers", "center_indices"}
    | {"min_density", "min_delta", "follow", "halo"},
    "cdc": {"ratio", "measure", "linking", "denoise", "noise_ratio"},
    "seeded": {"labels", "discover"},
}
_OPTION_FIELDS = [*fields(EstimatorOptions), *fields(ColumnOptions)]
_PARAMETER_TO_OPTION = {
    **{field.name: get_option_name(field.name) for field in _OPTION_FIELDS},
    **{name: f"--method {method}" for method, name in ESTIMATOR_NAMES.items()},
    "SeededPeaks": "--labels",
    "sample_weight": "--weights",
    "y": "--labels",
    "X": "the table",
}
# What SciPy, scikit-learn and Numba use and map besides, and the minimum that a fit uses.
_LIBRARY_BYTES = 200 << 20
_LIBRARY_MAPPED_BYTES = 420 << 20
_MIN_BYTES_PER_ROW = 100


def select_method(method: str | None, specified: dict[str, Any]) -> str:
    """Return the key of `ESTIMATOR_NAMES` that --method or the `specified` options imply."""
    implied = {} if method is None else {method: f"--method {method}"}
    for name in specified:
        for owner in (owner for owner, names in METHOD_OPTIONS.items() if name in names):
            implied.setdefault(owner, get_option_name(name))
    if len(implied) > 1:
        raise UsageError(f"{' and '.join(implied.values())} belong to different methods. Keep one.")
    method = next(iter(implied), "auto")
    if method == "seeded" and "labels" not in specified:
        raise UsageError("--discover adds to the classes of --labels COLUMN, which is missing.")
    if method == "seeded" and "n_clusters" in specified:
        raise UsageError("With --labels the classes are the labels. Leave out --clusters.")
    if method == "cdc" and "weights" in specified:
        raise UsageError("--method cdc counts each position once, so it cannot use --weights.")
    if "cutoff" in specified and "cutoff_quantile" in specified:
        raise UsageError("--cutoff and --cutoff-quantile set the same thing. Keep one.")
    if method == "peaks" and "n_neighbors" in specified and specified.get("density") != "knn":
        raise UsageError("With --method peaks, --n-neighbors is used only by --density knn.")
    if "noise_ratio" in specified and "denoise" not in specified:
        raise UsageError("--noise-ratio is used only with --denoise lof or --denoise rknn.")
    return method


def parse_metric_options(options: ColumnOptions) -> dict[str, Any]:
    """Return the estimator parameters `metric` and `metric_params` that `options` specify."""
    metric = "geographic" if options.geo is not None else options.metric
    if metric in ("geographic", "haversine", "precomputed"):
        conflicts = {
            "--columns": options.geo and options.columns,
            "--metric": options.metric not in (None, metric),
            "--metric-params": options.geo and options.metric_params,
            "--categorical": options.categorical,
            f"--scale {options.scale}": options.scale in ("standard", "encode"),
        }
        cause = "--geo" if options.geo else f"--metric {metric}"
        if conflict := next(filter(conflicts.get, conflicts), None):
            raise UsageError(f"{cause} takes its numbers as they are. Leave out {conflict}.")
    parameters: dict[str, Any] = {} if metric is None else {"metric": metric}
    for text in options.metric_params or ():
        parameters.setdefault("metric_params", {}).update(_parse_metric_parameter(text))
    return parameters


def _parse_metric_parameter(text: str) -> dict[str, Any]:
    """Parse `p=3`, `box=360,360` or a JSON object."""
    name, _, values = text.partition("=")
    try:
        pairs = json.loads(text if text.startswith("{") else f'{{"{name}": [{values}]}}')
    except ValueError:
        pairs = None
    if not pairs or [] in pairs.values():
        raise UsageError(f"--metric-params takes numbers, as p=3 or box=360,360; not {text}.")
    return {
        name: value[0] if isinstance(value, list) and len(value) == 1 else value
        for name, value in pairs.items()
    }


def check_fit_memory(row_count: int) -> None:
    """Reject a fit that cannot have its memory, since OpenBLAS would retry without end."""
    needs_libraries = "sklearn" not in sys.modules
    check_memory(
        needs_libraries * _LIBRARY_BYTES + row_count * _MIN_BYTES_PER_ROW,
        f"Clustering {format_count(row_count, 'row')}",
        needs_libraries * _LIBRARY_MAPPED_BYTES,
    )


def build_estimator(method: str, options: EstimatorOptions, **parameters: Any) -> Estimator:
    """Return an unfitted estimator. Raise `UsageError` if a parameter is invalid."""
    from crestline.neighbors.device import resolve_device
    from crestline.neighbors.metrics import parse_metric  # This imports Numba.

    parameters |= get_specified_options(options)
    if options.center_indices is not None:
        indices = options.center_indices.split(",")
        if not all(index.strip().isdecimal() for index in indices):
            raise UsageError("--center-indices takes integers, such as 3,17.")
        parameters["center_indices"] = list(map(int, indices))
    estimator = getattr(crestline, ESTIMATOR_NAMES[method])(**parameters)
    try:
        estimator._check_parameters()
        parse_metric(estimator.metric, estimator.metric_params)
        resolve_device(options.device or "cpu")
    except (TypeError, ValueError) as error:
        raise UsageError(_translate_message(error)) from None
    return estimator


@contextmanager
def translate_messages(
    get_row_number: Callable[[int], int], collected: list[str]
) -> Iterator[None]:
    """Make errors and warnings name options and the file's rows. Append warnings to `collected`."""
    with warnings.catch_warnings(record=True) as caught:
        try:
            yield
        except CrestlineError as error:
            raise ValueError(_translate_message(error, get_row_number)) from error
    collected += dict.fromkeys(_translate_message(item.message, get_row_number) for item in caught)


def _translate_message(message: object, get_row_number: Callable[[int], int] = int) -> str:
    if not isinstance(message, CrestlineError):
        return " ".join(str(message).split())
    text = message.format(lambda name: _PARAMETER_TO_OPTION.get(name, name), get_row_number)
    return text[:1].upper() + text[1:]
