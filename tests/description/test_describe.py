"""Cluster descriptions: their numbers are right, and their lines tell the clusters apart."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from support.business_tables import generate_customers
from support.support_tickets import TICKET_TOPICS, TICKETS

import crestline
from crestline.description.describe import describe_clusters
from crestline.description.keywords import extract_terms
from crestline.description.profiles import profile_clusters
from crestline.description.rules import format_range
from crestline.description.statistics import MAX_ROWS
from crestline.preprocessing.table_encoder import TableEncoder

COLUMNS, GROUPS = generate_customers(600, np.random.default_rng(0))
CUSTOMERS = pd.DataFrame(COLUMNS)


def test_values_match_pandas():
    described = describe_clusters(GROUPS, CUSTOMERS)
    grouped = CUSTOMERS.groupby(GROUPS)
    assert list(described)[:5] == ["cluster", "size", "share", "description", "age"]
    assert "customer_id" not in described
    assert described["size"].tolist() == grouped.size().tolist()
    numeric = ["age", "income", "spend"]
    assert_allclose(described[numeric], grouped[numeric].median())
    assert_allclose(described["plan = Basic"], CUSTOMERS.plan.eq("Basic").groupby(GROUPS).mean())


def test_weights_count_as_copies():
    counts = np.random.default_rng(1).integers(4, size=len(GROUPS))
    weighted = profile_clusters(CUSTOMERS, GROUPS, weights=counts.astype(float))
    repeated = profile_clusters(
        CUSTOMERS.loc[CUSTOMERS.index.repeat(counts)], GROUPS.repeat(counts)
    )
    for field in ("values", "overall", "scores"):
        assert_allclose(getattr(weighted, field), getattr(repeated, field), atol=1e-9)


def test_a_large_table_keeps_its_small_clusters():
    labels = np.arange(2 * MAX_ROWS) < 3
    size = np.where(labels, 50.0, np.random.default_rng(2).normal(size=len(labels)))
    profiles = profile_clusters({"size": size}, labels.astype(int))
    assert profiles.sizes.tolist() == [2 * MAX_ROWS - 3, 3]
    assert_allclose(profiles.values[:, 0], [0, 50], atol=0.03)
    assert abs(profiles.overall[0]) < 0.03


def test_each_line_matches_its_own_cluster_and_no_other():
    rng = np.random.default_rng(3)
    labels = np.repeat(np.arange(9), [2000] + [100] * 8)
    grid = np.array([[row, column] for row in (2, 1, 3) for column in (2, 1, 3)])
    frame = pd.DataFrame(rng.normal(grid[labels] * 10, 1), columns=["width", "height"])
    frame["noise"] = rng.normal(20, 1, len(labels))
    for cluster, line in enumerate(describe_clusters(labels, frame).description):
        conditions = re.findall(r"(width|height|noise) \(?([\d.]+) to ([\d.]+)", line)
        assert {name for name, *_ in conditions} == {"width", "height"}
        matches = [frame[name].between(float(low), float(high)) for name, low, high in conditions]
        fractions = pd.Series(np.all(matches, axis=0)).groupby(labels).mean()
        assert fractions.pop(cluster) > 0.55
        assert fractions.max() == 0


def test_a_category_that_alone_separates_clusters_is_named():
    frame = CUSTOMERS[["income", "newsletter"]]
    lines = describe_clusters(frame.newsletter.to_numpy(int), frame).description.tolist()
    assert lines == ["newsletter = false (100%)", "newsletter = true (100%)"]


def test_a_wide_table_is_described_by_its_separating_columns():
    frame = pd.DataFrame(np.random.default_rng(5).normal(size=(600, 230))).add_prefix("gene_")
    frame["gene_229"] += 10 * (GROUPS == 0)
    profiles = profile_clusters(frame, (GROUPS > 0).astype(int))
    assert len(profiles.features) == 200
    assert profiles.descriptions[0].startswith("high gene_229")


def test_indistinguishable_clusters_say_so():
    lines = profile_clusters({"size": [1.5, 2.5] * 2}, [0, 0, 1, 1]).descriptions
    assert lines == [f"size 1.5 to 2.5 ({rank} of 2 alike)" for rank in (1, 2)]


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (22, 28, "22 to 28"),
        (23456.7, 36789.1, "23,457 to 36,789"),
        (0.012345, 0.04567, "0.0123 to 0.0457"),
        (51.50012, 51.50345, "51.5001 to 51.5035"),
        (1995, 2004, "1995 to 2004"),
        (3, 3, "3"),
        (0, 0, "0"),
        (1e160, 2e160, "1e+160 to 2e+160"),
    ],
)
def test_ranges_keep_enough_digits(low, high, expected):
    assert format_range(low, high) == expected


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_result_is_in_the_library_of_the_input(convert):
    table = convert(COLUMNS)
    pipeline = make_pipeline(TableEncoder(), crestline.AutoPeaks(3)).fit(table)
    described = describe_clusters(pipeline, table)
    assert type(described) is type(table)
    assert pa.table(described)["size"].to_pylist() == np.bincount(pipeline[-1].labels_).tolist()


def test_seeded_clusters_keep_their_names():
    names = np.array(["young", "rich", "senior"], dtype=object)[GROUPS]
    names[30:] = None
    pipeline = make_pipeline(TableEncoder(), crestline.SeededPeaks()).fit(CUSTOMERS, names)
    described = describe_clusters(pipeline, CUSTOMERS).set_index("cluster")
    assert "low age" in described.description["young"]
    assert "high income" in described.description["rich"]


def test_noise_and_empty_clusters_are_left_out():
    profiles = profile_clusters(CUSTOMERS, np.array([-1, 0, 4])[GROUPS])
    assert profiles.clusters == [0, 4]
    assert profiles.fractions.sum() == pytest.approx(np.mean(GROUPS > 0))
    assert len(describe_clusters(np.full(len(GROUPS), -1), CUSTOMERS)) == 0


def test_a_cluster_without_values_and_a_column_named_size():
    table = {"size": [1.5, 2.5, None, None], "depth": [1.5, 1.6, 7.0, 7.5]}
    described = describe_clusters([0, 0, 1, 1], table)
    assert described["size"].to_pylist() == [2, 2]
    assert described.column(4).to_pylist() == [2.0, None]
    assert described["description"][1].as_py() == "high depth (7 to 7.5)"


def test_invalid_input_gets_a_message_that_names_the_cause():
    with pytest.raises(ValueError, match="600 rows, but there are 10 labels"):
        describe_clusters(GROUPS[:10], CUSTOMERS)
    with pytest.raises(ValueError, match="text_column is 'body'"):
        describe_clusters(GROUPS, CUSTOMERS, text_column="body")
    with pytest.raises(NotFittedError):
        describe_clusters(crestline.AutoPeaks(), CUSTOMERS)


def test_keywords_name_the_topic_and_examples_belong_to_it():
    described = describe_clusters(TICKET_TOPICS, TICKETS).to_pylist()
    for topic, (row, word) in enumerate(
        zip(described, ["parcel", "password", "refund"], strict=True)
    ):
        assert row["description"].startswith(word)
        assert "urgent" not in row["keywords"]  # It is equally frequent in every topic.
        assert {TICKET_TOPICS[TICKETS.index(text)] for text in row["examples"].split(" | ")} == {
            topic
        }


def test_texts_beside_ready_embeddings_get_the_most_central_examples():
    vectors = np.random.default_rng(4).normal(TICKET_TOPICS[:, None], 1, (len(TICKETS), 64))
    frame = pd.DataFrame(vectors).add_prefix("e").assign(body=TICKETS)
    profiles = profile_clusters(frame, TICKET_TOPICS)
    members = vectors[TICKET_TOPICS == 0]
    expected = np.linalg.norm(members - members.mean(axis=0), axis=1).argsort()[:3]
    assert profiles.example_rows[0] == expected.tolist()
    assert profiles.descriptions[0].startswith("parcel")
    assert profiles.features == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("My top up is not working, sorry", {"top", "top up", "working", "not working", "sorry"}),
        ("Größe 42", {"größe"}),
        ("忘记密码", {"忘记", "记密", "密码"}),
        ("हिन्दी", {"हिन्दी"}),
        ("", set()),
    ],
)
def test_terms_in_several_scripts(text, expected):
    assert extract_terms(text) == expected
