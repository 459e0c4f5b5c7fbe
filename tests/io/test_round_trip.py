"""Each input cell survives every pair of input and output formats that can hold it."""

import csv
import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.command import POINTS, format_lines, read_csv_rows, write_file
from support.reading import read_features, read_sheet, rewrite_file, write_workbook

from crestline.io.writers import write_table

ROW_COUNT = 6
TEXTS = st.text("a1 .é漢😀,;|\t\"'\n<&_=-\\#", min_size=1, max_size=8) | st.sampled_from(
    [
        "007",
        "1.10",
        "1E5",
        "NA",
        "true",
        "2024-03-01",
        "_x000D_",
        "# 5 Main St",
        "12345678901234567",
    ]
)
FLOATS = st.floats(-1e12, 1e12).filter(lambda value: value == 0 or abs(value) > 1e-9)
SHEET_FLOATS = FLOATS.map(lambda value: float(f"{value:.15g}"))
INTEGERS = st.integers(-(2**63), 2**63 - 1)
DATES = st.dates(datetime.date(1950, 1, 1), datetime.date(2100, 1, 1))
TIMESTAMPS = st.builds(datetime.datetime.combine, DATES, st.just(datetime.time(13, 14, 15)))
CELLS = {
    "csv": [TEXTS, FLOATS.map(repr), INTEGERS.map(str), st.sampled_from(["1.1", "1.10", "2.50"])],
    "xlsx": [TEXTS, SHEET_FLOATS, st.booleans(), DATES, TIMESTAMPS, TEXTS | SHEET_FLOATS],
    "jsonl": [TEXTS, FLOATS, st.booleans(), st.integers(0, 10**30), TEXTS | INTEGERS],
    "parquet": [TEXTS, FLOATS, st.booleans(), INTEGERS, DATES, TIMESTAMPS],
}


def write_input(rows, suffix):
    path = Path(f"in.{suffix}")
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    if suffix == "csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    elif suffix == "jsonl":
        path.write_text("\n".join(map(json.dumps, records)))
    elif suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    else:
        return write_workbook({"Data": rows})
    return path


def read_output(path):
    if path.suffix == ".parquet":
        return [list(row.values()) for row in pq.read_table(path).to_pylist()]
    return (read_sheet(path) if path.suffix == ".xlsx" else read_csv_rows(path))[1:]


def assert_cell_survived(actual, expected, is_text_input, is_text_output):
    if expected is None:
        assert actual == ("" if is_text_output else None)
    elif isinstance(expected, str) and isinstance(actual, str):
        is_escaped = is_text_output and not is_text_input and expected.lstrip(" \n")[:1] in "=-\t"
        assert actual == expected or (is_escaped and actual == f"'{expected}")
    elif isinstance(expected, str):
        assert is_text_input and Decimal(str(actual)) == Decimal(expected)
    elif not isinstance(actual, str):
        assert actual == expected and isinstance(actual, bool) == isinstance(expected, bool)
    elif isinstance(expected, float):
        assert float(actual) == expected
    else:
        assert actual.lower() == str(expected).lower()


@pytest.mark.parametrize("input_suffix", CELLS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(data=st.data())
def test_every_cell_survives_every_output_format(input_suffix, data):
    columns = [
        data.draw(st.lists(cells | st.none(), min_size=ROW_COUNT, max_size=ROW_COUNT))
        for cells in CELLS[input_suffix]
    ]
    rows = list(zip(*POINTS[:ROW_COUNT].T.tolist(), *columns, strict=True))
    path = write_input([["x", "y", *"abcdef"[: len(columns)]], *rows], input_suffix)
    source, features = read_features(path, columns=["x,y"])
    for output in map(Path, ["out.csv", "out.xlsx", "out.parquet"]):
        write_table(source, output, parsed=features.parsed)
        actual_rows = read_output(output)
        for actual_row, expected_row in zip(actual_rows, rows, strict=True):
            for actual, expected in zip(actual_row, expected_row, strict=True):
                is_text = (input_suffix == "csv", output.suffix == ".csv")
                assert_cell_survived(actual, expected, *is_text)
        for index, column in enumerate(columns, 2):
            distinct_count = len({repr(row[index]) for row in actual_rows})
            assert distinct_count >= len({str(cell) for cell in column} - {"-0.0"})


@pytest.mark.parametrize(
    ("cells", "expected_type", "expected"),
    [
        (["1.1", "1.10", "1.2"], pa.large_string(), ["1.1", "1.10", "1.2"]),
        (["007", "8", "9"], pa.large_string(), ["007", "8", "9"]),
        (["1", "NA", "3"], pa.large_string(), ["1", "NA", "3"]),
        (["-4", "", "12"], pa.int64(), [-4, None, 12]),
        (["22.0", "7.25", "1.5"], pa.float64(), [22, 7.25, 1.5]),
        (["1.10", "2.25", "3.00"], pa.decimal128(38, 2), [Decimal("1.10"), Decimal("2.25"), 3]),
    ],
)
def test_unused_text_column_becomes_numbers_only_without_loss(cells, expected_type, expected):
    text = "code,x,y\n" + "".join(f"{cell},{i}.5,{i}.25\n" for i, cell in enumerate(cells))
    column = pq.read_table(rewrite_file(text, "out.parquet", ignore=["code"]))["code"]
    assert (column.type, column.to_pylist()) == (expected_type, expected)


@pytest.mark.parametrize(
    ("options", "expected"), [({"decimal": ","}, 346342), ({"ignore": ["sales"]}, "346.342")]
)
def test_thousands_point_is_never_written_as_a_decimal(options, expected):
    text = "sales;days\n346.342;7\n12.500;9\n"
    assert read_sheet(rewrite_file(text, "out.xlsx", **options))[1][0] == expected
    assert read_output(rewrite_file(text, "out.parquet", **options))[0][0] == expected


def test_used_column_is_written_as_it_was_read():
    text = 'price,size\n(USD),(kg)\n"$1,200.50",3\n($4.25),n/a\n$5.10,4\n'
    expected = [["(USD)", "(kg)"], [1200.5, 3], [-4.25, "n/a"]]
    assert [row[:2] for row in read_sheet(rewrite_file(text, "out.xlsx"))[1:4]] == expected
    assert read_output(rewrite_file(text, "out.parquet"))[1:3] == [[1200.5, 3, 0], [-4.25, None, 1]]


def test_parquet_keeps_its_schema_metadata_and_pandas_index():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(POINTS, columns=["x", "y"], index=pd.Index(np.arange(90) * 7, name="key"))
    frame["Name"] = "a"
    frame["name"] = pd.Categorical(["low", "high"] * 45, ["low", "high"], ordered=True)
    frame["seen"] = pd.Timestamp("2025-03-01 01:00:00.000000001", tz="Europe/Paris")
    frame["wait"] = pd.to_timedelta(np.arange(90), "s")
    frame["total"] = Decimal("1" * 45 + ".25")
    frame["cluster"] = pd.array([True, None] * 45, "boolean")
    table = pa.table(frame)
    table = table.replace_schema_metadata(table.schema.metadata | {b"owner": b"finance"})
    with Path(r"b\c[1].parquet").open("wb") as file:
        pq.write_table(table, file)
    output = rewrite_file(Path(r"b\c[1].parquet"), "out.parquet", columns=["x,y"])
    actual = pd.read_parquet(output)
    assert actual.pop("cluster").tolist() == [0, 1, 2] * 30
    pd.testing.assert_frame_equal(actual, frame.rename(columns={"cluster": "previous_cluster"}))
    assert pq.read_schema(output).metadata[b"owner"] == b"finance"
    assert read_csv_rows(rewrite_file(output, "out.csv", columns=["x,y"]))[2][4:7] == [
        "2025-03-01 01:00:00.000000001+0100",
        "0:00:01",
        "1" * 45 + ".25",
    ]


def test_json_integers_keep_their_digits_in_lists_and_past_64_bits():
    line = '{{"card": 890141032111185107{i:02}, "tags": [1152921504606846977, {i}], '
    line += '"x": {x}, "y": {y}}}'
    path = write_file(format_lines(line), "in.jsonl")
    assert read_features(path)[1].names == ["x", "y"]
    expected = ["89014103211118510701", "[1152921504606846977, 1]"]
    assert read_output(rewrite_file(path, "out.csv"))[0][:2] == expected
    assert read_output(rewrite_file(path, "out.xlsx"))[0][:2] == expected
    assert read_output(rewrite_file(path, "out.parquet"))[0][:2] == list(map(json.loads, expected))


def test_another_library_reads_the_types_and_sheets_of_our_workbook():
    cells = {
        "day": datetime.date(2024, 3, 1),
        "old": datetime.date(1850, 1, 2),
        "seen": datetime.datetime(2024, 3, 1, 10, 30, tzinfo=datetime.UTC),
        "at": datetime.time(10, 30),
        "wait": datetime.timedelta(hours=30),
        "ok": False,
        "price": Decimal("1.10"),
        "nan": float("nan"),
        "formula": "=1+1",
    }
    pq.write_table(pa.Table.from_pylist([cells | {"x": 1.5}]), "in.parquet")
    source = read_features(Path("in.parquet"), columns=["x"])[0]
    added = {"outlier_score": pa.array([0.5]), "cluster": pa.array([2])}
    write_table(source, Path("out.xlsx"), added, sheets={"profiles": pa.table({"size": [1]})})
    book = openpyxl.load_workbook("out.xlsx")
    assert list(book["profiles"].values) == [("size",), (1,)]
    assert list(book["rows"].values) == [
        (*cells, "x", "outlier_score", "cluster"),
        (
            *(datetime.datetime(2024, 3, 1), "1850-01-02", datetime.datetime(2024, 3, 1, 10, 30)),
            *(cells["at"], cells["wait"], False, 1.1, None, "=1+1", 1.5, 0.5, 2),
        ),
    ]
    assert (book["rows"]["G2"].number_format, book["rows"]["I2"].data_type) == ("0.00", "s")


def test_control_characters_survive_in_a_sheet():
    cell = "a\x1b[0m\r\n_x0041_"
    assert read_sheet(rewrite_file(f'note,x\n"{cell}",1.5\nb,2.5\n', "out.xlsx"))[1][0] == cell


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["a", None, "b"], pa.string_view()),
        pa.array([b"\xff\x00", None, b"b"]),
        pa.array([bytes(16), None, bytes(range(16))], pa.uuid()),
        pa.array(np.array([1.5, 2, 3], np.float16)),
        pa.array([{"a": 1}, None, {"a": None}]),
        pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int8())),
        pa.array([7, None, 9]).dictionary_encode().cast(pa.dictionary(pa.int8(), pa.int64())),
        pa.array([1, None, 86_399_000], pa.time32("ms")),
        pa.array([[Decimal("1.5")], None, []]),
        pa.nulls(3),
    ],
    ids=lambda values: str(values.type),
)
def test_unusual_parquet_type_is_written_to_every_format(values):
    pq.write_table(pa.table({"odd": values, "size": [1.5, 2.5, 4.0]}), "in.parquet")
    expected = pq.read_table("in.parquet")["odd"]
    source = read_features(Path("in.parquet"))[0]
    assert (source.columns[0].get_cell(0) == "") == (values.type == pa.null())
    assert pq.read_table(rewrite_file(Path("in.parquet"), "out.parquet"))["odd"] == expected
    for name in ("out.csv", "out.xlsx"):
        rows = read_output(rewrite_file(Path("in.parquet"), name))
        assert [row[0] not in ("", None) for row in rows] == values.is_valid().to_pylist()
