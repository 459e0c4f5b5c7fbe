"""The main flows of the report, in Firefox."""

import re
import shutil

import numpy as np
import pytest
from support.firefox import launch_firefox, wait_until

import crestline

# WebDriver's code points for keys.
TAB = "\ue004"
ESCAPE = "\ue00c"
ARROW_DOWN = "\ue015"


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    pytest.importorskip("websockets")
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        pytest.skip("Firefox is not on the path")
    with launch_firefox(executable, tmp_path_factory.mktemp("firefox")) as page:
        yield page
    assert page.errors == []


def download_labels(firefox):
    return [int(row[-1]) for row in firefox.download_rows()[1:]]


# First, because it needs the pointer and the keyboard focus of a new browser.
def test_keyboard_reaches_the_least_sure_rows(firefox, blobs, model, customers, tmp_path):
    seeded = crestline.SeededPeaks().fit(blobs, np.where(np.arange(600) < 30, model.labels_, -1))
    firefox.open_report(crestline.report(seeded, tmp_path / "report.html", table=customers))
    firefox.click_element("input[type=range]")
    firefox.press_key(TAB)
    firefox.press_key(ARROW_DOWN)
    expected = customers.customer[np.argsort(seeded.confidence_, kind="stable")[1]]
    wait_until(lambda: firefox.get_text(".tooltip").startswith(expected))
    assert firefox.download_rows()[0] == ["row", "customer", "confidence", "cluster"]


def test_centers_thresholds_undo_and_selection(firefox, model, customers, tmp_path):
    firefox.open_report(crestline.report(model, tmp_path / "report.html", table=customers))
    assert firefox.get_text("tbody .make-up").strip() == "Basic (92%), Trial (8%)"
    assert "income" in firefox.get_text(".heatmap")
    firefox.click_element(".cut-panel .center")
    picked = model.recut(center_indices=model.center_indices_[1:])
    assert download_labels(firefox) == list(picked.labels_)

    firefox.drag_element(".horizontal .knob", dy=-200)
    pairs = re.findall(r"(min_\w+)=([^,)]+)", firefox.get_text(".python code"))
    thresholds = {name: float(value) for name, value in pairs}
    assert len(thresholds) == 2
    assert download_labels(firefox) == list(model.recut(**thresholds).labels_)
    firefox.click_element(".top .button-group button")
    assert download_labels(firefox) == list(picked.labels_)

    is_zoomed = "!!document.querySelector('.scatter .zoomed')"
    firefox.click_element("tbody tr:last-child .size")
    assert firefox.evaluate_script(is_zoomed)
    firefox.press_key(ESCAPE)
    assert not firefox.evaluate_script(is_zoomed)


@pytest.mark.parametrize("name", ["AutoPeaks", "DirectionCentrality"])
def test_dragging_the_line_recuts(firefox, blobs, tmp_path, name):
    model = getattr(crestline, name)().fit(blobs)
    firefox.open_report(crestline.report(model, tmp_path / "report.html"))
    firefox.drag_element(".knob", dx=-100, dy=60)
    variables = {"crestline": crestline, "X": blobs}
    exec(firefox.get_text(".python code"), variables)
    assert download_labels(firefox) == list(variables["labels"]) != list(model.labels_)
