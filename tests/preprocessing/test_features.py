"""Rows and columns are left out only on evidence, and the rest are typed for the encoder."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from support.command import CLEAN, GROUPS, POINTS, format_lines
from support.reading import read_features, read_matrix

from crestline.io.table import ReadOptions, TableError
from crestline.preprocessing.column_types import ColumnType, infer_column_type
from crestline.preprocessing.features import select_features

CUSTOMERS = "age,income,plan\n" + format_lines("{x},{y},plan {g}")
INTEGERS = (POINTS * 1000).astype(int)


@pytest.mark.parametrize(
    ("name", "offset"),
    [
        *((name, 20_000) for name in ["units shipped", "reaction_time", "time", "visit", "start"]),
        *((name, 1_400_000_000) for name in ["EBITDA", "funding", "delivered", "a"]),
        *((name, 0) for name in ["carotid", "orchid", "bid", "prepaid", "validated", "encoded"]),
    ],
)
def test_range_or_name_fragment_makes_no_date_or_id(name, offset):
    text = f"name,{name},pulse\n" + format_lines("s{i},{x},{y}", INTEGERS + offset)
    assert_array_equal(read_matrix(text), INTEGERS + offset)


@pytest.mark.parametrize("first_cells", [np.arange(90) ** 2, 48_200_000 + np.arange(90)[::-1] * 7])
def test_possible_id_is_used_with_a_warning(first_cells):
    text = "a b,y\n" + format_lines("{x:.0f},{y}", np.c_[first_cells, POINTS[:, 1]])
    features = read_features(text)[1]
    assert features.names == ["a b", "y"]
    assert "--id" in features.warnings[0]


@pytest.mark.parametrize("header", ["name,alpha,beta", ",alpha,beta", "Title\n\nname,alpha,beta"])
@pytest.mark.parametrize("first_rows", ["Oak z,ND,BDL\n", "Oak y,ND,BDL\nOak z,low,high\n"])
def test_words_in_the_first_rows_do_not_replace_the_header(header, first_rows):
    text = f"{header}\n{first_rows}" + format_lines("Elm {i},{x},{y}")
    with pytest.raises(TableError, match=r'"alpha" has the text "ND".*--missing "ND"'):
        read_features(text)
    source, features = read_features(text, missing=("ND", "BDL", "low", "high"))
    assert len(source) == 90 + first_rows.count("\n")
    assert_array_equal(features.get_matrix(), POINTS)


@pytest.mark.parametrize("name", ["# 5 Main St", "#7", "// x", "% off", "---"])
@pytest.mark.parametrize("row", ["s001", "s040", "s090"])
def test_first_character_does_not_delete_a_row(name, row):
    assert_array_equal(read_matrix(CLEAN.replace(row, name)), POINTS)
    source = read_features(CLEAN.replace(row, f"{name},,\n{row}"))[0]
    assert len(source) == 91


@pytest.mark.parametrize("name", ["Somme", "Total", "Grand total", "Mean", "Max", "SD", "合计"])
@pytest.mark.parametrize("row", ["s001", "s089", "s090"])
def test_row_that_aggregates_nothing_is_data(name, row):
    assert_array_equal(read_matrix(CLEAN.replace(row, name)), POINTS)


def test_second_row_named_total_that_repeats_one_value_is_data():
    assert len(read_matrix("name,x,y\nShell,3,5.5\nTotal,3,7.5\nBP,4,1.5\nEni,2,2.5\n")) == 4


def test_double_spacing_does_not_let_words_replace_the_header():
    with pytest.raises(TableError, match='"x" has the text "ND"'):
        read_features(CLEAN.replace("s001", "Oak,ND,BDL\ns001").replace("\n", "\r\r\n"))


def test_subtotals_and_their_grand_total_are_excluded():
    def format_total(label, points):
        return "{},{:.3f},{:.3f}\n".format(label, *points.sum(axis=0))

    groups = np.split(POINTS, 3)
    blocks = [format_lines(points=points) + format_total("East total", points) for points in groups]
    text = "sample,x,y\n" + "".join(blocks) + format_total("Grand total", POINTS)
    features = read_features(text)[1]
    assert features.excluded_rows["total row"].tolist() == [30, 61, 92, 93]
    assert_array_equal(features.get_matrix(), POINTS)


def test_thousands_point_in_a_semicolon_file_needs_evidence():
    text = "Kunde;Umsatz;Tage\na;346.342;7\nb;381.082;9\n"
    with pytest.raises(TableError, match="--decimal comma"):
        read_features(text)
    assert read_matrix(text.replace(";7", ";7,5"))[0, 0] == 346342
    assert read_matrix(text.replace(";7", ";7.5"))[0, 0] == 346.342
    assert read_matrix(text.replace(";", ","))[0, 0] == 346.342


def test_categories_are_strings_and_missing_cells_are_nulls():
    source, features = read_features(CUSTOMERS + "n/a,5, plan 1 \n7,6,NA\n,,?\n")
    assert features.data.slice(90).to_pydict() == {
        "age": [None, 7],
        "income": [5, 6],
        "plan": ["plan 1", None],
    }
    assert [column.name for column in features.categorical] == ["plan"]
    assert features.excluded_rows["no value in age, income, plan"].tolist() == [92]
    assert len(select_features(source, ReadOptions(), skip_missing=True).rows) == 90
    assert select_features(source, ReadOptions(), use_categories=False).names == ["age", "income"]


def test_last_row_with_only_a_category_is_no_footnote():
    assert (
        len(read_features("plan,age\n" + format_lines("plan {g},{x}") + "plan 1,\n")[1].rows) == 91
    )


def test_few_numbers_and_a_repeated_word_are_categories():
    text = "age,children\n" + format_lines("{x},{g}")
    features = read_features(text + "5,3+\n" * 4)[1]
    assert features.data["children"].unique().to_pylist() == ["0", "1", "2", "3+"]
    assert "--missing" in features.warnings[0]
    with pytest.raises(TableError, match='"oops" in row 92'):
        read_features(text + "5,oops\n")


def test_categorical_option_overrides_the_type():
    source = read_features("age,zip\n" + format_lines("{x},0{g}17"))[0]
    features = select_features(source, ReadOptions(), categorical=[source.find_column("zip")])
    assert features.data["zip"].to_pylist() == [f"0{group}17" for group in GROUPS]


def test_coordinates_are_clustered_alone():
    features = read_features(CUSTOMERS.replace("age,income", "lat,lon") + ",5,plan 1\n")[1]
    assert features.is_coordinates
    assert features.names == ["lat", "lon"]
    assert features.expand_to_rows(GROUPS).to_pylist() == [*GROUPS, None]


def test_category_spelled_in_two_ways_gets_a_warning():
    [warning] = read_features(CUSTOMERS + "1,2,Plan 1\n")[1].warnings
    assert '"plan 1" and "Plan 1"' in warning


@pytest.mark.parametrize("header", ["text", "text,label"])
def test_free_text_alone_names_the_text_option(header):
    sentences = [
        "Where is my new card",
        "I was charged twice for one order",
        "Help me to log in now",
    ]
    rows = [f"{sentences[index % 3]} {index}?" + ",3" * ("," in header) for index in range(60)]
    with pytest.raises(TableError, match=r"text is free text.*--text"):
        read_features("\n".join([header, *rows]))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("charges", ["1.5", " ", "$2"] * 9, ColumnType.NUMERIC),
        ("plan", pa.array(["a", "b"] * 9).dictionary_encode(), ColumnType.CATEGORY),
        ("active", [True, False, None] * 9, ColumnType.CATEGORY),
        ("customer", [f"{index}-VHVEG" for index in range(20)], ColumnType.ID),
        ("when", ["31 Jan 2024", "1 Feb 2024"] * 9, ColumnType.DATE),
        ("review", [f"the parcel came {index} days late" for index in range(20)], ColumnType.TEXT),
        ("class", [0, 1] * 9, ColumnType.LABEL),
        ("v", [[0.5, 1.5]] * 9, ColumnType.VECTOR),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_column_type_of_a_data_frame_is_inferred(name, values, expected):
    assert infer_column_type(name, pa.array(values)) == expected


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("counts-not-dates.csv", {}),
        ("money-not-dates.csv", {}),
        ("name-ends-in-id.csv", {}),
        ("text-in-first-row.csv", {"missing": ("ND", "BDL")}),
        ("dot-thousands.csv", {"decimal": ","}),
        ("version-codes.csv", {"ignore": ["code"]}),
        ("hash-row.csv", {}),
        ("last-row-named-total.csv", {}),
        ("lists-and-long-ids.jsonl", {}),
        ("column-types.parquet", {"columns": ["x,y"]}),
    ],
)
def test_regression_file_has_its_three_groups(shared, name, options):
    directory = shared / "data/files/regressions/reader"
    source, features = read_features(directory / name, **options)
    matrix = features.get_matrix()
    labels = KMeans(3, n_init=3, random_state=0).fit_predict(matrix / matrix.std(axis=0))
    assert (len(source), matrix.shape[1]) == (90, 2)
    assert len(features.rows) == (89 if name.startswith(("hash", "text")) else 90)
    assert adjusted_rand_score(np.loadtxt(directory / "groups.txt")[features.rows], labels) == 1
