"""Reader for Excel and OpenDocument workbooks."""

import zipfile
from contextlib import suppress
from typing import BinaryIO

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError
from python_calamine import SheetTypeEnum as SheetType
from python_calamine import SheetVisibleEnum as Visibility

from crestline.io import limits
from crestline.io.cells import TEXT, build_array, parse_number_loosely
from crestline.io.messages import format_list, quote_text
from crestline.io.readers.layout import Grid, find_layout
from crestline.io.readers.xlsx import XlsxArchive
from crestline.io.table import ReadOptions, SourceTable, TableError, normalize_name

_BYTES_PER_CELL = 120


def read_workbook(file: BinaryIO, size: int, options: ReadOptions) -> SourceTable:
    try:
        archive = XlsxArchive(file, size)
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as book:
            sheet, notes = _select_sheet(book, archive, options.sheet)
    except (CalamineError, zipfile.BadZipFile, SyntaxError) as error:
        raise TableError(
            f"The file cannot be opened as a workbook ({error}). Save the table alone in a new "
            "workbook with no password, or as CSV; unpack a zip archive first."
        ) from None
    if sheet.end is None:
        raise TableError(f"The sheet {quote_text(sheet.name)} is empty.")
    limits.check_sparsity(sheet.end[0] + 1, sheet.end[1] + 1, archive.unpacked_size)
    limits.check_memory(_BYTES_PER_CELL * (sheet.end[0] + 1) * (sheet.end[1] + 1))
    # The empty area is kept, so that column 3 is the sheet's column C.
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    for row, column, digit_count in archive.find_zero_padded_cells(sheet.name):
        if isinstance(value := rows[row][column], int | float) and value % 1 == 0:
            rows[row][column] = f"{int(value):0{digit_count}}"
    grid = Grid(pa.array([list(map(_format_cell, row)) for row in rows], pa.list_(TEXT)))
    layout = find_layout(grid, options.header)
    layout.notes[:0] = notes + archive.describe_hidden_cells(sheet.name)
    columns = list(zip(*(rows[row] for row in layout.rows), strict=True))[: len(layout.headers)]
    return layout.build_table(list(map(_convert_column, columns)), "workbook")


def _select_sheet(
    book: CalamineWorkbook, archive: XlsxArchive, name: str | None
) -> tuple[CalamineSheet, list[str]]:
    """Return the named sheet, or else the first visible one that holds a table of numbers."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetType.WorkSheet]
    titles = [sheet.name for sheet in sheets]
    if name is None:
        candidates = [sheet.name for sheet in sheets if sheet.visible == Visibility.Visible]
    else:
        candidates = [title for title in titles if normalize_name(title) == normalize_name(name)]
        candidates = candidates or [t for number, t in enumerate(titles, 1) if str(number) == name]
    if not candidates:
        choices = format_list(titles)
        raise TableError(f"There is no sheet {quote_text(name or '')}. There are: {choices}.")
    scored = []
    for title in candidates:
        archive.check_extent(title)
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        rows = [map(parse_number_loosely, map(str, row[:100])) for row in sheet.to_python(nrows=50)]
        number_row_count = sum(any(value is not None for value in row) for row in rows)
        scored.append(((number_row_count, sheet.height), sheet))
        if number_row_count >= 10:  # A cover sheet has a few numbers too: a version, a year.
            break
    sheet = max(scored, key=lambda pair: pair[0])[1]
    others = format_list((quote_text(title) for title in titles if title != sheet.name), 6)
    note = f"Read the sheet {quote_text(sheet.name)}; --sheet can choose {others}."
    return sheet, [note] if others and name is None else []


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else "" if cell is None else str(cell)


def _convert_column(cells: tuple[object, ...]) -> pa.Array:
    values = build_array([cell.value if isinstance(cell, CellError) else cell for cell in cells])
    with suppress(pa.ArrowInvalid):  # A sheet stores integers as floats.
        return values.cast(pa.int64()) if pa.types.is_floating(values.type) else values
    return values
