"""Round trips through `save` and `load`, and what `save` rejects."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline, make_pipeline
from support.saved_models import GROUPS, MODELS, ROWS, X, Y, get_state

from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks, load, save
from crestline.persistence import archive


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.crestline"


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return clone(MODELS[request.param]).fit(X, Y)


def test_loaded_model_has_the_state_of_the_saved_one(model, path):
    save(model, path)
    loaded = load(path)
    assert type(loaded) is type(model)
    # If this fails for a new attribute, add it to its table in persistence/schema.
    assert_equal(get_state(loaded), get_state(model))
    assert_array_equal(loaded.predict(X + 0.5), model.predict(X + 0.5))
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(X[X.columns[::-1]])


def test_equal_models_give_equal_bytes(model, path, tmp_path):
    save(model, path, {"unit": "cm"})
    save(load(path), tmp_path / "again")
    assert path.read_bytes() == (tmp_path / "again").read_bytes()


@pytest.mark.parametrize(
    ("estimator_class", "changes"),
    [
        (AutoPeaks, [{"n_clusters": 60}, {"noise": True}, {"min_cluster_size": 30}]),
        (DensityPeaks, [{"centers": "containment"}, {"follow": "gamma", "halo": True}]),
        (DirectionCentrality, [{"ratio": 0.5}, {"linking": "greedy"}]),
    ],
)
def test_loaded_model_can_be_recut_and_saved_again(estimator_class, changes, path):
    model = estimator_class().fit(X)
    for change in changes:
        save(model, path)
        save(load(path).recut(**change), path)
        assert_array_equal(load(path).labels_, model.recut(**change).labels_)


@pytest.mark.parametrize(
    "estimator_class", [AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks]
)
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(ROWS[:1], id="one"),
        pytest.param(ROWS[:2], id="two"),
        pytest.param(ROWS[[0] * 5], id="equal"),
        pytest.param(ROWS * 1e160, id="huge"),
        pytest.param(ROWS * 1e-160, id="tiny"),
        pytest.param(np.vstack([ROWS, [1e100] * 4]), id="outlier"),
    ],
)
def test_model_of_degenerate_data_can_be_saved(estimator_class, rows, path):
    model = estimator_class().fit(rows, np.where(np.arange(len(rows)) < 1, 7, -1))
    save(model, path)
    assert_array_equal(load(path).predict(rows), model.predict(rows))


@pytest.mark.parametrize("classes", [[5, 70, 2], [1.0, 2.0, 3.0], ["1", 1, "x"], ["a", "bb", "c"]])
def test_classes_keep_their_types(classes, path):
    model = SeededPeaks().fit(ROWS, [classes[group] for group in GROUPS[:30]] + [None] * 90)
    save(model, path)
    assert repr(load(path).predict(ROWS)) == repr(model.predict(ROWS))


@pytest.mark.parametrize(
    "model", [DensityPeaks(3), make_pipeline(preprocessing.StandardScaler(), DensityPeaks(3))]
)
def test_notes_are_loaded_and_cleared_by_a_new_fit(model, path):
    notes = {"columns": ["größe", "榆"], "scale": {"mean": [0.1, 1e-300]}, "array": None}
    save(clone(model).fit(X), path, notes)
    assert load(path).notes_ == notes
    save(load(path).fit(X), path)
    assert load(path).notes_ == {}


@pytest.mark.parametrize(
    "scaler",
    [
        preprocessing.StandardScaler(),
        preprocessing.StandardScaler(with_mean=False, with_std=False),
        preprocessing.StandardScaler().set_output(transform="pandas"),
        preprocessing.MinMaxScaler((-1, 1)),
        preprocessing.MaxAbsScaler(),
        preprocessing.RobustScaler(),
        preprocessing.Normalizer(),
        preprocessing.PowerTransformer(),
        preprocessing.QuantileTransformer(n_quantiles=20),
        make_pipeline(preprocessing.RobustScaler(), "passthrough", preprocessing.Normalizer()),
    ],
    ids=lambda scaler: type(scaler).__name__,
)
@pytest.mark.filterwarnings("error")
def test_pipeline_transforms_and_predicts_as_before_saving(scaler, path):
    pipeline = make_pipeline(clone(scaler), DensityPeaks(3)).fit(X)
    save(pipeline, path)
    loaded = load(path)
    assert isinstance(loaded, Pipeline)
    assert_array_equal(loaded[:-1].transform(X + 0.5), pipeline[:-1].transform(X + 0.5))
    assert_array_equal(loaded.predict(X), pipeline[-1].labels_)


def test_loaded_pipeline_has_the_attributes_and_recut_of_its_estimator(path):
    pipeline = make_pipeline(preprocessing.StandardScaler(), AutoPeaks()).fit(X)
    save(pipeline, path)
    loaded = load(path)
    expected = pipeline[-1].recut(n_clusters=2).labels_
    assert_array_equal(loaded.recut(n_clusters=2).predict(X), expected)
    assert_array_equal(loaded.labels_, pipeline[-1].labels_)
    assert list(loaded.named_steps) == ["standardscaler", "autopeaks"]
    assert_array_equal(clone(loaded).fit_predict(X), loaded.labels_)


class Subclass(DensityPeaks):
    pass


def fit_and_truncate_labels():
    model = DensityPeaks(3).fit(X)
    model.labels_ = model.labels_[:5]
    return model


@pytest.mark.parametrize(
    ("build_model", "notes", "error", "message"),
    [
        (DensityPeaks, None, NotFittedError, "not fitted"),
        (lambda: Subclass(3).fit(X), None, TypeError, "got a Subclass"),
        (lambda: "model.crestline", None, TypeError, "got a str"),
        (lambda: make_pipeline(PCA(2), DensityPeaks(3)).fit(X), None, TypeError, "is a PCA"),
        (lambda: DensityPeaks(3).fit(X), {"when": Path()}, TypeError, "serializable as JSON"),
        (lambda: DensityPeaks(3).fit(X), ["a"], TypeError, "notes must be a dict"),
        (lambda: DensityPeaks(3).fit(X).set_params(cutoff=-1), None, ValueError, "cutoff"),
        (fit_and_truncate_labels, None, ValueError, "labels_ has 5 rows, expected 126"),
    ],
)
def test_rejected_save_keeps_the_old_file(build_model, notes, error, message, path):
    path.write_text("old")
    with pytest.raises(error, match=message):
        save(build_model(), path, notes)
    assert path.read_text() == "old"


def test_failed_write_keeps_the_old_file(path, monkeypatch):
    def raise_disk_full(*arguments, **options):
        raise OSError("No space left on device")

    path.write_text("old")
    monkeypatch.setattr(archive.npy, "write_array", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        save(DensityPeaks(3).fit(X), path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]
