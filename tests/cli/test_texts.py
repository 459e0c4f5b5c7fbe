"""`--text`."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.command import (
    get_error_message,
    get_json_summary,
    is_same_partition,
    read_csv_column,
    run_command,
)
from support.support_tickets import TICKET_TOPICS, TICKETS

import crestline
from crestline.preprocessing.text_embedder import TextEmbedder

KEYWORDS = ["parcel", "password", "refund"]


@pytest.fixture(autouse=True)
def write_tickets(enter_temporary_directory):
    """Write tickets.csv, in which one row of each topic has a label and the last has no text."""
    labels = [KEYWORDS[t] * (index % 45 == 0) for index, t in enumerate(TICKET_TOPICS)]
    with Path("tickets.csv").open("w", newline="") as file:
        rows = [*zip(TICKETS, labels, strict=True), (" ", "?")]
        csv.writer(file).writerows([("body", "kind"), *rows])


@pytest.fixture(scope="module")
def sentence_model():
    pytest.importorskip("onnxruntime")
    try:
        TextEmbedder().fit(["text"])
    except OSError:
        pytest.skip("the sentence model cannot be downloaded")


def test_topics_are_found_described_saved_and_predicted(sentence_model):
    arguments = "--text", "body", "--clusters", 3, "--save", "model", "--report", "a.html"
    summary = get_json_summary("tickets.csv", *arguments, "--summary", "topics.csv")
    *labels, blank_label = summary["labels"]
    assert is_same_partition(labels, TICKET_TOPICS)
    assert blank_label is None
    for cluster in summary["clusters"]:
        keyword = KEYWORDS[TICKET_TOPICS[labels.index(cluster["cluster"])]]
        assert keyword in cluster["description"]
        assert keyword in cluster["examples"][0]
    assert "keywords,examples" in Path("topics.csv").read_text()
    assert crestline.load("model").predict(TICKETS).tolist() == labels
    result = run_command("predict", "model", "-", "--json", input="BODY,n\nmy package is lost,1\n")
    assert json.loads(result.stdout)["labels"] == labels[:1]


def test_labels_and_suggest_use_the_texts(sentence_model):
    summary = get_json_summary("tickets.csv", "--text", "body", "--labels", "kind")
    assert summary["labels"] == [*np.array(KEYWORDS)[TICKET_TOPICS], None]
    result = run_command("suggest", "tickets.csv", "--text", "body", "--count", 3, "-o", "todo.csv")
    assert sorted(filter(None, read_csv_column("todo.csv", -2))) == ["1", "2", "3"]
    assert "--text body" in result.stderr


def test_texts_beside_an_embedding_describe_the_clusters():
    vectors = np.random.default_rng(0).normal(TICKET_TOPICS, 0.1, (8, len(TICKETS))).T
    pq.write_table(pa.table({"body": TICKETS, "embedding": list(vectors)}), "in.parquet")
    for arguments in [], ["--text", "body", "--columns", "embedding"]:
        summary = get_json_summary("in.parquet", *arguments)
        assert summary["columns"] == ["embedding"]
        assert sorted(cluster["keywords"][0] for cluster in summary["clusters"]) == KEYWORDS


def test_table_of_texts_gets_a_message_that_names_the_option():
    assert "--text" in get_error_message("cluster", "tickets.csv", "--ignore", "kind")


def test_directory_without_a_model_gets_one_line():
    pytest.importorskip("onnxruntime")
    Path("empty").mkdir()
    message = get_error_message("cluster", "tickets.csv", "--text", "body", "--text-model", "empty")
    assert "directory empty has no" in message
