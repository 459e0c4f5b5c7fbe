"""The behavior of the report that all methods share."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.colors import to_rgb
from support.report_page import PHONE

from crestline import DensityPeaks
from crestline.io.writers.delimited import escape_formulas
from crestline.visualization.palette import PALETTE
from crestline.visualization.report import data

MARKUP = "</script><b>bold</b><!--<img src=x>"


@pytest.fixture(scope="module")
def isolated_row(model):
    """A row that is far from all others, so that the pointer cannot hit another."""
    return int(model.density_.argmin())


def find_palette_index(pixel):
    errors = np.abs(np.array([to_rgb(color) for color in PALETTE]) * 255 - pixel[:3]).max(axis=1)
    assert errors.min() < 8
    return errors.argmin()


def test_rows_are_drawn_at_their_ticks_and_keep_their_colors(open_report, blobs, model):
    report = open_report(model)
    rows = [min(np.flatnonzero(model.labels_ == c), key=model.density_.item) for c in range(5)]
    pixels = [report.locate_values("scatter", *blobs[row]) for row in rows]
    assert [find_palette_index(report.get_dot_color(pixel)) for pixel in pixels] == [0, 1, 2, 3, 4]

    report.click_pixel(report.get_center(".cut-panel .center", 1))
    assert list(report.download_labels()[rows]) == [0, 0, 1, 2, 3]
    assert [find_palette_index(report.get_dot_color(pixel)) for pixel in pixels] == [0, 0, 2, 3, 4]


def test_tooltip_shows_the_id_and_cells(open_report, blobs, model, isolated_row):
    frame = pd.DataFrame(blobs.round(3), columns=["width", "depth"]).assign(note=np.nan)
    frame.index = [f"{row:05}" for row in range(len(blobs))]
    report = open_report(model, table=frame, columns=["width", "depth"], row_numbers=range(2, 602))
    row = isolated_row
    text = report.get_tooltip(report.locate_values("scatter", *blobs[row]))
    for expected in (f"{row:05}", f"Row {row + 2}", f"Cluster {model.labels_[row]}"):
        assert expected in text
    assert f"width\n{frame.width.iloc[row]}\n" in text
    assert "nan" not in text
    expected_pixel = report.locate_values("cut-panel", model.density_[row], model.delta_[row])
    assert report.get_center(".cut-panel .hover-ring") == pytest.approx(expected_pixel, abs=1.5)
    header, first_row, *_ = report.download_rows()
    assert header == ["row", "index", "cluster"]
    assert first_row == ["2", "00000", str(model.labels_[0])]


def test_markup_stays_text(open_report, blobs, model, isolated_row):
    table = {
        MARKUP + "id": [f"{MARKUP}{row}" for row in range(len(blobs))],
        "bytePlanes": np.where(model.labels_ == 0, "other", MARKUP),
    }
    report = open_report(
        model, table=table, columns=[MARKUP, "{y}"], title=MARKUP, command=[MARKUP], notes=[MARKUP]
    )
    assert MARKUP in report.get_tooltip(report.locate_values("scatter", *blobs[isolated_row]))
    for selector in (".top p", ".top .note", ".row-name", ".cluster-table tbody", ".command code"):
        assert MARKUP in report.get_text(selector)
    assert MARKUP in report.page.title()
    assert MARKUP in report.page.locator(".scatter .axes").text_content()
    assert report.count_elements("b, img") == 0


def test_download_escapes_ids_as_the_command_does(open_report):
    ids = ['a,"b"', "two\nlines", "Zoë 北京", "007", "-5", "+44 20 7946", "=1+1", "@sum", "-2+3"]
    model = DensityPeaks(1).fit(np.arange(9.0)[:, None])
    header, *rows = open_report(model, table={"cluster": ids}).download_rows()
    assert header == ["row", "id", "cluster"]
    downloaded = [row[1] for row in rows]
    assert downloaded == escape_formulas(pa.array(ids)).to_pylist()
    assert downloaded == [*ids[:6], "'=1+1", "'@sum", "'-2+3"]


def test_large_table_omits_columns_and_is_described_from_a_sample(open_report, monkeypatch):
    monkeypatch.setattr(data, "BYTES_PER_MILLION_ROWS", 800_000)
    random = np.random.default_rng(0)
    X = np.vstack([random.random((24_999, 2)), [2, 2]])
    model = DensityPeaks(3, density="knn").fit(X)
    table = {
        "long": [random.bytes(40).hex() for _ in range(12_500)] * 2,
        "id": np.arange(25_000) * 3,
        "side": np.where(X[:, 0] < 0.3, "left", "right"),
    }
    report = open_report(model, table=table)
    text = report.get_tooltip(report.locate_values("scatter", 2, 2))
    assert text.startswith(str(24_999 * 3))
    assert "1 more column not in this page" in text
    assert report.path.stat().st_size < 950_000
    assert [int(row[1]) for row in report.download_rows()[1:]] == list(table["id"])
    assert "estimated from a sample" in report.get_text(".cluster-table .hint")
    shares = pd.Series(table["side"][model.labels_ == 0]).value_counts(normalize=True)
    report.page.get_by_label("Make-up by").select_option("side")
    level, percent = report.get_text("tbody .make-up").split("%")[0].split(" (")
    assert float(percent) == pytest.approx(100 * shares[level], abs=2)
    report.enter_number("Centres", 2)
    report.page.wait_for_selector(".cluster-table[aria-busy=false]")
    assert len(report.get_texts("tbody .size")) == 2


def test_zoom_and_pan_keep_rows_under_the_pointer(open_report, blobs, model, isolated_row):
    report = open_report(model)
    pixel = report.locate_values("scatter", *blobs[isolated_row])
    distance = np.hypot(*(report.locate_values("scatter", 7, 7) - pixel))
    report.page.mouse.move(*pixel)
    report.page.mouse.wheel(0, -200)
    report.page.wait_for_selector(".scatter .zoomed")
    assert report.locate_values("scatter", *blobs[isolated_row]) == pytest.approx(pixel, abs=3)
    assert np.hypot(*(report.locate_values("scatter", 7, 7) - pixel)) > 1.5 * distance
    middle = report.get_center(".scatter .area")
    report.drag_mouse(pixel, middle)
    assert f"Row {isolated_row}\n" in report.get_tooltip(middle + 1)
    report.press_keys("0")
    assert report.locate_values("scatter", *blobs[isolated_row]) == pytest.approx(pixel, abs=1)


def test_enter_pans_a_zoomed_plot_to_each_center(open_report, model):
    report = open_report(model)
    report.page.locator(".scatter .area").focus()
    report.press_keys("+", "+", "+")
    for row, center in zip(model.center_indices_, model.cluster_centers_, strict=True):
        report.press_keys("Enter")
        assert report.get_tooltip().startswith(f"Row {row}\n")
        assert report.is_in_plot("scatter", report.locate_values("scatter", *center))


def test_table_selects_a_cluster_and_escape_clears_it(open_report, blobs, model, isolated_row):
    report = open_report(model)
    assert report.get_texts("tbody .size") == list(map(str, np.bincount(model.labels_)))
    halo_sizes = np.bincount(model.labels_, model.halo_).astype(int)
    assert report.get_texts("tbody .flagged") == list(map(str, halo_sizes))
    assert report.get_texts(".row-name") == [f"row {row}" for row in model.center_indices_]

    def get_opacity():
        return report.get_dot_color(report.locate_values("scatter", *blobs[isolated_row]))[3]

    opacity = get_opacity()
    report.page.locator("tbody .size").nth((int(model.labels_[isolated_row]) + 1) % 5).click()
    report.wait_for_frame()
    assert report.count_elements(".scatter .zoomed") == 1
    report.click_button("Show everything: clusters")
    assert get_opacity() < opacity / 4
    report.press_keys("Escape")
    assert get_opacity() == opacity


def test_selecting_a_small_hidden_cluster_shows_it(open_report):
    random = np.random.default_rng(0)
    X = np.vstack([random.normal(0, 1, (4000, 2)), random.normal(50, 0.1, (4, 2))])
    coordinates = np.vstack([X[:4000], X[4000:] - 50])  # The small cluster is under the large one.
    report = open_report(DensityPeaks(2, cutoff=1).fit(X), coordinates=coordinates, window=PHONE)
    report.page.locator("tbody .name button").nth(1).tap()
    report.wait_for_frame()
    pixels = [report.locate_values("scatter", *point) for point in coordinates[4000:]]
    assert np.ptp(pixels, axis=0).max() > 100
    assert all(0 < y < 760 for _, y in pixels)
    assert [find_palette_index(report.get_dot_color(pixel)) for pixel in pixels] == [1] * 4


def test_pile_of_rows_does_not_shrink_an_isolated_dot(open_report):
    X = np.vstack([np.zeros((30_000, 2)), [[1, 1], [2, 2]]])
    report = open_report(DensityPeaks(1, cutoff=1).fit(X))
    assert report.get_dot_color(report.locate_values("scatter", 1, 1) + np.array([2, 0]))[3] > 100


def test_table_shows_its_last_row_and_the_ends_of_long_ids(open_report, model):
    model = model.recut(n_clusters=45)
    table = {"id": [f"{'experiment/' * 12}{row}" for row in range(600)]}
    report = open_report(model, table=table)
    report.click_button("Show more (15 not listed)")
    names = report.get_texts(".row-name")
    assert [name.rpartition("/")[2] for name in names] == list(map(str, model.center_indices_))
    is_clipped = (
        "node => node.scrollHeight > node.clientHeight || node.scrollWidth > node.clientWidth"
    )
    assert not report.page.locator(".cluster-table .scroll").evaluate(is_clipped)


def test_narrow_window_needs_no_horizontal_scrolling(open_report, model, customers):
    window = {"viewport": {"width": 340, "height": 700}, "has_touch": True}
    table = customers.assign(customer=[f"{row:080}" for row in range(600)])
    report = open_report(model, window=window, title="x" * 90, table=table)
    for card in ("cut-panel", "scatter"):
        assert report.page.locator(f".{card} .area").bounding_box()["width"] > 200
    report.page.touchscreen.tap(*report.get_center(".cut-panel .center"))
    assert report.get_text("h1").startswith("4 clusters")
    assert report.page.evaluate("document.documentElement.scrollWidth") == 340


def test_theme_follows_the_system_until_toggled(open_report, model):
    report = open_report(model, window={"color_scheme": "dark"})

    def is_light():
        color = report.page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(color[4:].split(",")[0]) > 128

    assert not is_light()
    report.click_button("Light / dark")
    assert is_light()


def test_numeric_column_replaces_an_axis_even_with_na(open_report, blobs, isolated_row):
    X = pd.DataFrame(np.c_[blobs, blobs.sum(axis=1) / 10], columns=["a", "b", "c"])
    model = DensityPeaks(5).fit(X)
    with_na = X.assign(a=X.a.astype(str).mask(X.index.isin(model.center_indices_[:1]), "NA"))
    for table, center_count in [(None, 5), (with_na, 4)]:
        report = open_report(model, table=table)
        assert "Principal component 1" in report.page.locator(".scatter .axes").text_content()
        for axis, name in [("x axis", "b"), ("y axis", "a")]:
            report.page.get_by_label(axis).select_option(name)
            report.page.wait_for_selector(f".scatter .axis-label:text-is('{name}')")
        text = report.get_tooltip(report.locate_values("scatter", *X.loc[isolated_row, ["b", "a"]]))
        assert text.startswith(f"Row {isolated_row}\n")
        assert f"c\n{X.c[isolated_row]}" in text
        assert report.count_elements(".scatter .center") == center_count
