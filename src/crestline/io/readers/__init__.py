"""Reading a file of any supported format."""

import gzip
import io
import re
import sys
import zlib
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

from crestline.io import limits
from crestline.io.table import ReadOptions, SourceTable, TableError

# The first bytes identify the format: standard input has no name, and many an ".xls" is text.
# Readers are imported on demand, so that no format waits for another's library.
_READERS = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": ("workbook", "read_workbook"),
    rb"PAR1[^\w\s,;]": ("binary", "read_parquet"),
    rb"\x93NUMPY": ("binary", "read_npy"),
    rb"\x89HDF": ("binary", "read_h5ad"),
    rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"': ("records", "read_json"),
}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".geojson"}


def read_table(path: Path, options: ReadOptions | None = None) -> SourceTable:
    """Read a file, or standard input if `path` is "-"."""
    is_standard_input = path == Path("-")
    if is_standard_input and sys.stdin.isatty():
        raise TableError("Nothing is piped to standard input. Name a file.")
    with _buffer_stream(sys.stdin.buffer) if is_standard_input else path.open("rb") as raw_file:
        file = _decompress_file(raw_file if raw_file.seekable() else _buffer_stream(raw_file))
        signature = file.read(256)
        if not signature:
            raise TableError("The file is empty.")
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        is_json = _JSON_SUFFIXES.intersection(map(str.lower, path.suffixes[-2:]))
        default = ("records", "read_json") if is_json else ("delimited", "read_delimited")
        module, name = next((v for k, v in _READERS.items() if re.match(k, signature)), default)
        reader = getattr(import_module(f"{__name__}.{module}"), name)
        return reader(file, size, options or ReadOptions())


def _decompress_file(file: BinaryIO) -> BinaryIO:
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    try:
        return _buffer_stream(gzip.GzipFile(fileobj=file), file) if is_gzip else file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise TableError(f"The gzip file is damaged or truncated ({error}).") from None


def _buffer_stream(stream: BinaryIO | gzip.GzipFile, packed: BinaryIO | None = None) -> BinaryIO:
    """Copy a pipe, or the gzip stream of the file `packed`, to memory."""
    buffer = io.BytesIO()
    while block := stream.read(1 << 24):
        buffer.write(block)
        if packed is not None:
            limits.check_unpacked_size(buffer.tell(), packed.tell())
        limits.check_memory(3 * buffer.tell())
    buffer.seek(0)
    return buffer
