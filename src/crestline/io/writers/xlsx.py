"""Writer for Excel workbooks.

The sheets' XML is assembled a column at a time with Arrow's string kernels, because the
libraries that write .xlsx spend microseconds in Python on every cell.
"""

import re
import zipfile
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crestline.atomic import write_atomically
from crestline.io.cells import TEXT, format_as_text, is_number_type, split_union
from crestline.io.messages import quote_text
from crestline.io.table import TableError
from crestline.io.writers.text import concatenate_cells, concatenate_rows, iterate_batches

MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
_MAX_DIGITS = 15
_UNIX_EPOCH_SERIAL = 25_569
_SERIAL_RANGE = (61, 2_958_466)  # Excel's calendar is right from 1900-03-01 to 9999-12-31.
_UNITS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}

_DATE = "yyyy-mm-dd"
_TIMESTAMP = "yyyy-mm-dd hh:mm:ss"
_TIME = "hh:mm:ss"
_DURATION = "[h]:mm:ss"
# The index of each format is its style. Style 0 is the default, and the last is the header's.
_FORMATS = ["General", _DATE, _TIMESTAMP, _TIME, _DURATION]
_FORMATS += [f"0.{'0' * scale}" for scale in range(1, _MAX_DIGITS + 1)]

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_RELATIONSHIPS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
# XML cannot hold these characters, so they are written like _x001B_, as is a literal "_x001B_".
_UNSAFE_CHARACTERS = "[\\x00-\\x08\\x0b-\\x1f\ufffe\uffff]"


def write_xlsx(path: Path, sheets: Mapping[str, pa.Table]) -> None:
    """Write one sheet for each table. No cell becomes a formula or a link."""
    with (
        write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, xml in _build_package_parts(list(sheets)).items():
            archive.writestr(name, _DECLARATION + xml)
        for number, table in enumerate(sheets.values(), 1):
            is_large = 100 * len(table) * table.num_columns + 5 * table.nbytes > 1 << 31
            with archive.open(
                f"xl/worksheets/sheet{number}.xml", "w", force_zip64=is_large
            ) as file:
                for xml in _build_sheet(table):
                    file.write(xml.encode())


def _build_sheet(table: pa.Table) -> Iterator[str]:
    table = table.select(range(min(table.num_columns, MAX_SHEET_COLUMNS)))
    arrays = [column.combine_chunks() for column in table.columns]
    names = table.column_names
    letters = list(map(_format_column_letters, range(len(names))))
    yield (
        f'{_DECLARATION}<worksheet xmlns="{_MAIN}">'
        f'<dimension ref="A1:{letters[-1]}{len(table) + 1}"/>'
        '<sheetViews><sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" '
        'activePane="bottomLeft" state="frozen"/></sheetView></sheetViews><cols>'
    )
    for number, (name, values) in enumerate(zip(names, arrays, strict=True), 1):
        # A date in too narrow a column is shown as ####.
        cells = [name, *format_as_text(values[:50]).drop_null().to_pylist()]
        width = min(max(8, *map(len, cells)), 40) + 2
        yield f'<col min="{number}" max="{number}" width="{width}" customWidth="1"/>'
    yield '</cols><sheetData><row r="1">'
    headers = _build_text_cells(pa.array(names, TEXT)).fill_null("/>").to_pylist()
    for letter, header in zip(letters, headers, strict=True):
        yield f'<c r="{letter}1" s="{len(_FORMATS)}"{header}'
    yield "</row>"
    for start, batch in iterate_batches(arrays):
        row_numbers = pa.array(np.arange(len(batch[0])) + start + 2).cast(TEXT)
        cells = []
        for letter, name, values in zip(letters, names, batch, strict=True):
            _check_cell_lengths(values, name, start + 2)
            contents = pc.coalesce(*map(_build_cells, split_union(values)))
            cells.append(concatenate_cells(f'<c r="{letter}', row_numbers, '"', contents))
        parts = ('<row r="', row_numbers, '">', *cells, "</row>")
        yield concatenate_rows(concatenate_cells(*parts, nulls="replace"))
    yield "</sheetData></worksheet>"


def _check_cell_lengths(values: pa.Array, name: str, first_row_number: int) -> None:
    if not is_number_type(values.type):
        is_too_long = pc.greater(pc.utf8_length(format_as_text(values)), MAX_CELL_CHARACTERS)
        if (index := pc.index(is_too_long, True).as_py()) >= 0:
            raise TableError(
                f"Row {first_row_number + index} of {quote_text(name)} has more than a sheet's "
                f"{MAX_CELL_CHARACTERS:,} characters. Write .csv."
            )


def _build_cells(values: pa.Array) -> pa.Array:
    """Return each cell's XML from the end of its reference on; null for an empty cell."""
    if pa.types.is_boolean(values.type):
        return concatenate_cells(' t="b"><v>', values.cast(pa.int8()).cast(TEXT), "</v></c>")
    text = format_as_text(values)
    number_format = "General"
    if pa.types.is_floating(values.type):
        numbers = pc.if_else(pc.is_finite(values), text, None)
        text = pc.if_else(pc.is_nan(values), None, text)
    elif is_number_type(values.type):
        digits = pc.utf8_ltrim(pc.replace_substring(text, ".", ""), "-0")
        numbers = pc.if_else(pc.less_equal(pc.binary_length(digits), _MAX_DIGITS), text, None)
        if 0 < (scale := getattr(values.type, "scale", 0)) <= _MAX_DIGITS:
            number_format = f"0.{'0' * scale}"
    elif pa.types.is_temporal(values.type) and not pa.types.is_interval(values.type):
        numbers, number_format = _convert_to_serials(values)
    else:
        return _build_text_cells(text)
    style = _FORMATS.index(number_format)
    cells = concatenate_cells(f' s="{style}"><v>' if style else "><v>", numbers, "</v></c>")
    # A value that a sheet cannot store exactly is written as text.
    is_complete = cells.null_count == text.null_count
    return cells if is_complete else pc.coalesce(cells, _build_text_cells(text))


def _convert_to_serials(values: pa.Array) -> tuple[pa.Array, str]:
    """Return times as Excel's day counts, in text, and the number format that displays them."""
    number_format = _TIME if pa.types.is_time(values.type) else _DURATION
    if pa.types.is_date(values.type):
        number_format = _DATE
        values = values.cast(pa.timestamp("ms"))
    elif pa.types.is_timestamp(values.type):
        number_format = _TIMESTAMP
        values = pc.local_timestamp(values)  # A sheet has no time zones.
    counts = values.cast(pa.int32() if values.type.bit_width == 32 else pa.int64())
    days = pc.divide(counts.cast(pa.float64(), safe=False), float(_UNITS_PER_DAY[values.type.unit]))
    if number_format in (_DATE, _TIMESTAMP):
        days = pc.add(days, _UNIX_EPOCH_SERIAL)
        is_valid = pc.and_(
            pc.greater_equal(days, _SERIAL_RANGE[0]), pc.less(days, _SERIAL_RANGE[1])
        )
        days = pc.if_else(is_valid, days, None)
    return days.cast(TEXT), number_format


def _build_text_cells(text: pa.Array) -> pa.Array:
    text = pc.if_else(pc.equal(text, ""), None, text)
    if pc.any(pc.match_substring_regex(text, f"{_UNSAFE_CHARACTERS}|_x[0-9A-Fa-f]{{4}}_")).as_py():
        pattern = re.compile(f"{_UNSAFE_CHARACTERS}|_(?=x[0-9A-Fa-f]{{4}}_)")
        cells = [c and pattern.sub(lambda m: f"_x{ord(m[0]):04X}_", c) for c in text.to_pylist()]
        text = pa.array(cells, TEXT)
    for character in "&<>":
        text = pc.replace_substring(text, character, escape(character))
    return concatenate_cells(' t="inlineStr"><is><t xml:space="preserve">', text, "</t></is></c>")


def _format_column_letters(index: int) -> str:
    prefix = _format_column_letters(index // 26 - 1) if index >= 26 else ""
    return prefix + chr(ord("A") + index % 26)


def _build_package_parts(titles: list[str]) -> dict[str, str]:
    """Return the XML of every part but the sheets, by member name."""
    parts = {f"worksheets/sheet{number}.xml": "worksheet" for number in range(1, len(titles) + 1)}
    parts["styles.xml"] = "styles"
    media_type = "application/vnd.openxmlformats"
    overrides = "".join(
        f'<Override PartName="/xl/{name}" '
        f'ContentType="{media_type}-officedocument.spreadsheetml.{kind}+xml"/>'
        for name, kind in (parts | {"workbook.xml": "sheet.main"}).items()
    )
    sheets = "".join(
        f'<sheet name="{escape(title)}" sheetId="{number}" r:id="rId{number}"/>'
        for number, title in enumerate(titles, 1)
    )
    return {
        "[Content_Types].xml": (
            f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
            f'<Default Extension="rels" ContentType="{media_type}-package.relationships+xml"/>'
            f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>'
        ),
        "_rels/.rels": _build_relationships({"xl/workbook.xml": "officeDocument"}),
        "xl/_rels/workbook.xml.rels": _build_relationships(parts),
        "xl/workbook.xml": (
            f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATIONSHIPS}">'
            f"<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets></workbook>"
        ),
        "xl/styles.xml": _build_styles(),
    }


def _build_relationships(targets: dict[str, str]) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for number, (target, kind) in enumerate(targets.items(), 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'


def _build_styles() -> str:
    codes = dict(enumerate(_FORMATS[1:], 164))  # Lower format IDs are built in.
    formats = "".join(f'<numFmt numFmtId="{k}" formatCode="{code}"/>' for k, code in codes.items())
    style = '<xf numFmtId="{}" fontId="{}" fillId="0" borderId="0" xfId="0" {}/>'.format
    styles = "".join(style(key, 0, 'applyNumberFormat="1"') for key in [0, *codes])
    font = '<sz val="11"/><name val="Calibri"/>'
    return (
        f'<styleSheet xmlns="{_MAIN}"><numFmts count="{len(codes)}">{formats}</numFmts>'
        f'<fonts count="2"><font>{font}</font><font><b/>{font}</font></fonts>'
        '<fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'
        f'</cellStyleXfs><cellXfs count="{len(_FORMATS) + 1}">{styles}'
        f"{style(0, 1, 'applyFont="1"')}</cellXfs>"
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
        "</styleSheet>"
    )
