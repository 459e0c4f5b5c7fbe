"""Location of the table among the rows of a sheet or text file."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crestline.arrays import IntArray
from crestline.io import limits
from crestline.io.cells import UNIT_PATTERN, is_missing, parse_number_loosely
from crestline.io.messages import format_count
from crestline.io.readers.header import HEAD_COLUMNS, HEAD_ROWS, Head, find_header
from crestline.io.table import Dialect, SourceTable, TableError
from crestline.kernels.parallel import parallel_for

_MIN_CELLS_PER_TASK = 100_000
_COMMENT = r"^(#($|[\s#!])|```|//|%\s|[-=+|:_]{3}[-=+|:_ ]*$)"
_UNIT_CELL = re.compile(rf"[(\[].*[)\]]|[-:]*|units?|years?|days?|USD|EUR|{UNIT_PATTERN.pattern}")


class Grid:
    """The cells of a file as text: one list for each row, the first of which is row 1."""

    def __init__(self, records: pa.Array) -> None:
        self.records = records
        self.offsets = records.offsets.to_numpy()
        self.widths = np.diff(self.offsets)
        limits.check_column_count(self.widths.max())
        self.is_empty = pc.equal(records.values, "").to_numpy(zero_copy_only=False)
        is_space = pc.utf8_is_space(records.values).to_numpy(zero_copy_only=False)
        filled = np.flatnonzero(np.r_[True, ~(self.is_empty | is_space)])
        last_filled = filled[np.searchsorted(filled, self.offsets[1:], side="right") - 1]
        # The number of cells in each row, up to the last that is not blank.
        self.extents = np.maximum(last_filled - self.offsets[:-1], 0)

    def get_row(self, row: int, limit: int | None = HEAD_COLUMNS) -> list[str]:
        return self.records[row].values[:limit].to_pylist()

    def get_column(self, index: int, rows: IntArray) -> pa.Array:
        """Return the cells at `index` of `rows`, null where they are empty or absent."""
        indices = np.minimum(self.offsets[rows] + index, len(self.is_empty) - 1)
        is_null = (self.widths[rows] <= index) | self.is_empty[indices]
        return self.records.values.take(pa.array(indices, mask=is_null))

    def get_columns(self, count: int, rows: IntArray) -> list[pa.Array]:
        """Return the first `count` results of `get_column`, on threads if there are many cells."""
        columns: list[pa.Array] = [None] * count

        def gather_range(start: int, stop: int) -> None:
            columns[start:stop] = [self.get_column(index, rows) for index in range(start, stop)]

        parallel_for(gather_range, count, min_chunk=_MIN_CELLS_PER_TASK // (len(rows) + 1) + 1)
        return columns

    def has_number(self, row: int) -> bool:
        return any(parse_number_loosely(cell) is not None for cell in self.get_row(row))


class Layout(NamedTuple):
    headers: list[str]
    has_header: bool
    rows: IntArray  # Indices in the grid of the rows under the header.
    non_data_rows: dict[str, IntArray]  # Indices in `rows`, by reason.
    notes: list[str]

    def build_table(
        self, arrays: list[pa.Array], file_format: str, dialect: Dialect | None = None
    ) -> SourceTable:
        data = pa.table(arrays, self.headers)
        details = (self.has_header, dialect, self.non_data_rows, self.notes)
        return SourceTable(data, self.rows + 1, file_format, *details)


def find_layout(grid: Grid, header_number: int | None, delimiter: str = "") -> Layout:
    """Find the header, and skip titles, comments and empty rows. A sheet has no `delimiter`."""
    rows = np.flatnonzero(grid.extents)
    comments = [row for row in _find_comments(grid, rows, delimiter) if row + 1 != header_number]
    rows = rows[~np.isin(rows, comments)]
    if not len(rows):
        raise TableError("The file is empty" + " but for comments" * bool(comments) + ".")
    notes = [f"Skipped {format_count(len(comments), 'comment line')}."] if comments else []
    head = Head([grid.get_row(row) for row in rows[:HEAD_ROWS]])
    if header_number is None:
        header = find_header(head, rows[:HEAD_ROWS].tolist())
        non_titles = (row for row in range(len(head.cells)) if not head.is_title(row))
        top = next(non_titles, 0) if header is None else header
    elif header_number and header_number - 1 not in rows:
        raise TableError(f"--header names row {header_number}, which is empty or past the end.")
    else:
        top = int(np.searchsorted(rows, header_number - 1))
        header = top if header_number else None
    body = rows[top + (header is not None) :]
    if not len(body):
        raise TableError("The file has a header and no rows under it.")
    if top:
        notes.append(f"Skipped {format_count(top, 'row')} above the table.")
    if header is None:
        notes.append("There is no header, so the first row is data.")
    names = [] if header is None else grid.get_row(rows[top], None)
    non_data_rows = _find_non_data_rows(grid, body, names, np.flatnonzero(head.is_numeric_column))
    data_rows = np.delete(body, np.concatenate([body[:0], *non_data_rows.values()]))
    if not len(data_rows):
        raise TableError("The file has a header and no rows of data under it.")
    headers = _align_header(grid, data_rows, names, delimiter)
    notes += _check_widths(grid, body, data_rows, len(headers), delimiter)
    # A delimiter at the end of each line makes no column.
    while len(headers) > grid.extents[body].max() and not headers[-1].strip():
        headers.pop()
    return Layout(headers, header is not None, body, non_data_rows, notes)


def _find_comments(grid: Grid, rows: IntArray, delimiter: str) -> list[int]:
    """Return lines such as "# exported today". One that fits the table's columns is a row."""
    is_marked = pc.match_substring_regex(grid.get_column(0, rows), _COMMENT).fill_null(False)
    marked = np.flatnonzero(is_marked).tolist()
    usual_width = np.bincount(np.delete(grid.widths[rows], marked), minlength=1).argmax()
    comments = []
    for rank, index in enumerate(marked):
        row = rows[index]
        has_number = grid.has_number(row)
        is_spaced_hash = delimiter == " " and grid.get_row(row)[0] == "#"
        if rank == index and not has_number:
            # NumPy writes its header as a comment, directly above the numbers.
            is_last = index + 1 < len(rows) and marked[rank + 1 : rank + 2] != [index + 1]
            is_row = is_last and grid.has_number(rows[index + 1])
            is_row = is_row and grid.widths[row] - is_spaced_hash == usual_width
        elif is_spaced_hash:
            is_row = False
        else:
            is_row = grid.widths[row] == usual_width or (has_number and delimiter != " ")
        if not is_row:
            comments.append(row)
    return comments


def _find_non_data_rows(
    grid: Grid, body: IntArray, names: list[str], numeric_columns: IntArray
) -> dict[str, IntArray]:
    """Return the indices in `body` of rows that hold units, footnotes or the header again."""
    found: dict[str, list[int]] = {"units row": [], "note row": [], "repeated header row": []}
    if names and len(numeric_columns):
        cells = dict(enumerate(map(str.strip, grid.get_row(body[0]))))
        units = [cells.get(index, "").replace("µ", "μ") for index in numeric_columns]
        if any(units) and all(map(_UNIT_CELL.fullmatch, units)):
            found["units row"].append(0)
    for index in range(len(body) - 1, 1, -1) if numeric_columns.any() else ():
        cell = grid.get_row(body[index])[0]
        is_word = parse_number_loosely(cell) is None and not is_missing(cell)
        is_prose = is_word and (numeric_columns[0] == 0 or re.search(r": |^[(*]|(\S+ ){3}", cell))
        if grid.extents[body[index]] > 1 or not is_prose:
            break
        found["note row"].insert(0, index)
    if named := next((index for index, name in enumerate(names, 1) if name.strip()), None):
        matches = pc.equal(grid.get_column(named - 1, body), names[named - 1]).fill_null(False)
        indices = np.flatnonzero(matches).tolist() if len(names) > 1 else []
        found["repeated header row"] = [i for i in indices if grid.get_row(body[i], None) == names]
    return {reason: np.array(indices) for reason, indices in found.items() if indices}


def _align_header(grid: Grid, rows: IntArray, names: list[str], delimiter: str) -> list[str]:
    width = int(np.bincount(grid.widths[rows]).argmax())
    if delimiter == " " and names[:1] == ["#"] and len(names) == width + 1:
        return names[1:]
    if names and len(names) + 1 == width and _has_row_names(grid, rows, width, delimiter):
        return ["", *names]
    return names or [""] * width


def _has_row_names(grid: Grid, rows: IntArray, width: int, delimiter: str) -> bool:
    """Return whether the header is one name short because R and pandas give row names none."""
    records = [grid.get_row(row) for row in rows[:HEAD_ROWS] if grid.widths[row] == width]
    # It may instead be short because every row has an unquoted 52,000 or 1,75.
    for before, after in pairwise(zip(*records, strict=True)) if delimiter == "," else ():
        are_digits = all(cell.lstrip("-$").isdigit() for cell in before + after)
        if are_digits and min(map(len, after)) == max(map(len, after)) > 1:
            return False
    names = {record[0] for record in records if not (parse_number_loosely(record[0]) or 0) % 1}
    return len(names) == len(records) and grid.extents[rows].max() == width


def _check_widths(
    grid: Grid, body: IntArray, data_rows: IntArray, width: int, delimiter: str
) -> list[str]:
    """Refuse rows whose cells may be in the wrong column, and return a note on short rows."""
    for row in body[grid.extents[body] > width][:1]:
        raise TableError(
            f"Row {row + 1} has {grid.widths[row]} cells where the table has "
            f'{format_count(width, "column")}. Quote any cell that holds the delimiter, as in "1,5"'
            ", or pass --delimiter or --header."
        )
    short_rows = data_rows[grid.widths[data_rows] < width]
    if not len(short_rows):
        return []
    if delimiter == " ":
        raise TableError(
            f"Row {short_rows[0] + 1} has {format_count(grid.widths[short_rows[0]], 'cell')} where "
            f"the table has {width} columns, and spaces cannot show which is empty. Write NA in "
            "empty cells and quote names that have spaces, or pass --delimiter."
        )
    return [
        f"{format_count(len(short_rows), 'row')} (first: row {short_rows[0] + 1}) had fewer cells "
        "than there are columns; the last columns were read as empty."
    ]
