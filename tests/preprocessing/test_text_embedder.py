"""TextEmbedder, with the default model. The tests that need it skip if it cannot be fetched."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from support.support_tickets import TICKET_TOPICS, TICKETS

import crestline
from crestline.description.describe import describe_clusters
from crestline.preprocessing.sentence_model import find_model_file
from crestline.preprocessing.text_embedder import DEFAULT_TEXT_MODEL, TextEmbedder

onnxruntime = pytest.importorskip("onnxruntime")
tokenizers = pytest.importorskip("tokenizers")
huggingface_hub = pytest.importorskip("huggingface_hub")

TEXTS = TICKETS[::20]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    for name in ("onnx/model.onnx", "tokenizer.json"):
        try:
            path = find_model_file(DEFAULT_TEXT_MODEL, (name,))
        except OSError:
            pytest.skip("The default text model cannot be fetched.")
        (directory / name.removeprefix("onnx/")).symlink_to(path)
    return directory


@pytest.fixture(scope="module")
def embedder(model_directory):
    return TextEmbedder().fit(TEXTS)


def test_embeddings_match_a_padded_reference(embedder, model_directory):
    tokenizer = tokenizers.Tokenizer.from_file(str(model_directory / "tokenizer.json")).compile()
    encodings = tokenizer.encode_batch(TEXTS)
    inputs = {
        "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
    }
    tokens = onnxruntime.InferenceSession(model_directory / "model.onnx").run(None, inputs)[0]
    expected = (tokens * inputs["attention_mask"][:, :, None]).sum(axis=1)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert_allclose(embedder.transform(TEXTS), expected, atol=1e-5)


def test_every_container_and_row_order_gives_the_same_vectors(embedder):
    expected = embedder.transform(TEXTS)
    assert expected.dtype == np.float32
    for container in (pd.Series, pl.Series, pa.array, np.array, pd.DataFrame):
        assert_array_equal(embedder.transform(container(TEXTS)), expected)
    assert_array_equal(embedder.transform(TEXTS[::-1]), expected[::-1])
    assert embedder.transform([]).shape == (0, 384)


def test_equal_texts_are_embedded_once(embedder):
    calls = []
    vectors = TextEmbedder(progress=lambda *counts: calls.append(counts)).fit_transform(TEXTS * 50)
    assert calls[-1] == (len(TEXTS), len(TEXTS))
    assert len(np.unique(vectors, axis=0)) == len(TEXTS)


def test_empty_and_very_long_cells(embedder):
    texts = [None, float("nan"), "  ", "late parcel " * 200, "late parcel " * 500_000, 42]
    vectors = embedder.transform(texts)
    assert embedder.find_unusable_rows(texts).tolist() == [True] * 3 + [False] * 3
    assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert_allclose(vectors[3], vectors[4], atol=1e-5)


def test_pipeline_is_described_saved_and_predicts(embedder, tmp_path):
    frame = pd.DataFrame({"number": range(len(TICKETS)), "body": TICKETS})
    pipeline = make_pipeline(TextEmbedder(column="body"), crestline.AutoPeaks(3)).fit(frame)
    labels = pipeline[-1].labels_
    assert adjusted_rand_score(TICKET_TOPICS, labels) == 1
    lines = describe_clusters(pipeline, frame).description
    assert "parcel" in lines[labels[0]]
    crestline.save(pipeline, tmp_path / "topics.crestline")
    new_rows = pd.DataFrame({"body": ["The courier never brought my package"]})
    assert crestline.load(tmp_path / "topics.crestline").predict(new_rows) == [labels[0]]


def test_a_directory_gives_the_same_vectors_as_the_name(embedder, model_directory):
    expected = embedder.transform(TEXTS)
    assert_array_equal(TextEmbedder(model_directory).fit_transform(TEXTS), expected)


def test_a_model_that_changed_since_the_fit_is_rejected(embedder):
    state = json.loads(json.dumps(embedder.get_state()))
    state["probe"].reverse()
    with pytest.raises(OSError, match="has changed since the fit"):
        TextEmbedder.from_state(state).transform(TEXTS)


def test_a_failed_download_names_the_model_and_the_remedy(monkeypatch):
    def raise_connection_error(*arguments):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_connection_error)
    with pytest.raises(OSError, match=r"Cannot fetch .* 'example/model' .* directory"):
        TextEmbedder("example/model").fit(TEXTS)


def test_an_unusable_directory_names_the_cause(tmp_path):
    with pytest.raises(OSError, match="neither a directory nor"):
        TextEmbedder(tmp_path / "absent").fit(TEXTS)
    with pytest.raises(OSError, match=r"has no tokenizer\.json"):
        TextEmbedder(tmp_path).fit(TEXTS)
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_text("damaged")
    with pytest.raises(OSError, match="Cannot load the text model"):
        TextEmbedder(tmp_path).fit(TEXTS)


@pytest.mark.parametrize(
    ("parameters", "texts", "message"),
    [
        ({}, "one string", "sequence of texts"),
        ({}, {"subject": TEXTS, "body": TEXTS}, "column must name the column of texts"),
        ({"max_tokens": 0}, TEXTS, "max_tokens must be an integer of at least 8"),
        ({"model": None}, TEXTS, "model must be a name or a directory"),
    ],
)
def test_invalid_input_gets_a_message_that_names_the_cause(parameters, texts, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TextEmbedder(**parameters).fit(texts)
