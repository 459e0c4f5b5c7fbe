"""Decoding of text files."""

import codecs
import io
from itertools import filterfalse, islice

import chardet

from crestline.io.table import TableError

# What Excel saves in Western Europe, the Americas and China. Among all encodings, the few words
# of a table are too often attributed to the wrong one.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "gb18030"]


def decode_text(data: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text without its byte-order mark, and the name of its encoding."""
    # ASCII lines, which are most of a table, say nothing about the encoding.
    sample = islice(filterfalse(bytes.isascii, io.BytesIO(data)), 1000)
    if encoding is None:
        encoding = chardet.detect(b"".join(sample), include_encodings=_ENCODINGS)["encoding"] or ""
    try:
        return data.decode(encoding).removeprefix("\ufeff"), codecs.lookup(encoding).name
    except UnicodeError, LookupError:
        raise TableError(
            f"The file is not text in {encoding or 'a known encoding'}, nor another format that "
            "can be read. If it is text, pass --encoding, such as cp1251."
        ) from None
