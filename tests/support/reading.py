"""Reading and rewriting small tables without the command."""

from pathlib import Path

import numpy as np
import xlsxwriter
from python_calamine import CalamineWorkbook
from support.command import write_file

from crestline.io.readers import read_table
from crestline.io.table import ReadOptions
from crestline.io.writers import write_table
from crestline.preprocessing.features import select_features


def read_features(content, columns=(), ignore=(), **options):
    """Return the source table and features of a path, or of a file with this content."""
    path = content if isinstance(content, Path) else write_file(content)
    source = read_table(path, ReadOptions(**options))
    reserved = dict.fromkeys(source.find_columns(ignore), "ignored")
    selected = source.find_columns(columns)
    return source, select_features(source, ReadOptions(**options), selected, reserved=reserved)


def read_matrix(content, **options):
    return read_features(content, **options)[1].get_matrix()


def rewrite_file(content, name, **options):
    """Read a file, write it to `name` with a column of clusters, and return that path."""
    source, features = read_features(content, **options)
    added = {"cluster": features.expand_to_rows(np.arange(len(features.rows)) % 3)}
    write_table(source, Path(name), added, decimal=features.decimal, parsed=features.parsed)
    return Path(name)


def write_workbook(sheets, origin=(0, 0), hidden=()):
    options = {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook("book.xlsx", options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(origin[0] + index, origin[1], row)
            sheet.hide() if name in hidden else sheet.activate()
    return Path("book.xlsx")


def read_sheet(path, index=0):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(index, load_merged_cells=False)
    return sheet.to_python(empty_as_none=True)
