"""Validation of what the user knows: the classes of some rows, and pairs of rows."""

from itertools import count, islice
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from crestline.arrays import FloatArray, IntArray
from crestline.errors import DataError, ParameterError, ParameterTypeError
from crestline.estimators.validation.inputs import ArrayInput
from crestline.kernels.sorting import sort_with_indices
from crestline.methods.seeded_peaks.probabilities import Seeds

# NumPy converts -1 and NaN to these in an array of strings.
_UNKNOWN_STRINGS = "-1", "-1.0", "nan"


class KnownLabels(NamedTuple):
    """The labeled rows of positive weight, ascending."""

    rows: IntArray
    labels: IntArray  # Indices into `classes`.
    weights: FloatArray
    classes: NDArray[Any]

    def create_seeds(self, points: IntArray) -> tuple[Seeds, IntArray]:
        """Return the seeds and each row's seed, given the point of each of `rows`."""
        base = max(len(self.classes), 1)
        keys, seed_indices = np.unique(
            points.astype(np.int64) * base + self.labels, return_inverse=True
        )
        # Summing in ascending order makes the rounding independent of the row order.
        terms, order = sort_with_indices(self.weights)
        totals = np.bincount(seed_indices[order], terms).astype(np.float64)
        if len(totals):
            totals = (totals / np.quantile(totals, 0.5, method="lower")).clip(1e-6, 1e6)
        return Seeds(keys // base, keys % base, totals, len(self.classes)), seed_indices

    def get_row_labels(self, rows: IntArray, points: IntArray, seeds: Seeds) -> IntArray:
        """Return the label of each of `rows`, or else the majority at its point, or else -1."""
        labels = np.full(len(rows), -1)
        for keys, (known_keys, values) in (points, seeds.find_majorities()), (rows, self[:2]):
            is_known = np.isin(keys, known_keys)
            labels[is_known] = values[np.searchsorted(known_keys, keys[is_known])]
        return labels


def parse_known_labels(
    y: ArrayInput | None,
    row_count: int,
    weights: FloatArray | None = None,
    has_marker: bool = False,
) -> KnownLabels:
    """Read the classes in `y`, where -1, None, NaN and blank strings mark unknown rows.

    The strings "-1" and "nan" do too, unless `y` has another marker or `has_marker` is set.
    """
    values = np.full(row_count, -1) if y is None else _convert_to_column(y)
    if len(values) != row_count:
        raise DataError(
            t"{'y':parameter} must have an entry for each of the {row_count} rows of X, and has "
            t"{len(values)}. Mark a row whose class is unknown with -1 or None."
        )
    if values.dtype.kind in "biuf":
        rows = np.flatnonzero((values != -1) & (values == values))
        classes, labels = np.unique(values[rows], return_inverse=True)
    else:
        rows, labels, classes = _parse_objects(values, has_marker)
    if classes.dtype.kind == "f":
        continuous = classes[np.isinf(classes) | (classes != classes.round())]
        if len(continuous):
            raise DataError(
                t"Unknown label type: {'y':parameter} has the continuous value {continuous[0]}. "
                t"Classes are integers or strings."
            )
    if weights is None:
        return KnownLabels(rows, labels, np.ones(len(rows)), classes)
    is_kept = weights[rows] > 0
    used, labels = np.unique(labels[is_kept], return_inverse=True)
    return KnownLabels(rows[is_kept], labels, weights[rows[is_kept]], classes[used])


def append_new_classes(classes: NDArray[Any], new_count: int) -> NDArray[Any]:
    """Append "new 1", "new 2"… to string classes, and the next integers to numbers."""
    if not new_count:
        return classes
    names = classes.tolist()
    if any(isinstance(name, str | bytes) for name in names):
        convert = str.encode if classes.dtype.kind == "S" else str
        unused = (name for number in count(1) if (name := convert(f"new {number}")) not in names)
        dtype = classes.dtype if classes.dtype.kind in "OT" else None
        return np.array([*names, *islice(unused, new_count)], dtype)
    following = (number for number in count(int(max(names, default=-1)) + 1) if number != -1)
    return np.array([*names, *islice(following, new_count)])


def validate_pairs(name: str, pairs: ArrayInput | None, row_count: int) -> IntArray:
    """Return the argument `name` as row indices of shape (n_pairs, 2)."""
    requirement = t"{name:parameter} must be pairs of row indices, such as [(0, 5), (2, 7)]; "
    if not (pairs is None or hasattr(pairs, "__array__") or np.isscalar(pairs)):
        pairs = list(pairs)
    try:
        rows = np.asarray([] if pairs is None else pairs)
    except ValueError:
        raise ParameterError(requirement + t"its entries differ in length.") from None
    if not rows.size:
        return np.empty((0, 2), np.int64)
    if rows.ndim != 2 or rows.shape[1] != 2:
        raise ParameterError(requirement + t"its shape is {rows.shape}.")
    if rows.dtype.kind not in "iu":
        raise ParameterTypeError(requirement + t"it holds {rows.dtype} values.")
    if len(invalid := rows[((rows < 0) | (rows >= row_count)).any(axis=1)]):
        raise ParameterError(
            t"{name:parameter} has the pair {tuple(invalid[0].tolist())}, "
            t"but the rows of X are numbered from 0 to {row_count - 1}."
        )
    return rows.astype(np.int64)


def _convert_to_column(y: ArrayInput) -> NDArray[Any]:
    if np.ma.isMaskedArray(y):
        y = y.tolist()
    elif hasattr(y, "to_list") and not isinstance(getattr(y, "dtype", None), np.dtype):
        y = list(y)  # In an array, nullable integers would become floats.
    # Without a dtype, NumPy would convert the -1 of ["cat", -1] to a string.
    values = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if values.ndim == 1:
        return values
    return values.reshape(column_or_1d(np.empty(values.shape, bool), warn=True).shape)


def _parse_objects(
    values: NDArray[Any], has_marker: bool
) -> tuple[IntArray, IntArray, NDArray[Any]]:
    cells = values.tolist()
    try:
        codes = dict.fromkeys(cells, -1)
    except TypeError as error:
        raise ParameterTypeError(
            t"{'y':parameter} must hold one number or string for each row; {error}."
        ) from None
    names = [cell for cell in codes if not _is_unknown(cell)]
    if len(names) == len(codes) and not has_marker:
        names = [name for name in names if name not in _UNKNOWN_STRINGS]
    names.sort(key=lambda name: (isinstance(name, str), isinstance(name, bytes), name))
    codes.update(zip(names, count()))
    labels = np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells))
    names = [name.item() if isinstance(name, np.generic) else name for name in names]
    has_strings = any(isinstance(name, str | bytes) for name in names)
    rows = np.flatnonzero(labels >= 0)
    return rows, labels[rows], np.array(names, values.dtype if has_strings else None)


def _is_unknown(cell: object) -> bool:
    if isinstance(cell, str | bytes):
        return not cell.strip()
    if isinstance(cell, Number | np.bool_):
        return bool(cell != cell or cell == -1)
    if cell is None or (cell != cell) is not False:  # pandas.NA is neither equal nor unequal.
        return True
    raise ParameterTypeError(t"A class must be a number or a string; {'y':parameter} has {cell!r}.")
