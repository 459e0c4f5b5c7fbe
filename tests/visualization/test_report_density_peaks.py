"""The page cuts the forest of DensityPeaks itself, and must agree with `recut` on every row."""

import re
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from crestline import DensityPeaks
from crestline.visualization.report import forest


def locate_row(report, model, row):
    return report.locate_values("cut-panel", model.density_[row], model.delta_[row])


def read_thresholds(report):
    pairs = re.findall(r"(min_\w+)=([^,)]+)", report.get_text(".python code"))
    return {name: float(value) for name, value in pairs}


def read_threshold_fields(report):
    return [report.get_field(f"Minimum {name}").input_value() for name in ("density", "distance")]


@pytest.fixture(scope="module")
def uneven_rows(blobs):
    """Large clusters whose inner points have a higher γ than the centers of remote small ones."""
    random = np.random.default_rng(0)
    small = [random.normal((30 + 4 * index, 0), 0.3, (12, 2)) for index in range(4)]
    return np.vstack([blobs, *small, random.normal((3000, 0), 0.3, (12, 2))])


def test_dragging_a_knob_sets_thresholds_that_match_recut(open_report, blobs, model):
    report = open_report(model, command=["crestline", "cluster", "my data.csv"])
    counts = set()
    for line, values in [("horizontal", (0, 6)), ("vertical", (2, 1)), ("horizontal", (0, 0.8))]:
        knob = report.get_center(f".{line} .knob")
        report.drag_mouse(knob, report.locate_values("cut-panel", *values))
        thresholds = read_thresholds(report)
        expected = model.recut(**thresholds)
        assert_array_equal(report.download_labels(), expected.labels_)
        assert_array_equal(report.run_python_snippet(X=blobs), expected.labels_)
        assert list(map(float, read_threshold_fields(report))) == list(thresholds.values())
        counts.add(expected.n_clusters_)
    assert len(counts) > 1
    assert thresholds == pytest.approx({"min_density": 2, "min_delta": 0.8}, abs=0.1)
    assert report.get_text(".command code") == (
        "crestline cluster 'my data.csv' -o clustered.csv "
        "--min-density {min_density:g} --min-delta {min_delta:g}".format(**thresholds)
    )


def test_clicking_adds_and_removes_centers_except_the_last(open_report, model):
    model = model.recut(n_clusters=4)
    report = open_report(model)
    root, second, *others, fifth = np.argsort(-model.gamma_)[:5]
    for clicked, centers in [
        (fifth, [root, second, *others, fifth]),
        (second, [root, *others, fifth]),
        (root, [*others, fifth]),
    ]:
        report.click_pixel(locate_row(report, model, clicked))
        assert f"center_indices={sorted(map(int, centers))}" in report.get_text(".python code")
        assert_array_equal(report.download_labels(), model.recut(center_indices=centers).labels_)
    report.click_button("Reset")
    assert_array_equal(report.download_labels(), model.labels_)

    report.enter_number("Centres", 1)
    report.click_pixel(locate_row(report, model, root))
    assert "only centre" in report.get_text(".cut-panel .hint")
    assert not report.download_labels().any()


def test_root_remains_a_center_beside_an_unranked_center(open_report, model, monkeypatch):
    monkeypatch.setattr(forest, "MAX_RANKED_POINTS", 2)
    report = open_report(model.recut(n_clusters=2))
    centers = np.argsort(-model.gamma_)[:3]
    report.click_pixel(locate_row(report, model, centers[2]))
    report.click_pixel(locate_row(report, model, centers[0]))
    assert "stays a centre" in report.get_text(".cut-panel .hint")
    assert_array_equal(report.download_labels(), model.recut(center_indices=centers).labels_)


@pytest.mark.parametrize("includes_root", [True, False])
def test_stepping_the_count_merges_clusters_and_returns_to_the_fit(
    open_report, uneven_rows, includes_root
):
    model = DensityPeaks(5, cutoff=0.5).fit(uneven_rows)
    gamma_order = np.argsort(-model.gamma_)
    centers = gamma_order[[0 if includes_root else 1, 2, 3, 20, 40]]
    model = model.recut(center_indices=centers)
    report = open_report(model)
    labels = {}
    for count in (4, 2, 5, 6, 7):
        report.enter_number("Centres", count)
        labels[count] = report.download_labels()
        assert_array_equal(report.run_python_snippet(X=uneven_rows), labels[count])
        assert labels[count].max() + 1 == count
    assert_array_equal(labels[5], model.labels_)
    for coarse, fine in pairwise(sorted(labels)):
        assert len(set(zip(labels[coarse], labels[fine], strict=True))) == fine


def test_unused_thresholds_are_marked_and_undo_restores_picked_centers(open_report, model):
    report = open_report(model)
    assert read_threshold_fields(report) == ["", ""]
    assert report.count_elements(".drag-line.inactive") == 2
    report.click_pixel(report.get_center(".cut-panel .center", 1))
    picked_labels = report.download_labels()
    assert picked_labels.max() == 3

    knob = report.get_center(".horizontal .knob")
    report.drag_mouse(knob, knob + np.array([0, 2]))  # A tremor during a click is not a drag.
    assert_array_equal(report.download_labels(), picked_labels)
    report.drag_mouse(knob, knob - np.array([0, 200]))
    dragged = read_thresholds(report)
    assert report.count_elements(".drag-line.inactive") == 0
    report.click_button("Undo")
    assert_array_equal(report.download_labels(), picked_labels)
    assert read_threshold_fields(report) == ["", ""]
    report.click_button("Redo")
    assert read_thresholds(report) == dragged
    report.press_keys("Control+z", "Control+z")
    assert_array_equal(report.download_labels(), model.labels_)


def test_threshold_far_below_the_maximum_moves_by_knob_and_by_small_steps(open_report, uneven_rows):
    model = DensityPeaks(min_density=1, min_delta=2, cutoff=0.5).fit(uneven_rows)
    report = open_report(model)
    assert report.page.get_by_label("Log").is_checked()
    report.page.get_by_label("Log").uncheck()
    report.page.locator(".horizontal").focus()
    report.press_keys("ArrowDown")
    assert read_thresholds(report)["min_delta"] == 1.82
    for is_logarithmic in (False, True):
        report.page.get_by_label("Log").set_checked(is_logarithmic)
        report.wait_for_frame()
        before = read_thresholds(report)["min_delta"]
        knob = report.get_center(".horizontal .knob")
        report.drag_mouse(knob, knob - np.array([0, 25]))
        assert read_thresholds(report)["min_delta"] > 1.2 * before
        assert_array_equal(report.download_labels(), model.recut(**read_thresholds(report)).labels_)


def test_headline_and_table_omit_a_cluster_that_is_all_halo(open_report, model):
    candidates = (model.recut(n_clusters=count, halo=True) for count in range(6, 80))
    recut = next(cut for cut in candidates if len(set(cut.labels_) - {-1}) < cut.n_clusters_)
    report = open_report(recut)
    labels = sorted(set(report.download_labels()) - {-1})
    assert report.get_text("h1") == f"{len(labels)} clusters in 600 rows"
    assert report.get_text(".empty-note").endswith("all halo.")
    assert report.get_texts("tbody .name") == [*map(str, labels), "None (−1)"]


def fit_edge_case(name, blobs):
    random = np.random.default_rng(0)
    grid = np.indices((14, 14)).reshape(2, -1).T
    X, weights, parameters = {
        "ties": (random.permutation(np.vstack([grid, grid + 30])), None, {"density": "cutoff"}),
        "duplicates": (blobs.round(), None, {"cutoff": 1.5}),
        "weights": (blobs.round(1), random.choice([0, 0.1, 0.3, 2], len(blobs)), {}),
        "gamma": (blobs, None, {"follow": "gamma", "centers": "jump"}),
        "huge": (blobs * 1e160, None, {"density": "knn", "metric": "manhattan"}),
        "tiny": (blobs * 1e-160, None, {"min_delta": 3.14159265e-160}),
        "wide": (random.standard_normal((300, 6)), None, {"cutoff_quantile": 0.1}),
    }[name]
    return X, weights, DensityPeaks(**parameters).fit(X, sample_weight=weights)


@pytest.mark.parametrize("name", ["ties", "duplicates", "weights", "gamma", "huge", "tiny", "wide"])
def test_count_halo_and_thresholds_match_recut(open_report, blobs, name):
    X, weights, model = fit_edge_case(name, blobs)
    report = open_report(model)

    def download_reproducible_labels():
        labels = report.download_labels()
        assert_array_equal(labels, report.run_python_snippet(X=X, weights=weights))
        return labels

    assert_array_equal(download_reproducible_labels(), model.labels_)
    report.enter_number("Centres", 23)
    assert download_reproducible_labels().max() == 22
    report.page.get_by_label("Leave out halo").check()
    assert download_reproducible_labels().min() == -1
    # These have the most digits that the page allows, and lie at a row's own values.
    row = np.argsort(-model.gamma_)[12]
    min_density, min_delta = (float(f"{v[row]:.4g}") for v in (model.density_, model.delta_))
    report.enter_number("Minimum density", min_density)
    report.enter_number("Minimum distance", min_delta)
    expected = model.recut(min_density=min_density, min_delta=min_delta, halo=True)
    assert_array_equal(download_reproducible_labels(), expected.labels_)


def test_large_model_has_only_its_fitted_halo(open_report, blobs, model, monkeypatch):
    monkeypatch.setitem(forest.MAX_POINTS_WITH_HALO, True, 10)
    model = model.recut(halo=True)
    assert (model.labels_ < 0).any()
    report = open_report(model)
    assert_array_equal(report.download_labels(), model.labels_)
    report.enter_number("Centres", 6)
    assert "fitted clusters only" in report.get_text(".cut-panel .hint")
    expected = model.recut(n_clusters=6, halo=False).labels_
    assert_array_equal(report.download_labels(), expected)
    assert_array_equal(report.run_python_snippet(X=blobs), expected)


def test_keyboard_reaches_every_control(open_report, model):
    report = open_report(model.recut(n_clusters=3))

    def tab_to(name):
        for _ in range(50):
            report.page.keyboard.press("Tab")
            focused = "document.activeElement.ariaLabel ?? document.activeElement.textContent"
            if report.page.evaluate(focused).startswith(name):
                return
        raise AssertionError(f"Tab never reaches {name}")

    gamma_order = np.argsort(-model.gamma_)
    tab_to("Decision graph")
    report.press_keys("+", "+", "+")
    report.press_keys(*["ArrowRight"] * 5, "Enter")
    assert f"Row {gamma_order[4]}" in report.get_tooltip()
    assert report.is_in_plot("cut-panel", report.get_center(".cut-panel .hover-ring"))
    assert f"={sorted(gamma_order[[0, 1, 2, 4]].tolist())}" in report.get_text(".python code")

    tab_to("Minimum distance")
    report.press_keys("ArrowUp")
    before = read_thresholds(report)["min_delta"]
    report.press_keys("Shift+ArrowUp")
    assert read_thresholds(report)["min_delta"] == pytest.approx(1.5 * before, rel=0.01)

    tab_to("Centres")
    report.press_keys("Home", "ArrowRight")
    tab_to("Download")
    with report.page.expect_download() as download:
        report.press_keys("Enter")
    labels = np.loadtxt(download.value.path(), int, delimiter=",", skiprows=1)[:, 1]
    assert_array_equal(labels, model.recut(n_clusters=2).labels_)
