"""What `load` rejects: other formats, corrupt bytes and inconsistent contents."""

import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.saved_models import MODELS, ROWS, X, Y, get_state

from crestline import DensityPeaks, load, save
from crestline.persistence.archive import FORMAT_VERSION

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.crestline"


def read_members(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def save_and_read_members(model, path):
    save(model, path)
    return read_members(path)


def write_members(path, members):
    with zipfile.ZipFile(path, "w") as file:
        for name, data in members.items():
            file.writestr(name, data)


def encode_array(array):
    np.save(buffer := io.BytesIO(), array, allow_pickle=True)
    return buffer.getvalue()


def decode_array(data):
    return np.load(io.BytesIO(data))


def assert_rejected(path, message):
    with pytest.raises(ValueError, match=message) as caught:
        load(path)
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)


def test_other_format_is_rejected(path):
    for data in b"", b"a,b\n1,2\n", pickle.dumps(DensityPeaks()), encode_array(ROWS):
        path.write_bytes(data)
        assert_rejected(path, "not a Crestline model")
    for members in {"x.npy": encode_array(ROWS)}, {"model.json": '{"format": "layers-model"}'}:
        write_members(path, members)
        assert_rejected(path, "not a Crestline model")
    with pytest.raises(FileNotFoundError):
        load(path.with_name("absent"))


def test_truncated_file_is_rejected(path):
    save(DensityPeaks(3).fit(X), path)
    data = path.read_bytes()
    for length in *range(40, len(data), 397), len(data) - 1:
        path.write_bytes(data[:length])
        assert_rejected(path, "cut off or damaged")


def test_changed_byte_is_detected_or_has_no_effect(path):
    model = DensityPeaks(3).fit(X[:12])
    save(model, path)
    data = path.read_bytes()
    errors = []
    for offset in range(0, len(data), 23):
        path.write_bytes(data[:offset] + bytes([data[offset] ^ 0x55]) + data[offset + 1 :])
        try:
            loaded = load(path)
        except ValueError as error:
            errors.append(str(error))
        else:
            assert_equal(get_state(loaded), get_state(model))
    assert len(errors) > 0.7 * len(data) / 23
    assert all(str(path) in error for error in errors)


def test_newer_format_is_rejected(path):
    document = {"format": "crestline model", "version": FORMAT_VERSION + 1, "anything": "else"}
    write_members(path, {"model.json": json.dumps(document)})
    assert_rejected(path, "newer Crestline.*Upgrade")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"DensityPeaks"', '"this.Zen"', "there is no estimator 'this.Zen'"),
        ('"StandardScaler"', '"this.Zen"', "there is no transformer 'this.Zen'"),
        ('"Forest"', '"this.Zen"', "is not a Forest record"),
        ('"euclidean"', '"this.Zen"', "this.Zen"),
        ('"n_clusters_"', '"predict"', "predict"),
        ('"mean_"', '"transform"', "transform"),
        ('"n_clusters_": 3', '"n_clusters_": 2', "consistent"),
        ('"n_features_in_": 4', '"n_features_in_": 9', "n_features_in_"),
        ('"follow": "density"', '"follow": "nose"', "follow must be"),
        ('"follow"', '"lead"', "lead"),
        ('"state"', '"other"', "lacks"),
        ("labels_.npy", "absent.npy", "it lacks"),
    ],
)
def test_stored_names_are_only_looked_up(old, new, message, path):
    members = save_and_read_members(make_pipeline(StandardScaler(), DensityPeaks(3)).fit(X), path)
    text = members["model.json"].decode()
    assert old in text
    write_members(path, members | {"model.json": text.replace(old, new)})
    assert_rejected(path, message)
    assert "this" not in sys.modules


def test_array_must_be_plain_and_match_its_header(path):
    members = save_and_read_members(DensityPeaks(3).fit(X), path)
    name = "model.state.labels_.npy"
    pickled = encode_array(np.array([Path()] * 126))
    for data in pickled, members[name].replace(b"(126,)", b"(926,)"):
        write_members(path, members | {name: data})
        assert_rejected(path, "not a plain array")


def generate_corruptions(array):
    yield "shorter", array[1:] if len(array) else array.reshape(0, 1)
    yield "extra axis", array[None]
    if array.dtype.kind in "if":
        yield "float16", array.astype(np.float16)
    if array.dtype.kind == "i" and array.size:
        for index in -2, 10**6:
            corrupted = array.copy()
            corrupted.flat[-1] = index
            yield "out of range", corrupted


@pytest.mark.parametrize("name", ["auto", "halo", "cdc", "seeded", "sparse", "precomputed"])
def test_every_array_is_validated(name, path):
    if name == "sparse":
        model = DensityPeaks(3).fit(csr_array(np.tile(ROWS, 3)))
    elif name == "precomputed":
        model = DensityPeaks(3, metric="precomputed").fit(pdist(ROWS))
    else:
        model = clone(MODELS[name]).fit(X, Y)
    members = save_and_read_members(model, path)
    accepted = set()
    for member in members.keys() - {"model.json", "model.parameters.center_indices.npy"}:
        for corruption, array in generate_corruptions(decode_array(members[member])):
            write_members(path, members | {member: encode_array(array)})
            try:
                load(path)
            except ValueError:
                continue
            accepted.add((member.split(".")[-2], corruption))
    # These are sets, so a shorter one is valid too.
    sets = "labelled_", "contradicted_", "_certain_sites", "_saddle_centers", "candidate_counts"
    assert accepted <= {(member, "shorter") for member in sets}


@pytest.mark.parametrize(
    ("name", "member", "corrupt"),
    [
        ("DensityPeaks", "sites.points", lambda a: a * np.nan),
        ("DensityPeaks", "sites.weights", lambda a: a * 0),
        ("DensityPeaks", "sites.first_row", lambda a: a[::-1]),
        ("DensityPeaks", "state._graph.forest.order", lambda a: a // 2),
        ("DensityPeaks", "state._graph.forest.parent", lambda a: np.arange(len(a), dtype=a.dtype)),
        ("DensityPeaks", "state._graph.forest.parent", lambda a: a * 0 - 1),
        ("noise", "state._hierarchy.children", lambda a: a // 2),
        ("noise", "state._basins.of_site", lambda a: a * 0),
    ],
)
def test_contradictory_arrays_are_rejected(name, member, corrupt, path):
    members = read_members(FORMAT_1 / f"{name}.crestline")
    member = f"model.{member}.npy"
    write_members(path, members | {member: encode_array(corrupt(decode_array(members[member])))})
    assert_rejected(path, "does not hold a consistent model")


def test_file_of_the_other_byte_order_loads(path):
    model = DensityPeaks(3).fit(X)
    members = save_and_read_members(model, path)
    for name in members.keys() - {"model.json"}:
        array = decode_array(members[name])
        members[name] = encode_array(array.astype(array.dtype.newbyteorder()))
    write_members(path, members)
    assert_array_equal(load(path).recut(n_clusters=5).predict(X), model.recut(n_clusters=5).labels_)
