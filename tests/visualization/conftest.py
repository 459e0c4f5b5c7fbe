import itertools
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from support.report_page import ReportPage

import crestline

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.fixture(scope="session")
def blobs():
    """Five Gaussian clusters of different sizes, two of which touch, in shuffled rows."""
    random = np.random.default_rng(4)
    means = np.repeat([(0, 0), (4.2, 0), (14, 3), (3, 11), (13, 12)], [200, 150, 120, 80, 50], 0)
    return random.permutation(means + random.standard_normal(means.shape))


@pytest.fixture(scope="session")
def model(blobs):
    return crestline.DensityPeaks(5).fit(blobs)


@pytest.fixture(scope="session")
def customers(blobs, model):
    """A table for `blobs`. Its plan is "Basic" in 92% of cluster 0, but not at its center."""
    plans = np.array(["Basic", "Plus", "Pro", "Plus", "Pro"], object)[model.labels_]
    members = np.flatnonzero(model.labels_ == 0)
    by_density = members[np.argsort(-model.density_[members])]
    plans[by_density[: round(0.08 * len(members))]] = "Trial"
    income = (40_000 + 3000 * blobs[:, 1]).round()
    income[0] = 1e9
    return pd.DataFrame(
        {
            "customer": [f"C{row:04}" for row in range(len(blobs))],
            "region": np.array(["north", "south", "east"])[np.arange(len(blobs)) % 3],
            "age": np.where(np.arange(len(blobs)) % 50, (30 + 2 * blobs[:, 0]).round(), np.nan),
            "income": income,
            "plan": plans,
        }
    )


# The scope is not the session, because Playwright runs an event loop in this thread.
@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    # The headless shell opens a page in a third of the time, because it draws no window.
    names = "chromium-headless-shell", "chromium", "chromium-browser"
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not on the path")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a report file, or a model's report. Any console message or request fails the test."""
    file_numbers = itertools.count()
    reports = []

    def open_report(source, *, window=None, **options):
        path = source
        if not isinstance(source, Path):
            path = crestline.report(source, tmp_path / f"{next(file_numbers)}.html", **options)
        settings = {"viewport": {"width": 1280, "height": 900}, "offline": True} | (window or {})
        reports.append(ReportPage(browser.new_page(**settings), path))
        return reports[-1]

    yield open_report
    for report in reports:
        report.page.close()
    assert [error for report in reports for error in report.errors] == []
