"""The stored form of a `TableEncoding`: plain JSON, with keys that never change."""

import numpy as np

from crestline.arrays import FloatArray
from crestline.errors import DataError
from crestline.preprocessing.column_encodings import (
    CategoryEncoding,
    ColumnEncoding,
    LinearEncoding,
    RobustEncoding,
)
from crestline.preprocessing.drift import ColumnStatistics
from crestline.preprocessing.imputation import Mixture
from crestline.preprocessing.table_encoding import TableEncoding

type State = dict[str, object]


def export_encoding(encoding: TableEncoding) -> State:
    """Return `encoding` as JSON values."""
    mixture = encoding.mixture
    return {
        "inputs": list(encoding.input_names),
        "columns": list(map(_export_column, encoding.columns, encoding.statistics, strict=True)),
        "unused": dict(encoding.unused),
        "reason": encoding.reason,
        "mixture": mixture
        and {
            "means": mixture.means.tolist(),
            "deviations": mixture.deviations.tolist(),
            "priors": mixture.priors.tolist(),
        },
    }


def _export_column(column: ColumnEncoding, statistics: ColumnStatistics) -> State:
    state: State = {
        "name": column.name,
        "statistics": [
            statistics.missing_fraction,
            statistics.low,
            statistics.median,
            statistics.high,
        ],
    }
    match column:
        case LinearEncoding():
            return state | {
                "type": "linear",
                "mean": column.mean.tolist(),
                "deviation": column.deviation.tolist(),
            }
        case RobustEncoding():
            return state | {
                "type": "robust",
                "step": column.step,
                "log_scale": column.log_scale,
                "mean": column.mean,
                "deviation": column.deviation,
                "weight": column.weight,
            }
        case _:
            return state | {
                "type": "category",
                "levels": list(column.levels),
                "frequencies": column.frequencies.tolist(),
                "weight": column.weight,
                "noise": column.noise,
            }


def get_field[T](state: object, key: str, expected_type: type[T]) -> T:
    """Return `state[key]`, or raise `DataError` if it is absent or not an `expected_type`."""
    if isinstance(state, dict) and isinstance(value := state.get(key), expected_type):
        return value
    raise _create_error(key)


def _create_error(key: str) -> DataError:
    return DataError(f"The stored transformer is damaged: {key!r} is missing or invalid.")


def _get_strings(state: object, key: str) -> list[str]:
    values = get_field(state, key, list)
    if not values or not all(isinstance(value, str) for value in values):
        raise _create_error(key)
    return values


def get_array(
    state: object, key: str, shape: tuple[int, ...], is_positive: bool = False
) -> FloatArray:
    """Return `state[key]` as a finite array of this `shape`, or raise `DataError`."""
    try:
        array = np.array(get_field(state, key, object), dtype=float)
    except TypeError, ValueError, OverflowError:
        raise _create_error(key) from None
    is_valid = np.isfinite(array) & ((array > 0) | (not is_positive))
    if array.shape != shape or not array.size or not is_valid.all():
        raise _create_error(key)
    return array


def _get_number(state: object, key: str, is_positive: bool = False) -> float:
    return float(get_array(state, key, (), is_positive))


def _import_column(state: object) -> ColumnEncoding:
    name = get_field(state, "name", str)
    match get_field(state, "type", str):
        case "linear":
            shape = (len(get_field(state, "mean", list)),)
            deviation = get_array(state, "deviation", shape, is_positive=True)
            return LinearEncoding(name, get_array(state, "mean", shape), deviation)
        case "robust":
            return RobustEncoding(
                name,
                step=_get_number(state, "step"),
                log_scale=_get_number(state, "log_scale"),
                mean=_get_number(state, "mean"),
                deviation=_get_number(state, "deviation", is_positive=True),
                weight=_get_number(state, "weight", is_positive=True),
            )
        case "category":
            levels = _get_strings(state, "levels")
            return CategoryEncoding(
                name,
                levels,
                frequencies=get_array(state, "frequencies", (len(levels),), is_positive=True),
                weight=_get_number(state, "weight", is_positive=True),
                noise=_get_number(state, "noise"),
            )
    raise _create_error("type")


def _import_mixture(state: object, output_count: int) -> Mixture:
    component_count = len(get_field(state, "priors", list))
    return Mixture(
        get_array(state, "means", (component_count, output_count)),
        get_array(state, "deviations", (output_count,), is_positive=True),
        get_array(state, "priors", (component_count,), is_positive=True),
    )


def import_encoding(state: object) -> TableEncoding:
    """Return the encoding that `export_encoding` gave `state` for, after validating it."""
    input_names = _get_strings(state, "inputs")
    column_states = get_field(state, "columns", list)
    columns = list(map(_import_column, column_states))
    unused = get_field(state, "unused", dict)
    unused = {name: get_field(unused, name, str) for name in unused}
    if not columns or sorted(input_names) != sorted([*unused, *(item.name for item in columns)]):
        raise _create_error("columns")
    statistics = [
        ColumnStatistics(*get_array(item, "statistics", (4,)).tolist()) for item in column_states
    ]
    mixture = None
    if (mixture_state := get_field(state, "mixture", object)) is not None:
        output_count = sum(len(column.get_output_names()) for column in columns)
        mixture = _import_mixture(mixture_state, output_count)
    reason = get_field(state, "reason", str)
    return TableEncoding(input_names, columns, statistics, unused, reason, mixture)
