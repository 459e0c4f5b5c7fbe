"""Workbooks, Parquet, arrays and AnnData in; every format out, with its cells unchanged."""

import datetime
import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from support.command import CLEAN, GROUPS, POINTS, format_lines, read_csv_rows, write_file
from support.reading import read_features, read_matrix, read_sheet, rewrite_file, write_workbook

from crestline.io import limits
from crestline.io.table import TableError
from crestline.io.writers.delimited import escape_formulas

pl = pytest.importorskip("polars")
ODD_NAME = """it's "odd"; DROP TABLE source --"""


DAY = datetime.date(2024, 3, 1)
SHEET = [["id", "=name", "day", "ok", "x", "y"]] + [
    [f"{i:04}", "=1+1", DAY, True, x, y] for i, (x, y) in enumerate(POINTS.tolist())
]


def test_the_first_visible_sheet_of_numbers_is_read():
    other = [["a", "b"], *(2 * POINTS).tolist()]
    sheets = {"Cover": [["Survey"], ["Year", 2024]], "Old": other, "Data": SHEET, "More": other}
    path = write_workbook(sheets, hidden=["Old"])
    table, features = read_features(path)
    assert_array_equal(features.get_matrix(), POINTS)
    assert '"Data"' in table.notes[0] and '"More"' in table.notes[0]
    for name in ("more", "4", "Old"):
        assert_array_equal(read_matrix(path, sheet=name), 2 * POINTS)
    with pytest.raises(TableError, match="Cover, Old, Data, More"):
        read_features(path, sheet="Date")


def test_sheet_rows_are_numbered_as_on_screen():
    rows = [list(row) for row in SHEET]
    rows[5][4] = "oops"
    with pytest.raises(TableError, match='"oops" in row 9'):
        read_features(write_workbook({"Data": rows}, origin=(3, 2)))
    assert (
        read_features(write_workbook({"Data": SHEET}, origin=(3, 2)))[0].find_column("7").name
        == "x"
    )


def test_stored_numbers_are_not_reread_as_thousands():
    rows = [["x", "y"], *([x, str(y).replace(".", ",")] for x, y in POINTS.tolist())]
    assert_array_equal(read_matrix(write_workbook({"Data": rows})), POINTS)


def test_a_number_that_excel_made_a_date_is_reported():
    rows = [list(row) for row in SHEET]
    rows[5][4] = DAY
    with pytest.raises(TableError, match='"2024-03-01" in row 6'):
        read_features(write_workbook({"Data": rows}))


def test_a_workbook_keeps_its_cell_types():
    written = read_sheet(rewrite_file(write_workbook({"Data": SHEET}), "out.xlsx"))
    assert written == [[*row, new] for row, new in zip(SHEET, ["cluster", *GROUPS], strict=True)]


def test_text_from_a_workbook_is_no_formula_in_a_csv():
    header, first = read_csv_rows(rewrite_file(write_workbook({"Data": SHEET}), "out.csv"))[:2]
    assert header[1] == "'=name"
    assert first == ["0000", "'=1+1", "2024-03-01", "TRUE", *map(str, POINTS[0]), "0"]


def test_text_becomes_a_number_in_a_sheet_only_where_nothing_is_lost():
    cells = ["007", "12345678901234567890", "1E5", "=1+1", "http://a.example", "{=A1}", "-1,5"]
    text = "a;b;c;d;e;f;g;x;y\n" + format_lines(
        ";".join([*cells, "{x};{y}"]).replace("{=A1}", "{{=A1}}")
    )
    first = read_sheet(rewrite_file(text.replace(".", ",").replace("a,ex", "a.ex"), "out.xlsx"))[1]
    assert first == [*cells[:-1], -1.5, *POINTS[0], 0]


@pytest.mark.parametrize(
    ("content", "name", "start"),
    [
        (CLEAN.encode(), "out.csv", b"sample,x,y,cluster\ns001,"),
        (CLEAN.encode("utf-8-sig"), "out.csv", b"\xef\xbb\xbfsample,x,y,cluster\n"),
        (CLEAN.encode(), "out.TSV", b"sample\tx\ty\tcluster\n"),
        (CLEAN.replace(",", "\t").encode(), "out.csv", b"sample,x,y,cluster\n"),
        (format_lines("{x:9.3f}{y:9.3f}").encode(), "out.txt", b"column 1\tcolumn 2\tcluster\n"),
        (
            ("Größe;Höhe\n" + format_lines("{x};{y}"))
            .replace(".", ",")
            .replace("\n", "\r\n")
            .encode("cp1252"),
            "out.csv",
            "Größe;Höhe;cluster\r\n2,001;".encode("cp1252"),
        ),
        (CLEAN.replace(",", "\t").encode("utf-16"), "out.txt", "sample\tx".encode("utf-16")),
        (CLEAN.replace(",", "\t").encode("utf-16"), "out.csv", "sample,x".encode("utf-8-sig")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_is_written_in_the_dialect_it_came_in(content, name, start):
    assert rewrite_file(content, name).read_bytes().startswith(start)


@pytest.mark.parametrize("note", ['"a, ""b""\nc"', '"a\rb"', " padded ", "=1+1", "a\0", "C:\\dir"])
def test_cells_come_back_as_typed(note):
    source = write_file("id,note,x,y,x\n" + format_lines("{i:05}," + note + ",{x:+.4f},{y:e},NA"))
    assert [row[:-1] for row in read_csv_rows(rewrite_file(source, "out.csv"))] == read_csv_rows(
        source
    )


@pytest.mark.parametrize(
    ("header", "encoding"),
    [("横坐标,纵坐标", "gbk"), ("año,niño", "cp1252"), ("длина,вес", "cp1251")],
)
def test_bytes_survive_even_if_too_few_to_tell_their_encoding(header, encoding):
    source = (header + "\n" + format_lines("{x},{y}")).encode(encoding)
    assert (
        rewrite_file(source, "out.csv")
        .read_bytes()
        .startswith(f"{header},cluster".encode(encoding))
    )


def test_gz_suffix_compresses_text():
    plain = rewrite_file(CLEAN, "out.csv").read_bytes()
    assert gzip.decompress(rewrite_file(CLEAN, "out.csv.gz").read_bytes()) == plain


def test_parquet_keeps_its_types():
    frame = pl.DataFrame(
        {
            ODD_NAME: ["a", None, ""] * 30,
            "id": pl.Series([2**63 + 1, None, 5] * 30, dtype=pl.UInt64),
            "day": [DAY] * 90,
            "tags": [["a", "b"], [], None] * 30,
            "x": pl.Series(POINTS[:, 0]).cast(pl.Decimal(9, 3)),
            "y": [None, *POINTS[1:, 1]],
        }
    )
    Path("day=1").mkdir()
    frame.write_parquet(path := Path("day=1/it's [1].parquet"))
    assert_array_equal(read_matrix(path), POINTS[1:])
    written = pl.read_parquet(rewrite_file(path, "it's.parquet"))
    assert written.drop("cluster").equals(frame) and written.drop("cluster").schema == frame.schema
    assert written["cluster"].to_list() == [None, *GROUPS[:89]]
    assert read_csv_rows(rewrite_file(path, "out.csv"))[1][:3] == [
        "a",
        str(2**63 + 1),
        "2024-03-01",
    ]


def test_text_gets_types_in_parquet():
    text = (
        "id;n;N;;x\n"
        + format_lines('{i:03};1{g};"a\n""b";c;{x}').replace(".", ",")
        + "091;7;;;NA\n"
    )
    written = pl.read_parquet(rewrite_file(text, "out.parquet"))
    assert written.columns == ["id", "n", "N", "column 4", "x", "cluster"]
    assert written.row(1) == ("002", 11, 'a\n"b', "c", POINTS[1, 0], 1)
    assert written.row(90) == ("091", 7, None, None, None, 0)


def test_a_column_of_vectors_is_the_embedding():
    vectors = [None, *POINTS[1:].tolist()]
    frame = pl.DataFrame(
        {"words": GROUPS + 0.5, "v": pl.Series(vectors, dtype=pl.List(pl.Float32))}
    )
    frame.write_parquet("in.parquet")
    features = read_features(Path("in.parquet"))[1]
    assert features.get_matrix().dtype == np.float32
    assert_array_equal(features.get_matrix(), POINTS[1:].astype(np.float32))


def test_json_text_is_not_reformatted():
    text = format_lines(
        '{{"d": "01-02-2024", "t": "2024-02-01T10:00:00Z", "x": {x}, "v": [{x}, {y}]}}'
    )
    first = read_csv_rows(rewrite_file(text, "out.csv"))[1]
    assert first == ["01-02-2024", "2024-02-01T10:00:00Z", "2.001", "[2.001, 3.239]", "0"]
    assert pl.read_parquet(rewrite_file(text, "out.parquet"))["v"].to_list() == POINTS.tolist()


def test_a_late_json_fraction_and_key_are_read():
    table, features = read_features(
        '{"x": 1}\n{"x": 2}\n' * 15_000 + '{"x": 1.6, "note": "late"}\n'
    )
    assert (
        features.get_matrix()[-1, 0] == 1.6 and table.find_column("note").get_cell(30_000) == "late"
    )


@pytest.mark.parametrize("kind", ["f8", "f4", ">f8", "f2", "u1"])
def test_npy_values_survive(kind):
    array = np.asfortranarray(np.abs(POINTS * 10).astype(kind))
    np.save("in.npy", array)
    assert_array_equal(read_matrix(Path("in.npy")), array)
    written = read_csv_rows(rewrite_file(Path("in.npy"), "out.csv"))[1:]
    assert_array_equal(np.array(written, float)[:, :2].astype(kind), array)


@pytest.mark.parametrize("array", [np.zeros((2, 2, 2)), np.zeros((0, 2)), np.array([{}, {}])])
def test_unusable_npy_is_refused(array):
    np.save("in.npy", array)
    with pytest.raises(TableError, match="array"):
        read_features(Path("in.npy"))


def test_a_failed_write_leaves_the_old_file():
    write_file("old", "out.xlsx")
    with pytest.raises(TableError, match=r"Row 2 .* 32,767 characters"):
        rewrite_file(CLEAN.replace("s001", "a" * 40_000), "out.xlsx")
    assert Path("out.xlsx").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"out.xlsx", "table.csv"}


def test_zero_padded_numbers_and_hidden_cells_of_a_sheet_are_recognized():
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        padded = book.add_format({"num_format": "00000"})
        sheet.write_row(0, 0, ["branch", "x", "y"])
        for index, point in enumerate(POINTS, 1):
            sheet.write(index, 0, 417 + index % 7, padded)
            sheet.write_row(index, 1, point)
        sheet.write_blank(900_000, 9_000, None, padded)  # Formatting alone is not a distant cell.
        sheet.set_row(4, options={"hidden": True})
        sheet.set_column(1, 2, options={"hidden": True})
    source, features = read_features(Path("book.xlsx"))
    assert_array_equal(features.get_matrix(), POINTS)
    assert source.notes == [
        "Hidden rows of the sheet were read too: 5.",
        "Hidden columns of the sheet were read too: 2-3.",
    ]
    assert read_sheet(rewrite_file(Path("book.xlsx"), "out.xlsx"))[1][0] == "00418"


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
def test_h5ad_keeps_its_compression_and_types_and_loses_stale_colors(compression):
    anndata = pytest.importorskip("anndata")
    h5py = pytest.importorskip("h5py")
    colors = {"cluster_colors": ["red"], "donor_colors": ["blue"]}
    adata = anndata.AnnData(POINTS, {"donor": ["a", "b"] * 45, "cluster": [9] * 90}, uns=colors)
    adata.write_h5ad("in.h5ad", compression=compression, convert_strings_to_categoricals=False)
    assert_array_equal(read_matrix(Path("in.h5ad")), POINTS)
    written = anndata.read_h5ad(rewrite_file(Path("in.h5ad"), "out.h5ad"))
    assert list(written.uns) == ["donor_colors"]
    assert list(written.obs) == ["donor", "previous_cluster", "cluster"]
    assert written.obs["donor"].dtype != "category"
    assert written.obs["cluster"].tolist() == ["0", "1", "2"] * 30
    with h5py.File("out.h5ad") as file:
        assert file["X"].compression == compression


@pytest.mark.parametrize("cell", ["=1+1", " =A1", "@SUM(A1)", "+cmd|x", "-5+3", "\tx"])
def test_formula_is_escaped(cell):
    assert escape_formulas(pa.array([cell, None])).to_pylist() == [f"'{cell}", None]


@pytest.mark.parametrize("cell", ["-5", "-1,5e-3", "+44 20 7946", "-", "-7%", "a=b", ""])
def test_signed_number_or_plain_text_is_not_escaped(cell):
    assert escape_formulas(pa.array([cell])).to_pylist() == [cell]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_column_limit_is_exact(suffix, monkeypatch):
    table = pa.table({f"v{index}": POINTS[:, 0] for index in range(20)})
    pq.write_table(table, "in.parquet")
    write_file("\n".join(map(json.dumps, table.to_pylist())), "in.jsonl")
    monkeypatch.setattr(limits, "MAX_COLUMNS", 20)
    assert read_matrix(Path(f"in.{suffix}")).shape == (90, 20)
    monkeypatch.setattr(limits, "MAX_COLUMNS", 19)
    with pytest.raises(TableError, match="too many columns: the limit is 19"):
        read_features(Path(f"in.{suffix}"))


def test_json_keys_that_differ_in_case_are_separate_columns():
    assert read_features('{"y": 1.5, "Y": 2}\n{"y": 3, "Y": 4.5}')[0].data.to_pydict() == {
        "y": [1.5, 3],
        "Y": [2, 4.5],
    }


def test_distant_cell_is_refused_before_the_sheet_is_allocated():
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1)
        sheet.write(1_000_000, 16_000, 2)
    with pytest.raises(TableError, match="1,000,001 rows and 16,001 columns"):
        read_features(Path("book.xlsx"))
