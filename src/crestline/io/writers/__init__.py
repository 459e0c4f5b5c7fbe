"""Writing a table, whole or not at all, in the format that its file name implies."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import pyarrow as pa

from crestline.arrays import FloatArray
from crestline.atomic import write_atomically
from crestline.io.messages import quote_text
from crestline.io.table import Column, SourceTable, TableError, make_unique_name, normalize_name
from crestline.io.writers.column_types import convert_columns, flatten_union
from crestline.io.writers.delimited import write_delimited
from crestline.io.writers.geojson import write_point_features
from crestline.io.writers.xlsx import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, write_xlsx

BINARY_SUFFIXES = (".xlsx", ".parquet", ".h5ad")
_MAX_ADDED_COLUMNS = 3
_EMPTY: Mapping[Any, Any] = MappingProxyType({})


def get_output_format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_output_capacity(source: SourceTable, path: Path | None) -> None:
    """Refuse, before any clustering, a table that the format of `path` cannot hold."""
    suffix = get_output_format(path) if path else ""
    is_too_wide = len(source.columns) + _MAX_ADDED_COLUMNS > MAX_SHEET_COLUMNS
    if suffix == ".xlsx" and (len(source) >= MAX_SHEET_ROWS or is_too_wide):
        raise TableError(
            f"A sheet holds {MAX_SHEET_ROWS - 1:,} rows and {MAX_SHEET_COLUMNS:,} columns, and the "
            f"table has {len(source):,} and {len(source.columns):,}. Write .csv or .parquet."
        )
    if suffix == ".h5ad" and source.anndata is None:
        raise TableError("An .h5ad file can be written only from one. Write .csv or .parquet.")


def write_table(
    source: SourceTable,
    path: Path | None,
    added: Mapping[str, pa.Array] = _EMPTY,
    *,
    decimal: str = ".",
    parsed: Mapping[Column, pa.Array] = _EMPTY,
    sheets: Mapping[str, pa.Table] = _EMPTY,
    coordinates: tuple[FloatArray, FloatArray] | None = None,
) -> list[str]:
    """Write `source` followed by the `added` columns, and return notes on renamed columns.

    Parameters
    ----------
    path : The destination, or None for standard output.
    decimal : The decimal mark of the source's text.
    parsed : The numbers that were read from text columns, which typed formats store instead.
    sheets : Further sheets of an .xlsx file, by title. Other formats ignore them.
    coordinates : Each row's latitude and longitude, which a .geojson file requires.
    """
    suffix = get_output_format(path) if path else ""
    new_names = rename_replaced_columns([column.name for column in source.columns], added)
    renamed = {source.columns[index]: name for index, name in new_names.items()}
    headers = [
        renamed.get(column, column.header if source.has_header else column.name)
        for column in source.columns
    ]
    if path is None or suffix not in (*BINARY_SUFFIXES, ".geojson"):
        write_delimited(source, headers, added, path, suffix, decimal)
    elif suffix == ".h5ad":
        _write_h5ad(source, headers, added, path)
    else:
        arrays = [*convert_columns(source, parsed, decimal, suffix == ".xlsx"), *added.values()]
        if suffix == ".xlsx":
            write_xlsx(path, {"rows": pa.table(arrays, [*headers, *added]), **sheets})
        else:
            names = [*_make_distinct(source, headers), *added]
            data = pa.table(list(map(flatten_union, arrays)), names)
            if suffix == ".parquet":
                _write_parquet(source, data, path)
            elif coordinates is None:
                raise TableError(f"Cannot write {path}: GeoJSON needs positions. Pass --geo.")
            else:
                write_point_features(path, data, *coordinates)
    return [
        f"The input's column {quote_text(column.name)} is kept as {quote_text(name)}."
        for column, name in renamed.items()
    ]


def rename_replaced_columns(names: list[str], added: Iterable[str]) -> dict[int, str]:
    """Return, by index, new names such as "previous_cluster" for those that `added` repeats."""
    used_names = set(map(normalize_name, names))
    added_names = {normalize_name(name): name for name in added}
    return {
        index: make_unique_name(f"previous_{added_names[key]}", used_names)
        for index, key in enumerate(map(normalize_name, names))
        if key in added_names
    }


def _make_distinct(source: SourceTable, headers: list[str]) -> list[str]:
    """Replace blank and repeated headers, which most readers of Parquet and JSON reject."""
    used_names = set(map(normalize_name, headers))
    names: dict[str, None] = {}
    for column, header in zip(source.columns, headers, strict=True):
        is_valid = (header.strip() or source.format == "parquet") and header not in names
        names[header if is_valid else make_unique_name(column.name, used_names)] = None
    return list(names)


def _write_parquet(source: SourceTable, data: pa.Table, path: Path) -> None:
    import pyarrow.parquet as pq

    if source.format == "parquet":
        schema = source.data.schema
        fields = [field.with_name(data.field(i).name) for i, field in enumerate(schema)]
        metadata = dict(schema.metadata or {})
        renamed = {a.name: b.name for a, b in zip(schema, fields, strict=True) if a.name != b.name}
        if renamed and b"pandas" in metadata:
            metadata[b"pandas"] = _rename_pandas_columns(schema.pandas_metadata, renamed)
        schema = pa.schema([*fields, *list(data.schema)[len(fields) :]], metadata)
        data = pa.Table.from_arrays(data.columns, schema=schema)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        pq.write_table(data, file)


def _rename_pandas_columns(metadata: dict[str, Any], renamed: dict[str, str]) -> bytes:
    """Keep pandas from giving a new column the dtype or index role of the one that it replaces."""
    for column in metadata["columns"]:
        if name := renamed.get(column.get("field_name")):
            column.update(name=name, field_name=name)
    metadata["index_columns"] = [renamed.get(str(key), key) for key in metadata["index_columns"]]
    return json.dumps(metadata).encode()


def _write_h5ad(
    source: SourceTable, headers: list[str], added: Mapping[str, pa.Array], path: Path
) -> None:
    import pandas as pd

    adata = source.anndata
    assert adata is not None
    adata.obs.columns = headers[1:]
    for name, values in added.items():
        adata.uns.pop(f"{name}_colors", None)  # Scanpy's palette for the replaced categories.
        if pa.types.is_floating(values.type):
            adata.obs[name] = values.to_numpy(zero_copy_only=False)
        else:  # Scanpy colors and groups by categories of strings.
            cells = values.cast(pa.string()).to_pylist()
            levels = sorted(set(cells) - {"", None}, key=lambda v: (v.isdecimal() and len(v), v))
            adata.obs[name] = pd.Categorical(cells).set_categories(levels)
    with write_atomically(path) as temporary_path:
        adata.write_h5ad(
            temporary_path,
            convert_strings_to_categoricals=False,
            compression=source.compression[0],
            compression_opts=source.compression[1],
        )
