"""`TextEmbedder`, the scikit-learn transformer from texts to sentence embeddings."""

import os
from numbers import Integral
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from crestline.arrays import BoolArray
from crestline.errors import DataError, ParameterError, ParameterTypeError
from crestline.preprocessing.encoder_state import State, get_array, get_field
from crestline.preprocessing.frames import (
    TableLike,
    convert_to_arrow,
    convert_to_arrow_column,
    has_column_names,
    read_texts,
)
from crestline.preprocessing.sentence_model import (
    Embeddings,
    ProgressCallback,
    SentenceModel,
    load_sentence_model,
)

DEFAULT_TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"
MIN_TOKENS = 8
# This text's embedding is stored, to notice if the model's files change after the fit.
_PROBE_TEXT = "Where is my order?"
_MIN_PROBE_SIMILARITY = 0.999


class TextEmbedder(TransformerMixin, BaseEstimator):
    """Embed texts as unit vectors with a pretrained sentence model. It needs the `text` extra.

    Parameters
    ----------
    model : str or path, default "Xenova/all-MiniLM-L6-v2"
        A Hugging Face model with `onnx/model.onnx` and `tokenizer.json`, or a directory with them.
    column : str, optional
        The column of texts, if `X` is a table with several columns.
    max_tokens : int, default 256
        The rest of a longer text is ignored.
    progress : callable, optional
        Called after each batch with the number of distinct texts that are done, and their total.

    Attributes
    ----------
    n_features_out_ : int
        The length of each embedding.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_TEXT_MODEL,
        column: str | None = None,
        max_tokens: int = 256,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.model = model
        self.column = column
        self.max_tokens = max_tokens
        self.progress = progress

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Check `X`, a sequence of texts or a table, and load the model. `y` is ignored."""
        self._read_texts(X)
        return self._set_probe(self._load_model().embed_texts([_PROBE_TEXT])[0])

    def transform(self, X: TableLike) -> Embeddings:
        """Return unit vectors of shape (n_rows, n_features_out_). Empty cells share one vector."""
        check_is_fitted(self)
        texts = self._read_texts(X)
        model = self._load_model()
        [probe] = model.embed_texts([_PROBE_TEXT])
        if probe.shape != self._probe.shape or probe @ self._probe < _MIN_PROBE_SIMILARITY:
            raise OSError(f"The text model {os.fspath(self.model)!r} has changed since the fit.")
        if not len(texts):
            return np.empty((0, self.n_features_out_), np.float32)
        distinct = texts.unique().sort()  # Sorted, so that batches are independent of row order.
        embeddings = model.embed_texts(distinct.to_pylist(), self.progress)
        return embeddings[pc.index_in(texts, distinct).to_numpy()]

    def find_unusable_rows(self, X: TableLike) -> BoolArray:
        """Return a mask of the rows whose text is missing or blank."""
        return pc.equal(self._read_texts(X), "").to_numpy()

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the names "embedding_1", "embedding_2"..."""
        check_is_fitted(self)
        return np.array([f"embedding_{index + 1}" for index in range(self.n_features_out_)], object)

    def get_state(self) -> State:
        """Return the parameters, except `progress`, and the fitted state as JSON values."""
        check_is_fitted(self)
        directory = Path(self.model).expanduser()
        return {
            "model": os.fspath(directory.resolve() if directory.is_dir() else self.model),
            "column": self.column,
            "max_tokens": int(self.max_tokens),
            "probe": self._probe.tolist(),
        }

    @classmethod
    def from_state(cls, state: object) -> Self:
        """Return the fitted embedder that `get_state` gave `state` for. No model is loaded yet."""
        column = get_field(state, "column", object)
        embedder = cls(
            get_field(state, "model", str),
            None if column is None else get_field(state, "column", str),
            get_field(state, "max_tokens", int),
        )
        shape = (len(get_field(state, "probe", list)),)
        return embedder._set_probe(get_array(state, "probe", shape).astype(np.float32))

    def _set_probe(self, probe: Embeddings) -> Self:
        self._probe = probe
        self.n_features_out_ = len(probe)
        return self

    def _load_model(self) -> SentenceModel:
        if not isinstance(self.model, str | os.PathLike):
            raise ParameterTypeError(
                t"{'model':parameter} must be a name or a directory, not {self.model!r}."
            )
        if not isinstance(self.max_tokens, Integral) or self.max_tokens < MIN_TOKENS:
            raise ParameterError(
                t"{'max_tokens':parameter} must be an integer of at least {MIN_TOKENS}, "
                t"not {self.max_tokens!r}."
            )
        return load_sentence_model(os.fspath(self.model), int(self.max_tokens))

    def _read_texts(self, X: TableLike) -> pa.ChunkedArray:
        if isinstance(X, str):
            raise ParameterTypeError("Expected a sequence of texts or a table, but got one string.")
        if not has_column_names(X) and len(getattr(X, "shape", ())) < 2:
            return read_texts(convert_to_arrow_column(X))
        table = convert_to_arrow(X)
        if self.column is None and table.num_columns == 1:
            return read_texts(table.column(0))
        if self.column not in table.column_names:
            raise DataError(
                t"{'column':parameter} must name the column of texts, but it is {self.column!r} "
                t"and the columns are {', '.join(table.column_names[:12])}."
            )
        return read_texts(table[self.column])
