"""The container of a saved model: a zip of one JSON document and the plain arrays that it names."""

import json
import math
import os
import struct
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from crestline.atomic import write_atomically

FORMAT_NAME = "crestline model"
FORMAT_VERSION = 2
_DOCUMENT_NAME = "model.json"
_ZIP_HEADER_BYTES = 30
_PLAIN_DTYPE_KINDS = "biufUSMm"
# What zipfile, json and NumPy raise on corrupt bytes.
_DECODING_ERRORS = (
    zipfile.BadZipFile,
    struct.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)

type FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class StoredRecord:
    """A record under its stored name and keys, which only a schema maps to Python names."""

    name: str
    fields: dict[str, Any]


class Archive(NamedTuple):
    version: int
    contents: Any
    notes: dict[str, Any]


def write_archive(path: FilePath, contents: dict[str, Any], notes: dict[str, Any]) -> None:
    """Write `contents` and `notes` atomically. Equal values give equal bytes."""
    arrays: dict[str, NDArray[Any]] = {}
    document = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "notes": notes}
    document["contents"] = _encode_value(contents, "model", arrays)
    try:
        text = json.dumps(document, indent=1)
    except (TypeError, ValueError) as error:
        raise TypeError(f"notes must be serializable as JSON: {error}.") from None
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT_NAME), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


def _encode_value(value: Any, key_path: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """Return the JSON form of `value`, and add the arrays that it contains to `arrays`."""

    def encode_items(items: Mapping[Any, Any]) -> dict[Any, Any]:
        # A key may be a column name, so a member's name has only safe characters of it.
        return {
            key: _encode_value(item, f"{key_path}.{key if _is_safe_key(key) else index}", arrays)
            for index, (key, item) in enumerate(items.items())
        }

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, StoredRecord):
        return {"record": value.name, "fields": encode_items(value.fields)}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict": encode_items(value)}
    if isinstance(value, list | tuple | range):
        encoded = list(encode_items(dict(enumerate(value))).values())
        return {"tuple" if isinstance(value, tuple) else "list": encoded}
    if issparse(value):
        parts = {name: getattr(value, name) for name in ("data", "indices", "indptr", "shape")}
        return {"csr": encode_items(parts)}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in _PLAIN_DTYPE_KINDS:
            arrays[f"{key_path}.npy"] = array
            return {"array": f"{key_path}.npy"}
        if array.dtype.kind in "OT" and array.ndim == 1:
            return {"objects": encode_items(_factorize_objects(array.tolist()))}
    raise TypeError(
        f"Cannot save {key_path}, which is a {type(value).__name__}: a saved model holds only "
        "numbers, text and arrays of them."
    )


def _is_safe_key(key: object) -> bool:
    return isinstance(key, str) and key.isascii() and key.isidentifier()


def _factorize_objects(items: list[Any]) -> dict[str, Any]:
    """Return the distinct `values` and each item's code. 1, 1.0 and True stay distinct."""
    keys = list(zip(map(type, items), items, strict=True))
    key_to_code = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    codes = np.fromiter(map(key_to_code.__getitem__, keys), np.int32, len(keys))
    return {"values": [item for _, item in key_to_code], "codes": codes}


def read_archive(path: FilePath) -> Archive:
    """Read a file of any format version as plain values, arrays and `StoredRecord`s."""
    with Path(path).open("rb") as file:
        prefix = file.read(_ZIP_HEADER_BYTES + len(_DOCUMENT_NAME))
        if not prefix:
            raise ValueError(f"{path} is empty, so it is not a Crestline model.")
        not_a_model = ValueError(f"{path} is not a Crestline model. Make one with crestline.save.")
        try:
            archive = zipfile.ZipFile(file)
            document = json.loads(archive.read(_get_member_info(archive, _DOCUMENT_NAME)))
            format_name = document.get("format")
            version = document.get("version")
        except _DECODING_ERRORS as error:
            if prefix.startswith(b"PK") and prefix.endswith(_DOCUMENT_NAME.encode()):
                raise _build_corruption_error(path, error) from None
            raise not_a_model from None
        if format_name != FORMAT_NAME or not isinstance(version, int) or version < 1:
            raise not_a_model
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{path} was saved by a newer Crestline, in format version {version}; this one "
                f"reads up to version {FORMAT_VERSION}. Upgrade Crestline to open it."
            )
        try:
            contents = _decode_value(document["contents"], archive)
            return Archive(version, contents, dict(document["notes"]))
        except _DECODING_ERRORS as error:
            raise _build_corruption_error(path, error) from None


def _build_corruption_error(path: FilePath, error: Exception) -> ValueError:
    reason = f"it lacks {error}" if isinstance(error, KeyError) else error
    return ValueError(f"{path} is cut off or damaged ({reason}). Copy or save the model again.")


def _decode_value(value: Any, archive: zipfile.ZipFile) -> Any:
    def decode_items(items: dict[str, Any]) -> dict[str, Any]:
        return {key: _decode_value(item, archive) for key, item in items.items()}

    match value:
        case None | str() | int() | float():
            return value
        case {"dict": items}:
            return decode_items(items)
        case {"record": str(name), "fields": items}:
            return StoredRecord(name, decode_items(items))
        case {"list": items}:
            return [_decode_value(item, archive) for item in items]
        case {"tuple": items}:
            return tuple(_decode_value(item, archive) for item in items)
        case {"array": name}:
            return _read_array(archive, name)
        case {"objects": items}:
            return _build_object_array(**decode_items(items))
        case {"csr": items}:
            return _build_sparse_array(**decode_items(items))
    raise ValueError(f"it holds an unknown type of value, {str(value)[:60]}")


def _build_object_array(values: list[Any], codes: NDArray[Any]) -> NDArray[np.object_]:
    if codes.dtype.kind != "i" or codes.min(initial=0) < 0:
        raise ValueError("an object array has invalid codes")
    return np.fromiter(values, object)[codes]


def _build_sparse_array(
    data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], shape: tuple[int, int]
) -> csr_array:
    # SciPy would round float indices, and does not check `indptr` if no value is stored.
    if indices.dtype.kind + indptr.dtype.kind != "ii" or (np.diff(indptr) < 0).any():
        raise ValueError("a sparse matrix has indices that are not integers, or are out of order")
    matrix = csr_array((data, indices, indptr), shape)
    matrix.check_format(full_check=True)
    return matrix


def _get_member_info(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """Return a member's entry, if reading it takes no more memory than the file's size."""
    if name not in archive.NameToInfo:
        raise KeyError(name)
    info = archive.getinfo(name)
    if info.compress_type != zipfile.ZIP_STORED or info.file_size > archive.start_dir:
        raise ValueError(f"{name} is compressed, or longer than the file")
    return info


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    info = _get_member_info(archive, name)
    with archive.open(info) as member:
        # The checksum is verified only at the end, and a corrupt header can raise anything.
        while member.read(1 << 24):
            pass
    with archive.open(info) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        expected_size = member.tell() + math.prod(shape) * dtype.itemsize
        if dtype.kind not in _PLAIN_DTYPE_KINDS or expected_size != info.file_size:
            raise ValueError(f"{name} is not a plain array of the size that its header gives")
        member.seek(0)
        array = npy.read_array(member, allow_pickle=False)
    return np.require(array, dtype.newbyteorder("="), ["C", "W"])
