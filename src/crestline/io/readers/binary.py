"""Readers for Parquet, NumPy's .npy and AnnData's .h5ad."""

import warnings
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from crestline.io import limits
from crestline.io.messages import format_list, quote_text
from crestline.io.table import Column, ReadOptions, SourceTable, TableError


def read_parquet(file: BinaryIO, size: int, options: ReadOptions) -> SourceTable:
    import pyarrow.parquet as pq

    try:
        # The schema is a list of its root and columns, so the limit applies before it is parsed.
        parquet = pq.ParquetFile(file, thrift_container_size_limit=limits.MAX_COLUMNS + 1)
        metadata = parquet.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        cell_count = metadata.num_rows * metadata.num_columns
        limits.check_memory(24 * cell_count + 2 * sum(group.total_byte_size for group in groups))
        data = parquet.read(use_threads=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        if "Exceeded size limit" in str(error):
            limits.check_column_count(limits.MAX_COLUMNS + 1)
        raise TableError(f"The file cannot be read as Parquet: {error}".strip()) from None
    if not len(data):
        raise TableError("The file has no rows.")
    return SourceTable(data, np.arange(1, len(data) + 1), "parquet")


def read_npy(file: BinaryIO, size: int, options: ReadOptions) -> SourceTable:
    limits.check_memory(3 * size)
    try:
        array = np.load(file, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise TableError(f"The file cannot be read as an array of numbers: {error}") from None
    fields = array.dtype.names or ()
    if not array.size or array.ndim not in ((1,) if fields else (1, 2)):
        raise TableError(f"The array has the shape {array.shape}. It needs (rows, columns).")
    if any(array[name].ndim > 2 for name in fields):
        raise TableError("A field of the array holds matrices. It can hold numbers or vectors.")
    limits.check_column_count(len(fields) or array.size // len(array))
    limits.check_memory(16 * array.size * max(len(fields), 1))
    columns = [array[name] for name in fields] or list(array.reshape(len(array), -1).T)
    data = pa.table(list(map(convert_ndarray, columns)), list(fields) or [""] * len(columns))
    return SourceTable(data, np.arange(1, len(array) + 1), "npy", has_header=bool(fields))


def convert_ndarray(values: np.ndarray) -> pa.Array:
    """Convert an array of shape (rows,), or of shape (rows, length) to a column of vectors."""
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(convert_ndarray(values.ravel()), values.shape[1])
    if values.dtype.kind not in "biuf":
        return pa.array(values.astype(str).tolist())
    # Arrow needs the native byte order, and has few kernels for float16.
    dtype = {"?": "u1", "e": "f4", "g": "f8"}.get(values.dtype.char, values.dtype.char)
    return pa.array(values.astype(dtype, copy=False))


def read_h5ad(file: BinaryIO, size: int, options: ReadOptions) -> SourceTable:
    """Read the cell names and `obs` as the table, and one matrix as its embedding."""
    try:
        import anndata
        import h5py
    except ImportError:
        raise TableError("Reading .h5ad needs: pip install 'crestline[anndata]'") from None
    try:
        items: list[h5py.HLObject] = []
        with h5py.File(file) as store:
            if "obs" not in store:
                raise KeyError("it has no obs")
            store.visititems(lambda _, item: items.append(item))
            datasets = [item for item in items if isinstance(item, h5py.Dataset)]
            limits.check_memory(sum(dataset.nbytes for dataset in datasets))
            filters = ((d.compression, d.compression_opts) for d in datasets if d.compression)
            compression = next(filters, (None, None))
        with warnings.catch_warnings(action="ignore"):  # About old layouts and repeated names.
            adata = anndata.read_h5ad(file)  # type: ignore[arg-type]
    except (OSError, KeyError, TypeError) as error:
        raise TableError(f"The file cannot be read as AnnData: {error}") from None
    if not adata.n_obs:
        raise TableError("The file has no cells.")
    name = options.use_rep or ("X_pca" if "X_pca" in adata.obsm else "X")
    choices = [*adata.obsm, *(["X"] if adata.X is not None else [])]
    if name not in choices:
        raise TableError(
            f"There is no {quote_text(name)}. --use-rep can be {format_list(choices)}."
        )
    matrix: Any = adata.X if name == "X" else adata.obsm[name]
    matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else np.asarray(matrix)
    others = format_list(choice for choice in choices if choice != name)
    arrays = [pa.array(adata.obs_names), *(pa.array(cells) for _, cells in adata.obs.items())]
    return SourceTable(
        pa.table(arrays, [str(adata.obs_names.name or "cell"), *map(str, adata.obs)]),
        np.arange(1, adata.n_obs + 1),
        "h5ad",
        notes=[f"--use-rep can choose {others}."] if others and not options.use_rep else [],
        anndata=adata,
        compression=compression,
        embedding=Column(name, -1, pa.nulls(adata.n_obs)),
        embedding_matrix=matrix if matrix.dtype.kind == "f" else matrix.astype(np.float64),
    )
