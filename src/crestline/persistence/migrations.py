"""Upgrading the models that `crestline cluster --save` wrote in format 1.

Those files hold a bare estimator, and keep the command's columns and scaling in their notes.
"""

from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from crestline.arrays import FloatArray


class ColumnScaler(TransformerMixin, BaseEstimator):
    """Select `columns` of a data frame by name, and apply a fixed `mean` and `scale`, if given.

    An array, or a frame that has none of the names, is taken to hold just those columns in order.
    """

    def __init__(
        self, columns: list[str], mean: FloatArray | None = None, scale: FloatArray | None = None
    ) -> None:
        self.columns = columns
        self.mean = mean
        self.scale = scale

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Any:
        """Return a matrix of shape (n_rows, n_features)."""
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            X = self._select_columns(frame)
        if self.mean is None:
            return X
        X = np.asarray(X)
        if X.ndim != 2 or X.shape[1] != len(self.mean):
            raise ValueError(
                f"X has shape {X.shape}, but the model was fitted on {len(self.mean)} columns: "
                f"{', '.join(self.columns)}."
            )
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        return ((X.astype(np.float64) - self.mean) / self.scale).astype(dtype, copy=False)

    def _select_columns(self, frame: nw.DataFrame[Any]) -> Any:
        names = [" ".join(str(name).split()) for name in frame.columns]
        folded_to_index = {name.casefold(): index for index, name in enumerate(names)}
        indices = [
            names.index(name) if name in names else folded_to_index.get(name.casefold())
            for name in self.columns
        ]
        if set(indices) == {None}:
            return frame.to_numpy()
        if None in indices:
            raise ValueError(
                f"X has no column {self.columns[indices.index(None)]!r}. The model was fitted on "
                f"{', '.join(self.columns)}."
            )
        columns = [frame[:, index].to_numpy() for index in indices if index is not None]
        is_vector = columns[0].dtype == object and np.ndim(columns[0][0]) == 1
        return np.stack(list(columns[0])) if is_vector else np.column_stack(columns)


def recover_command_transformer(notes: dict[str, Any]) -> ColumnScaler | None:
    """Return the transformer in the notes of a format 1 file, if the command wrote them."""
    match notes.get("table"):
        case {"columns": list(columns), "width": int(), "scaling": None}:
            return ColumnScaler(columns)
        case {"columns": list(columns), "width": int(), "scaling": [list(mean), list(scale)]}:
            return ColumnScaler(columns, np.array(mean, float), np.array(scale, float))
    return None
