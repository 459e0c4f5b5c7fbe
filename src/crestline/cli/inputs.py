"""From a table and the column options to the features and their fitted transformer."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from scipy.sparse import issparse

from crestline.arrays import FloatArray
from crestline.cli.coordinates import validate_coordinates
from crestline.cli.methods import check_fit_memory
from crestline.cli.options import ColumnOptions
from crestline.cli.terminal import UsageError
from crestline.io.messages import format_list, quote_text
from crestline.io.table import Column, ReadOptions, SourceTable, TableError
from crestline.preprocessing.column_names import is_output_name
from crestline.preprocessing.column_types import UnusedColumn
from crestline.preprocessing.features import Features, select_features

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from crestline.preprocessing.table_encoder import TableEncoder

# Under these metrics a column's unit sets its weight. The others interpret the numbers themselves.
_MINKOWSKI_METRICS = {None, "euclidean", "sqeuclidean", "l2", "minkowski", "chebyshev"}
_MINKOWSKI_METRICS |= {"manhattan", "cityblock", "l1"}

# Returns the rows and weights that an encoder is fitted on.
type TrainingSampler = Callable[[Input], tuple[pa.Table, FloatArray | None]]


def convert_to_vector_array(matrix: FloatArray) -> pa.Array:
    """Return the rows of a dense matrix as one Arrow column."""
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


@dataclass(frozen=True)
class FeatureReader:
    """How columns become points. It is applied to new files and to each piece of a dataset.

    Attributes
    ----------
    names : list of str
        The names under which `transformer` knows the columns.
    categorical : collection of str, optional
        The names of the categories. With None, each column's type is inferred.
    is_text : bool
        Whether the only column holds texts to embed.
    """

    options: ReadOptions
    names: list[str]
    categorical: Collection[str] | None = ()
    skip_missing: bool = False
    is_text: bool = False
    transformer: BaseEstimator | None = None

    def read_features(
        self, table: SourceTable, columns: Sequence[Column], weights: Column | None = None
    ) -> Features:
        """Parse `columns`, which stand for `names`, in the rows that the transformer can use."""
        if self.is_text:
            reserved = dict.fromkeys(table.columns, "not in the model")
            features = _select_text(table, self.options, columns[0], reserved, weights)
        else:
            pairs = zip(columns, self.names, strict=False)
            features = select_features(
                table,
                self.options,
                columns,
                weights=weights,
                categorical=[column for column, name in pairs if name in (self.categorical or ())],
                use_categories=self.categorical is None,
                skip_missing=self.skip_missing,
                unselected_reason="not in the model",
                require_features=not columns,
            )
        if features.is_vector and self.reads_tables:
            vectors = convert_to_vector_array(features.get_matrix())
            features = replace(features, data=pa.table([vectors], self.names))
        if features.data.num_columns == len(self.names):
            features = replace(features, data=features.data.rename_columns(self.names))
        return self.exclude_unusable_rows(features)

    @property
    def reads_tables(self) -> bool:
        """Whether the transformer takes a table of named columns, not a matrix."""
        return hasattr(self.transformer, "find_unusable_rows")

    def exclude_unusable_rows(self, features: Features) -> Features:
        if self.transformer is None or not (self.reads_tables and len(features.rows)):
            return features
        is_unusable = self.transformer.find_unusable_rows(features.data)
        lacking = self.names[:1] if self.is_text else self.transformer.used_columns_
        return features.exclude_rows(is_unusable, f"no value in {format_list(lacking, 5)}")

    def compute_points(self, features: Features) -> Any:
        """Return the estimator's input, dense or sparse, of shape (n_used_rows, n_features)."""
        if self.transformer is None:
            return features.get_matrix()
        return self.transformer.transform(
            features.data if self.reads_tables else features.get_matrix()
        )


@dataclass(frozen=True)
class Input:
    """A table, or a sample of a dataset, with all that was decided about its columns.

    Attributes
    ----------
    features : Features
        Every candidate column, of which the encoder may drop some.
    roles : dict
        The columns of --labels, --truth, --weights, --id and --text, by option name.
    scale : {"encode", "standard", "none"}
        What --scale resolved to, for `scale_reason`.
    """

    table: SourceTable
    features: Features
    reader: FeatureReader
    roles: dict[str, Column] = field(default_factory=dict)
    scale: str = "none"
    scale_reason: str = ""
    is_distance_matrix: bool = False

    @property
    def is_geographic(self) -> bool:
        return self.reader.options.degrees

    @property
    def encoder(self) -> TableEncoder | None:
        """The transformer, if it is a `TableEncoder`."""
        transformer = self.reader.transformer
        return transformer if hasattr(transformer, "used_columns_") else None

    @property
    def used_columns(self) -> dict[str, Column]:
        """The columns that the points depend on, by their names in `reader`."""
        columns = dict(zip(self.reader.names, self.features.columns, strict=True))
        used_names = columns if self.encoder is None else self.encoder.used_columns_
        return {name: columns[name] for name in used_names}

    @property
    def has_named_features(self) -> bool:
        """Whether each feature means something alone, as one of a vector or a distance does not."""
        return not (self.features.is_vector or self.reader.is_text or self.is_distance_matrix)

    @property
    def is_scaled(self) -> bool:
        if self.encoder is not None:
            return self.encoder.scale != "none" and not self.encoder.is_identity_
        return self.reader.transformer is not None and not self.reader.is_text


def prepare_input(
    table: SourceTable,
    read_options: ReadOptions,
    options: ColumnOptions,
    *,
    weights: str | None = None,
    truth: str | None = None,
    length_option: str | None = None,
    unused_columns: dict[Column, str] | None = None,
    sample_training_rows: TrainingSampler | None = None,
) -> Input:
    """Select the columns of `table`, and fit their transformer.

    Parameters
    ----------
    weights, truth : str, optional
        The values of those options.
    length_option : str, optional
        An option that gives a length in the columns' own units, such as --cutoff.
    unused_columns : dict, optional
        More columns to leave out, with the reason for each.
    sample_training_rows : callable, optional
        For a `table` that is only a sample of the rows.
    """
    names = {"weights": weights, "truth": truth, "labels": options.labels}
    names |= {"id": options.id, "text": options.text}
    roles = {role: table.find_column(name) for role, name in names.items() if name is not None}
    reserved = dict(unused_columns or {})
    reserved |= dict.fromkeys(table.find_columns(options.ignore or ()), "in --ignore")
    reserved |= {column: f"--{role}" for role, column in roles.items() if role != "weights"}
    if options.text_model is not None and options.text is None:
        raise UsageError("--text-model embeds the column of --text COLUMN, which is missing.")
    if options.text is not None and not (options.columns or options.geo):
        return _prepare_text(table, read_options, options, roles, reserved)

    scale, reason = _resolve_scale(options, read_options.degrees, length_option)
    selected = _find_selected_columns(table, options, reserved, roles.get("weights"))
    categorical = table.find_columns(options.categorical or ())
    needs_every_value = read_options.degrees or options.metric in ("precomputed", "haversine")
    features = select_features(
        table,
        read_options,
        selected,
        reserved=reserved,
        weights=roles.get("weights"),
        categorical=categorical,
        use_categories=scale == "encode" or bool(options.columns and not needs_every_value),
        skip_missing=needs_every_value,
        keep_constant=options.metric not in _MINKOWSKI_METRICS,
    )
    if read_options.degrees:
        features.warnings.extend(validate_coordinates(table, features))
    check_fit_memory(len(features.rows))
    reader = _create_reader(read_options, features, needs_every_value)
    data = Input(table, features, reader, roles, scale, reason)
    if options.metric == "precomputed":
        return replace(data, is_distance_matrix=True)
    if features.is_vector:
        return _fit_vector_scaler(data)
    data = _fit_encoder(
        data, bool(selected) or scale != "encode", categorical, sample_training_rows
    )
    if options.missing_rows == "skip":
        data = _fit_encoder(_skip_incomplete_rows(data), True, categorical, sample_training_rows)
    return replace(data, features=data.reader.exclude_unusable_rows(data.features))


def _resolve_scale(
    options: ColumnOptions, is_geographic: bool, length_option: str | None
) -> tuple[str, str]:
    """Return the value that --scale stands for, and the reason for it."""
    if is_geographic:
        return "none", "lengths are in metres over the globe"
    if options.scale != "auto":
        return options.scale, f"--scale {options.scale}"
    if options.metric not in _MINKOWSKI_METRICS:
        return "none", f"--metric {options.metric} takes the numbers as they are"
    if length_option is not None:
        return "none", f"{length_option} is a length in the columns' own units"
    return "encode", ""


def _find_selected_columns(
    table: SourceTable, options: ColumnOptions, reserved: Collection[Column], weights: Column | None
) -> list[Column]:
    """Return the columns that the options select, or none if they are to be inferred."""
    selected = table.find_columns([options.geo] if options.geo else options.columns or ())
    if options.geo is not None and len(set(selected) - set(reserved)) != 2:
        raise UsageError("--geo takes two columns, the latitude and then the longitude.")
    if options.metric != "precomputed" or selected:
        return selected
    free = [column for column in table.columns if column not in reserved and column is not weights]
    while len(free) > len(table) and is_output_name(free[-1].header):
        free.pop()
    return free[-len(table) :]  # Any columns before the square matrix name its rows.


def _create_reader(options: ReadOptions, features: Features, skip_missing: bool) -> FeatureReader:
    names = [features.columns[0].name] if features.is_vector else features.data.column_names
    pairs = zip(names, features.columns, strict=True)
    categorical = [name for name, column in pairs if column in features.categorical]
    return FeatureReader(options, names, categorical, skip_missing)


def _fit_encoder(
    data: Input,
    is_selected: bool,
    categorical: Collection[Column],
    sample_training_rows: TrainingSampler | None,
) -> Input:
    """Return `data` with a fitted `TableEncoder`. With `is_selected`, no name excludes a column."""
    from crestline.preprocessing.table_encoder import TableEncoder  # This imports scikit-learn.

    features = data.features
    pairs = zip(data.reader.names, features.columns, strict=True)
    encoder = TableEncoder(
        columns=data.reader.names if is_selected else None,
        categorical=[name for name, column in pairs if column in categorical] or None,
        scale="auto" if data.scale == "encode" else data.scale,
    )
    sample = (
        sample_training_rows(data) if sample_training_rows else (features.data, features.weights)
    )
    encoder.fit(sample[0], sample_weight=sample[1])
    reader = replace(data.reader, transformer=encoder)
    return replace(data, reader=reader, scale_reason=data.scale_reason or encoder.reason_)


def _skip_incomplete_rows(data: Input) -> Input:
    """Return `data` with only its used columns, and only the rows that have all their values."""
    used_columns = data.used_columns
    reader = replace(data.reader, names=list(used_columns), skip_missing=True, transformer=None)
    features = reader.read_features(
        data.table, list(used_columns.values()), data.roles.get("weights")
    )
    if not len(features.rows):
        raise TableError("Every row lacks some value. Leave out --missing-rows skip.")
    unused_columns = features.unused_columns | list_unused_columns(data)
    return replace(data, reader=reader, features=replace(features, unused_columns=unused_columns))


def list_unused_columns(data: Input) -> dict[Column, UnusedColumn]:
    """Return the `UnusedColumn` of each column that the selection or the encoder left out."""
    unused_columns = dict(data.features.unused_columns)
    candidates = dict(zip(data.reader.names, data.features.columns, strict=True))
    for summary in data.encoder.describe_columns() if data.encoder else ():
        if not summary.is_used and summary.name in candidates:
            column = candidates[summary.name]
            is_numeric = column not in data.features.categorical
            unused_columns[column] = UnusedColumn(summary.treatment, None, is_numeric)
    return dict(sorted(unused_columns.items(), key=lambda item: item[0].index))


def _fit_vector_scaler(data: Input) -> Input:
    if data.scale != "standard":
        reason = data.scale_reason or "the columns are an embedding"
        return replace(data, scale="none", scale_reason=reason)
    if issparse(data.features.vectors):
        raise UsageError("--scale standard would make a sparse matrix dense. Use --use-rep X_pca.")
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(data.features.vectors, sample_weight=data.features.weights)
    return replace(data, reader=replace(data.reader, transformer=scaler))


def _select_text(
    table: SourceTable,
    options: ReadOptions,
    column: Column,
    reserved: dict[Column, str],
    weights: Column | None,
) -> Features:
    """Return features whose only column is the text of `column`."""
    reserved = dict.fromkeys(table.columns, "not the text") | reserved
    features = select_features(
        table, options, reserved=reserved, weights=weights, require_features=False
    )
    del features.unused_columns[column]
    texts = pa.table({column.name: column.get_text(features.rows)})
    return replace(features, data=texts, vectors=None, columns=[column], units=[""])


def _prepare_text(
    table: SourceTable,
    read_options: ReadOptions,
    options: ColumnOptions,
    roles: dict[str, Column],
    reserved: dict[Column, str],
) -> Input:
    if (
        options.categorical
        or options.scale not in ("auto", "none")
        or options.metric == "precomputed"
    ):
        raise UsageError("--text clusters on the text alone. Leave out the other column options.")
    column = roles["text"]
    features = _select_text(table, read_options, column, reserved, roles.get("weights"))
    check_fit_memory(len(features.rows))
    from crestline.preprocessing.text_embedder import DEFAULT_TEXT_MODEL, TextEmbedder

    model = options.text_model or DEFAULT_TEXT_MODEL
    embedder = TextEmbedder(model, column.name).fit(features.data)
    reader = FeatureReader(read_options, [column.name], is_text=True, transformer=embedder)
    features = reader.exclude_unusable_rows(features)
    if not len(features.rows):
        raise TableError(f"Column {quote_text(column.name)} has no text.")
    return Input(table, features, reader, roles, "none", model)
