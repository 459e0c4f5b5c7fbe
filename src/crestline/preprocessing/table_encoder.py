"""`TableEncoder`, the scikit-learn transformer from tables of mixed column types to points."""

import difflib
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from crestline.arrays import BoolArray, FloatArray
from crestline.errors import DataError, ParameterError, ParameterTypeError
from crestline.preprocessing.column_encodings import LinearEncoding
from crestline.preprocessing.drift import describe_drift
from crestline.preprocessing.encoder_state import State, export_encoding, get_field, import_encoding
from crestline.preprocessing.frames import TableLike, convert_to_arrow, has_column_names
from crestline.preprocessing.table_encoding import ColumnSummary, TableEncoding, fit_table_encoding

SCALES = ("auto", "standard", "none")


class TableEncoder(TransformerMixin, BaseEstimator):
    """Encode a table of numbers, flags and categories as points whose distances suit clustering.

    Numbers are standardised robustly, on a log scale if they are skewed. Categories become
    indicators, missing values are estimated, and columns that are unrelated to the rest lose their
    weight. Coordinates and embeddings are used alone and unchanged. The result is deterministic
    and independent of row order, and each row is transformed independently of the others.

    Parameters
    ----------
    columns : list of str or int, optional
        The names or zero-based indices of the columns to consider. By default, all but IDs, dates,
        free text, and categories that are named like a label or an outcome.
    categorical : list of str or int, optional
        Columns to treat as categories, even if they hold numbers.
    scale : {"auto", "standard", "none"}, default "auto"
        "standard" gives each numeric column mean 0 and deviation 1, and "none" leaves it
        unchanged. With either, all columns have the same weight.

    Attributes
    ----------
    used_columns_ : list of str
        The columns that `transform` needs.
    is_identity_ : bool
        Whether `transform` returns the values of `used_columns_` unchanged.
    reason_ : str
        Why the columns are, or are not, scaled.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Defined if the fitted table had column names.
    """

    def __init__(
        self,
        columns: Sequence[str | int] | None = None,
        categorical: Sequence[str | int] | None = None,
        scale: str = "auto",
    ) -> None:
        self.columns = columns
        self.categorical = categorical
        self.scale = scale

    def fit(self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Choose each column's encoding from a pandas, Polars or Arrow table, or a 2-D array.

        A row with `sample_weight` w counts as w copies. `y` is ignored.
        """
        if self.scale not in SCALES:
            raise ParameterError(
                t"{'scale':parameter} must be one of {SCALES}, not {self.scale!r}."
            )
        table = convert_to_arrow(X)
        if not table.num_rows or not table.num_columns:
            raise DataError(
                f"The table is empty: it has {table.num_rows} rows and {table.num_columns} columns."
            )
        requested = _resolve_names("columns", self.columns, table.column_names)
        categorical = _resolve_names("categorical", self.categorical, table.column_names) or set()
        weights = _check_weights(sample_weight, len(table))
        encoding = fit_table_encoding(table, weights, requested, categorical, self.scale)
        return self._set_encoding(encoding, has_column_names(X))

    def transform(self, X: TableLike) -> FloatArray:
        """Return points of shape (n_rows, n_outputs). Only a missing coordinate gives NaN."""
        values = self._read_columns(X)
        return self._encoding.encode_values(values)

    def find_unusable_rows(self, X: TableLike) -> BoolArray:
        """Return a mask of the rows that lack a coordinate, and so have no position."""
        table = self._convert_table(X)
        if self._encoding.mixture is not None:
            return np.zeros(len(table), bool)
        values = self._encoding.read_columns(table)
        return np.any([np.isnan(column).any(axis=1) for column in values], axis=0)

    def find_drifted_columns(self, X: TableLike) -> dict[str, str]:
        """Return the columns of `X` that do not resemble the fitted ones, and how each differs."""
        values = self._read_columns(X)
        messages = map(
            describe_drift, self._encoding.columns, self._encoding.statistics, values, strict=True
        )
        return {name: text for name, text in zip(self.used_columns_, messages, strict=True) if text}

    def describe_columns(self) -> list[ColumnSummary]:
        """Return what is done to each input column, or why it is not used."""
        check_is_fitted(self)
        return self._encoding.describe_columns()

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the names of the output columns, such as "age" and "plan = Basic"."""
        check_is_fitted(self)
        names = [name for column in self._encoding.columns for name in column.get_output_names()]
        return np.array(names, dtype=object)

    def get_state(self) -> State:
        """Return the parameters and the fitted state as JSON values."""
        check_is_fitted(self)
        return export_encoding(self._encoding) | {
            "has_names": hasattr(self, "feature_names_in_"),
            "parameters": {
                "columns": _export_keys(self.columns),
                "categorical": _export_keys(self.categorical),
                "scale": self.scale,
            },
        }

    @classmethod
    def from_state(cls, state: object) -> Self:
        """Return the fitted encoder that `get_state` gave `state` for."""
        parameters = get_field(state, "parameters", dict)
        scale = get_field(parameters, "scale", str)
        encoder = cls(parameters.get("columns"), parameters.get("categorical"), scale)
        return encoder._set_encoding(import_encoding(state), get_field(state, "has_names", bool))

    def _set_encoding(self, encoding: TableEncoding, has_names: bool) -> Self:
        self._encoding = encoding
        self.used_columns_ = [column.name for column in encoding.columns]
        self.is_identity_ = all(
            isinstance(column, LinearEncoding) and column.is_identity for column in encoding.columns
        )
        self.reason_ = encoding.reason
        self.n_features_in_ = len(encoding.input_names)
        self.__dict__.pop("feature_names_in_", None)
        if has_names:
            self.feature_names_in_ = np.array(encoding.input_names, dtype=object)
        return self

    def _convert_table(self, X: TableLike) -> pa.Table:
        """Return `X` under the fitted names: by name if both have names, otherwise by position."""
        check_is_fitted(self)
        table = convert_to_arrow(X)
        if has_column_names(X) and hasattr(self, "feature_names_in_"):
            return table
        for names in (self._encoding.input_names, self.used_columns_):
            if table.num_columns == len(names):
                return table.rename_columns(names)
        raise DataError(
            f"X has {table.num_columns} features, but TableEncoder is expecting "
            f"{self.n_features_in_} features as input."
        )

    def _read_columns(self, X: TableLike) -> list[FloatArray]:
        table = self._convert_table(X)
        return self._encoding.read_columns(table)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        return tags


def _export_keys(keys: Sequence[str | int] | None) -> list[str | int] | None:
    return None if keys is None else [str(k) if isinstance(k, str) else int(k) for k in keys]


def _resolve_names(
    parameter: str, keys: Sequence[str | int] | None, names: list[str]
) -> set[str] | None:
    """Return the column names that `keys`, the value of `parameter`, refer to."""
    if keys is None:
        return None
    if isinstance(keys, str) or not np.iterable(keys):
        raise ParameterTypeError(t"{parameter:parameter} must be a list of columns, not {keys!r}.")
    lookup: dict[str | int, str] = {**dict(enumerate(names)), **{name: name for name in names}}
    for key in keys:
        if key not in lookup:
            similar = difflib.get_close_matches(str(key), names, 1)
            hint = f" Did you mean {similar[0]!r}?" if similar else ""
            raise ParameterError(t"{parameter:parameter} names {key!r}, which is no column.{hint}")
    return {lookup[key] for key in keys}


def _check_weights(sample_weight: ArrayLike | None, row_count: int) -> FloatArray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (row_count,):
        raise ParameterError(
            t"{'sample_weight':parameter} has shape {weights.shape}, but X has {row_count} rows."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ParameterError(
            t"{'sample_weight':parameter} must be finite and non-negative, and not all zero."
        )
    return weights
