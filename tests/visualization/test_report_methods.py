"""The reports of the methods whose cuts are precomputed or fixed, by mouse and by touch."""

import io
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.report_page import PHONE

from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks, plot
from crestline.visualization.report import panels


@pytest.fixture(scope="module")
def seeded(blobs, model):
    """A model whose labels split one cluster between two classes, so that some rows are unsure."""
    y = np.full(len(blobs), None)
    y[model.center_indices_] = list("abcde")
    y[np.flatnonzero(model.labels_ == 0)[:2]] = ["f", "g"]
    return SeededPeaks().fit(blobs, y)


def test_ratio_line_recuts(open_report, blobs):
    X = np.vstack([blobs, blobs[:40]])
    model = DirectionCentrality(ratio=0.875, denoise="lof").fit(X)
    report = open_report(model, command=["crestline", "-o", "a.csv"])
    assert_array_equal(report.download_labels(), model.labels_)
    assert_array_equal(report.run_python_snippet(X=X), model.labels_)

    knob = report.get_center(".knob")
    report.drag_mouse(knob, [report.locate_values("cut-panel", 0.33, 1)[0], knob[1]])
    report.page.locator(".drag-line").focus()
    for ratio, key in [(0.33, "ArrowRight"), (0.34, "ArrowLeft")]:
        expected = model.recut(ratio=ratio).labels_
        assert_array_equal(report.download_labels(), expected)
        assert_array_equal(report.run_python_snippet(X=X), expected)
        report.press_keys(key)
    command = f"crestline -o a.csv --n-neighbors {model.n_neighbors_} --ratio 0.33"
    assert report.get_text(".command code") == command
    recut = model.recut(ratio=0.33)
    assert report.get_text("tbody .flagged") == str((~recut.interior_ & (recut.labels_ == 0)).sum())


def test_large_data_has_fewer_ratios_and_the_field_snaps_to_them(open_report, blobs, monkeypatch):
    monkeypatch.setattr(panels, "MAX_RATIO_RECUT_ROWS", 7 * len(blobs))
    model = DirectionCentrality(ratio=0.75).fit(blobs)
    report = open_report(model)
    stored = set(re.findall(r'"parameters": {"ratio": ([\d.]+)', report.path.read_text()))
    assert sorted(stored) == ["0.6", "0.7", "0.74", "0.76", "0.8", "0.9", "1.0"]
    report.enter_number("Ratio", 0.87)
    assert report.get_field("Ratio").input_value() == "0.9"
    assert_array_equal(report.download_labels(), model.recut(ratio=0.9).labels_)


@pytest.mark.parametrize(
    "parameters", [{}, {"n_clusters": 3, "noise": True}, {"min_cluster_size": 45}], ids=str
)
def test_tree_line_recuts(open_report, blobs, parameters):
    X = np.vstack([blobs, np.random.default_rng(0).uniform(-8, 22, (80, 2))])
    weights = np.arange(len(X)) % 4
    model = AutoPeaks(**parameters).fit(X, sample_weight=weights)
    report = open_report(model)

    def assert_cut(**changes):
        expected = model.recut(**changes)
        assert_array_equal(report.download_labels(), expected.labels_)
        assert_array_equal(report.run_python_snippet(X=X, weights=weights), expected.labels_)
        assert report.get_texts(".row-name") == [f"row {row}" for row in expected.center_indices_]

    assert_cut()
    knob = report.get_center(".knob")
    report.drag_mouse(knob, knob - np.array([0, 2000]))
    assert_cut(n_clusters=1)
    report.page.locator(".drag-line").focus()
    report.press_keys("ArrowDown")
    assert report.count_elements(".cut-panel .center") == 2

    report.page.get_by_label("Leave out noise").click()
    assert_cut(n_clusters=2, noise=not model.noise)
    report.page.get_by_role("slider", name="Clusters").focus()
    report.press_keys("End")
    max_count = int(report.get_field("Clusters").input_value())
    assert max_count >= 5
    assert_cut(n_clusters=max_count, noise=not model.noise)
    assert (model.recut(noise=True).labels_ < 0).any()


def test_candidate_counts_are_buttons(open_report, blobs):
    model = AutoPeaks().fit(np.vstack([blobs, blobs + 100]))
    report = open_report(model)
    assert len(model.candidate_n_clusters_) > 1
    assert report.get_texts(".cut-panel button") == list(map(str, model.candidate_n_clusters_))
    for count in model.candidate_n_clusters_:
        report.click_button(f"{count} clusters")
        assert report.get_texts(".cut-panel [aria-pressed=true]") == [str(count)]
        assert_array_equal(report.download_labels(), model.recut(n_clusters=count).labels_)


def test_branch_that_is_all_noise_has_no_number(open_report):
    means = np.repeat([(1.1, 1.38), (0.5, 0.5), (1.6, 2.1)], [900, 600, 400], axis=0)
    models = (
        AutoPeaks(noise=True).fit(
            np.vstack([random.normal(means, 0.06), random.uniform(0, (2, 2.6), (250, 2))])
        )
        for random in map(np.random.default_rng, range(40))
    )
    model = next(m for m in models if m.n_clusters_ == 3 < m.recut(noise=False).n_clusters_)
    with_noise = model.recut(noise=False)
    assert [text.get_text() for text in plot.tree(model).texts] == ["0", "1", "2"]

    report = open_report(model)
    assert report.get_text("h1").startswith("3 clusters")
    assert report.count_elements(".cut-panel .center") == 3
    assert_array_equal(report.download_labels(), model.labels_)
    report.page.get_by_label("Leave out noise").uncheck()
    assert report.count_elements(".cut-panel .center") == with_noise.n_clusters_
    assert_array_equal(report.download_labels(), with_noise.labels_)


@pytest.mark.parametrize("estimator", [AutoPeaks, DirectionCentrality, DensityPeaks])
def test_touch_scrolls_over_a_plot_and_drags_a_line(open_report, blobs, estimator):
    report = open_report(estimator().fit(blobs), window=PHONE)
    fitted_code = report.get_text(".python code")
    start = report.get_center(".cut-panel .area") + np.array([0, 30])
    if report.count_elements(".vertical"):  # The finger must not start on the line.
        start[0] -= np.copysign(40, report.get_center(".vertical")[0] - start[0])
    report.drag_finger(start, start - np.array([0, 90]))
    assert report.page.evaluate("scrollY") > 40
    assert report.get_text(".python code") == fitted_code

    for line in ("vertical", "horizontal"):
        for selector in (f".{line} .knob", f".{line}") * report.count_elements(f".{line}"):
            scroll_position = report.page.evaluate("scrollY")
            code = report.get_text(".python code")
            start = report.get_center(selector)
            offset = [-30, 40] if estimator is AutoPeaks else [-20, -40]
            report.drag_finger(start, start + np.array(offset))
            assert report.page.evaluate("scrollY") == scroll_position
            assert report.get_text(".python code") != code


@pytest.mark.parametrize("estimator", [AutoPeaks, DirectionCentrality, DensityPeaks])
def test_right_button_does_not_recut(open_report, blobs, estimator):
    report = open_report(estimator().fit(blobs))
    fitted_code = report.get_text(".python code")
    middle = report.get_center(".cut-panel .area")
    report.click_pixel(middle, button="right")
    report.drag_mouse(report.get_center(".knob"), middle, button="right")
    assert report.get_text(".python code") == fitted_code
    report.drag_mouse(report.get_center(".knob"), middle)
    assert report.get_text(".python code") != fitted_code


def test_classes_keep_their_names(open_report, blobs, model):
    names = np.array(["<b>Iris</b>", "a, b", "Zoë", "=1+1", "7"], object)
    y = np.where(np.arange(len(blobs)) < 90, names[model.labels_], None)
    mislabeled_row = np.flatnonzero(model.labels_ == 2)[0]
    y[mislabeled_row] = names[0]
    model = SeededPeaks().fit(blobs, y)
    report = open_report(model)
    assert report.get_text("h1") == "5 classes in 600 rows"
    assert report.get_texts("tbody .name") == list(model.classes_)
    assert report.count_elements("b") == 0
    expected = [name.replace("=", "'=") for name in model.transduction_]
    assert [row[-1] for row in report.download_rows()[1:]] == expected
    assert_array_equal(report.run_python_snippet(X=blobs, y=y), model.transduction_)

    assert report.count_elements(".labeled-row") == 90
    tooltip = report.get_tooltip(report.locate_values("scatter", *blobs[mislabeled_row]))
    assert "labelled by you · contradicted" in tooltip


def test_least_sure_rows_are_listed_by_id_and_reached_by_keyboard(open_report, blobs, seeded):
    ids = np.array([f"s{row}" for row in range(len(blobs))])
    table = {"serial": np.arange(len(blobs))[::-1], "sample": ids}
    report = open_report(seeded, table=table, id_column="sample")
    order = np.argsort(seeded.confidence_, kind="stable")
    assert report.get_texts(".review-list .row-name") == list(ids[order[:100]])

    # The last bar is clipped, and must still show each class that has rows in it.
    assert "rows ↑" in report.page.locator(".confidence .annotation").text_content()
    boxes = report.page.locator(".confidence path[opacity]").evaluate_all(
        "bars => bars.map(bar => [bar.getBBox().x, bar.getBBox().y])"
    )
    tops = [top for left, top in boxes if left == max(boxes)[0]]
    assert len(tops) > 1
    assert min(tops) == pytest.approx(0, abs=1)

    report.click_button("Zoom in: clusters")
    report.page.get_by_role("slider", name="Unsure under").focus()
    report.press_keys("Tab", "ArrowDown", "ArrowDown")
    assert report.get_tooltip().startswith(f"{ids[order[2]]}Row {order[2]}")
    ring = report.get_center(".scatter .hover-ring")
    assert report.is_in_plot("scatter", ring)
    assert ring == pytest.approx(report.locate_values("scatter", *blobs[order[2]]), abs=2)

    header, *rows = report.download_rows()
    assert header == ["row", "sample", "confidence", "cluster"]
    assert_allclose([float(row[2]) for row in rows], seeded.confidence_, atol=0.00051)
    report.enter_number("Unsure under", 95)
    unsure_count = (seeded.confidence_ < 0.95).sum()
    assert report.get_text(".cut-panel .hint").startswith(f"{unsure_count} rows are")


def test_unsure_rows_are_visible_on_a_dark_background(open_report, blobs, seeded):
    report = open_report(seeded, window={"color_scheme": "dark"})
    report.enter_number("Unsure under", 100)
    for row in np.argsort(seeded.confidence_)[:5]:
        *color, alpha = report.get_dot_color(report.locate_values("scatter", *blobs[row]))
        assert np.mean(color) * alpha / 255 > 100  # The background is 27.


@pytest.mark.parametrize("X", [[[1, 2]], [[0, 0, 0]] * 3, [[0, 5], [1, 5], [9, 5]]], ids=str)
def test_smallest_inputs_render(open_report, X):
    for estimator in (AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks):
        model = estimator().fit(X, [0] + [-1] * (len(X) - 1))
        report = open_report(model)
        if estimator is DensityPeaks:
            report.page.get_by_label("Log").check()
        assert_array_equal(report.download_labels(), model.labels_)
        assert "NaN" not in report.page.locator(".cards").inner_html()
    plot.overview(model).savefig(io.BytesIO(), dpi=30)
