"""Which columns are clustered on."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.command import CLEAN, GROUPS, POINTS
from support.reading import read_features, read_matrix

from crestline.io.table import TableError

RANDOM = np.random.default_rng(3)
COUNTS = RANDOM.integers(0, 40, 90)
DISTINCT = RANDOM.choice(9000, 90, replace=False) + 1000
FRACTIONS = RANDOM.uniform(1, 2, 90).round(3)


def format_table(header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    return "\n".join([header, *rows] if header else rows)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        *(
            (name, COUNTS, "an ID")
            for name in ["ID", "customerID", "user_id", "Subject", "ZIP code"]
        ),
        *(
            (name, DISTINCT, "an ID")
            for name in ["Order No.", "id2", "customerid", "Kundennummer", "#"]
        ),
        *((name, COUNTS, "an ID") for name in ["STOREID", "userid", "id_shop"]),
        ("anything", [f"{value:06}" for value in DISTINCT], "an ID"),
        *((name, DISTINCT, "an ID") for name in ["Order #", "MRN", "pid", "Store", "sales no"]),
        *((name, GROUPS, "a label") for name in ["y_true", "y_pred", "cluster_k5", "class_name"]),
        *((name, 45_000 + COUNTS, "a date") for name in ["sales date", "price_updated_at"]),
        ("anything", 202401 + COUNTS % 12, "a date"),
        ("anything", 20240131120000 + COUNTS, "a date"),
        ("id", [*map(str, DISTINCT[1:]), "X17"], "an ID"),
        ("anything", np.arange(90), "row numbers"),
        ("anything", RANDOM.permutation(90) + 1, "row numbers"),
        ("", COUNTS, "row numbers"),
        *(
            (name, GROUPS, "a label")
            for name in ["Class", "labels", "cell_type", "seurat_clusters"]
        ),
        *((name, GROUPS, "a label") for name in ["RNA_snn_res.0.5", "leiden_1.0", "TARGET"]),
        ("cluster", GROUPS.astype(float), "a label"),
        ("Order date", 45_000 + COUNTS, "a date"),
        ("created_at", 1.7e9 + FRACTIONS, "a date"),
        ("time", 1_700_000_000 + COUNTS, "a date"),
        ("Signup", 1_600_000_000_000 + COUNTS * 86_400_000, "a date"),
        ("Signup", 45_000 + COUNTS, "a date"),
        ("Year", 1980 + COUNTS, "a date"),
        ("anything", 20240101 + COUNTS % 28, "a date"),
        ("anything", [f"{day + 1}/3/2024" for day in COUNTS % 28], "a date"),
        ("anything", [5] * 90, "the same in every row"),
        ("anything", [""] * 90, "empty"),
        ("anything", [*FRACTIONS[:20], *[""] * 70], "mostly empty"),
        ("anything", ["see 3", 4, 5, *[""] * 87], "mostly empty"),
        (
            "ticket",
            [f"PC {value}" if value % 4 == 0 else value for value in DISTINCT],
            "numbers mixed with codes",
        ),
        ("anything", [*FRACTIONS[:30], *["low"] * 60], "mostly text"),
        ("suggested", np.arange(90), "from an earlier run"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unused_column_has_its_reason(name, cells, reason):
    features = read_features(format_table(f"{name},x,y", cells, *POINTS.T))[1]
    assert_array_equal(features.get_matrix(), POINTS)
    assert [item.reason for item in features.unused_columns.values()] == [reason]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *(
            (name, COUNTS)
            for name in ["age", "row", "copy number", "UV index", "acid", "amount paid"]
        ),
        *(
            (name, COUNTS)
            for name in ["ID2", "class size", "cluster_size", "days since date of birth"]
        ),
        *((name, FRACTIONS) for name in ["refractive index", "NO", "target", "confidence", "time"]),
        *((name, DISTINCT) for name in ["income", "amount_paid", "lipid"]),
        ("income", DISTINCT * 10),
        ("income", 45_000 + COUNTS),
        ("income", np.sort(DISTINCT)),
        ("price", DISTINCT + 4_000_000),
        ("age", np.arange(90)),
        *((name, DISTINCT + 1_390_000_000) for name in ["revenue", "longitudeE7"]),
        *((name, 45_000 + COUNTS) for name in ["steps_per_day", "salary_from"]),
        *((name, FRACTIONS) for name in ["sales to date", "date_diff", "suggested"]),
        ("children", GROUPS),
        ("northing", DISTINCT + 5_400_000),
        ("z", np.arange(90)),
        ("hour", [f"{value % 24:02}" for value in COUNTS]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_measurements_are_kept(name, cells):
    assert read_features(format_table(f"{name},x,y", cells, *POINTS.T))[1].names == [name, "x", "y"]


@pytest.mark.parametrize("header", ["", "V1,V2,V3", "x1,x2,y"])
def test_class_numbers_at_the_end_are_no_feature(header):
    assert_array_equal(read_matrix(format_table(header, *POINTS.T, GROUPS + 1)), POINTS)


@pytest.mark.parametrize("header", ["", "N,E"])
@pytest.mark.parametrize("x", [np.sort(DISTINCT), DISTINCT + 5_400_000, GROUPS])
def test_a_pair_of_integer_coordinates_is_kept(header, x):
    assert_array_equal(read_matrix(format_table(header, x, COUNTS * 7)).T, [x, COUNTS * 7])


def test_long_codes_are_no_feature_in_any_position():
    table = format_table("x,y,mobile", *POINTS.T, DISTINCT + 447_911_120_000)
    assert_array_equal(read_matrix(table), POINTS)


def test_ratings_are_all_features():
    ratings = RANDOM.integers(1, 6, (5, 90))
    assert read_matrix(format_table("", *ratings)).shape == (90, 5)


def test_an_embedding_is_used_alone():
    features = read_features(format_table("nCount_RNA,UMAP_1,UMAP_2", DISTINCT, *POINTS.T))[1]
    assert features.names == ["UMAP_1", "UMAP_2"]


def test_columns_are_found_by_name_number_and_range():
    table = read_features('Größe,"a,b",2,X,x\n' + "1.5,2.5,3.5,4.5,5.5\n" * 3, header=1)[0]

    def find_numbers(*lists):
        return [column.index + 1 for column in table.find_columns(lists)]

    assert find_numbers("gro\u0308sse, x") == [1, 5]
    assert find_numbers("a,b", "2", "4") == [2, 3, 4]
    assert find_numbers("3-5,4") == find_numbers("2:x") == [3, 4, 5]
    with pytest.raises(TableError, match="from 1 to 5"):
        table.find_column("0")
    with pytest.raises(TableError, match='Did you mean "sample"'):
        read_features(CLEAN)[0].find_column("smaple")
    with pytest.raises(TableError, match="Columns 1 and 2 are each named"):
        read_features("v,v\n1.5,2.5\n")[0].find_column("v")
