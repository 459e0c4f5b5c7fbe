"""An Arrow table with what is known about the file that it came from."""

import difflib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pyarrow as pa

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.io.cells import TEXT, format_as_text
from crestline.io.messages import format_list, quote_text

if TYPE_CHECKING:
    from anndata import AnnData
    from scipy.sparse import csr_array

DELIMITER_NAMES = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "pipe", " ": "space"}


class TableError(ValueError):
    """A file that cannot be used as it is. The message gives the cause and the remedy."""


@dataclass(frozen=True)
class ReadOptions:
    """The user's description of a file. The reader detects whatever is None."""

    encoding: str | None = None
    delimiter: str | None = None
    quote: str = '"'
    decimal: str | None = None
    header: int | None = None  # The header's row number, from 1; 0 for no header.
    sheet: str | None = None
    use_rep: str | None = None
    missing: tuple[str, ...] = ()
    degrees: bool = False  # Whether the selected columns are a latitude and a longitude.


@dataclass(frozen=True)
class Dialect:
    """The conventions of a text file, which the output repeats."""

    encoding: str = "utf-8"
    delimiter: str = ","
    line_terminator: str = "\n"


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a `SourceTable`. Headers can be blank or repeated, so identity is the key."""

    header: str
    index: int
    values: pa.Array

    @property
    def name(self) -> str:
        return " ".join(self.header.split()) or f"column {self.index + 1}"

    def get_text(self, rows: IntArray | None = None) -> pa.Array:
        """Return the cells of `rows` (default: all) as text, with "" for an empty cell."""
        return format_as_text(self.values if rows is None else self.values.take(rows)).fill_null("")

    def get_cell(self, row: int) -> str:
        return self.get_text(np.array([row]))[0].as_py()


@dataclass(frozen=True, eq=False)
class SourceTable:
    """The rows under a file's header, all of which are written to the output."""

    data: pa.Table  # A text file's columns hold its cells as typed.
    row_numbers: IntArray  # As a spreadsheet numbers them, for messages.
    format: str = "arrow"
    has_header: bool = True
    dialect: Dialect | None = None
    non_data_rows: dict[str, IntArray] = field(default_factory=dict)  # Row indices by reason.
    notes: list[str] = field(default_factory=list)  # The reader's decisions, for the summary.
    anndata: AnnData | None = None
    compression: tuple[Literal["gzip", "lzf"] | None, object] = (None, None)  # With its options.
    embedding: Column | None = None  # A placeholder that names `embedding_matrix`.
    embedding_matrix: FloatArray | csr_array | None = None

    @classmethod
    def from_arrow(
        cls, data: pa.Table, row_numbers: IntArray | None = None, dialect: Dialect | None = None
    ) -> Self:
        row_numbers = np.arange(1, len(data) + 1) if row_numbers is None else row_numbers
        return cls(data, row_numbers, dialect=dialect)

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def columns(self) -> list[Column]:
        arrays = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in self.data]
        arrays = [a.cast(TEXT) if a.type == pa.string_view() else a for a in arrays]  # For `take`.
        return list(map(Column, self.data.column_names, range(len(arrays)), arrays, strict=True))

    def get_data_mask(self) -> BoolArray:
        is_data = np.ones(len(self), bool)
        for rows in self.non_data_rows.values():
            is_data[rows] = False
        return is_data

    def get_unique_names(self) -> list[str]:
        """Return column names of which none is blank or repeated."""
        used_names: set[str] = set()
        return [make_unique_name(column.name, used_names) for column in self.columns]

    def match_columns(self, name: str) -> list[Column]:
        """Return the columns with exactly this name or, if there is none, in any letter case."""
        exact = [column for column in self.columns if column.name == name.strip()]
        return exact or [c for c in self.columns if normalize_name(c.name) == normalize_name(name)]

    def find_column(self, name: str) -> Column:
        """Return the column with this header, or with this number from 1."""
        matches = self.match_columns(name)
        if len(matches) > 1:
            numbers = " and ".join(str(column.index + 1) for column in matches[:5])
            raise TableError(
                f"Columns {numbers} are each named {quote_text(name)}. Give the number."
            )
        if matches:
            return matches[0]
        if name.strip().isdecimal():
            if 1 <= int(name) <= len(self.columns):
                return self.columns[int(name) - 1]
            raise TableError(f"There is no column {name}: they run from 1 to {len(self.columns)}.")
        names = {normalize_name(column.name): column.name for column in self.columns}
        nearest = difflib.get_close_matches(normalize_name(name), names, n=1, cutoff=0.5)
        hint = f" Did you mean {quote_text(names[nearest[0]])}?" if nearest else ""
        choices = format_list(names.values())
        raise TableError(f"There is no column {quote_text(name)}.{hint} The columns are {choices}.")

    def find_columns(self, specifications: Iterable[str]) -> list[Column]:
        """Return the columns named by lists such as "x,y", "2-5" and "PC1:PC30", each once."""
        columns: list[Column] = []
        for text in specifications:
            for name in [text] if self.match_columns(text) else filter(str.strip, text.split(",")):
                columns += self._find_range(name.strip())
        return list(dict.fromkeys(columns))

    def _find_range(self, name: str) -> list[Column]:
        ends = name.split("-" if name.replace("-", "").isdecimal() else ":")
        if len(ends) != 2 or not all(ends) or self.match_columns(name):
            return [self.find_column(name)]
        first, last = sorted(self.find_column(end).index for end in ends)
        return self.columns[first : last + 1]


def normalize_name(name: str) -> str:
    """Remove differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def make_unique_name(name: str, used_names: set[str]) -> str:
    """Return `name`, numbered if its normalized form is in `used_names`, and add it to them."""
    candidate = name
    number = 1
    while normalize_name(candidate) in used_names:
        number += 1
        candidate = f"{name}_{number}"
    used_names.add(normalize_name(candidate))
    return candidate
