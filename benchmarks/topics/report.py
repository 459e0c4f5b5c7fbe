"""The size and speed of the report and the figures, for a million rows."""

import io
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import crestline
from benchmarks.harness import expect_at_most, import_optional, make_mixture, measure_time

ROW_COUNT = 1_000_000
# With four columns the page holds two layouts: the neighbor graph and principal components.
CASES = (("DensityPeaks", 2), ("AutoPeaks", 2), ("DirectionCentrality", 2), ("DensityPeaks", 4))

# The scripts return milliseconds until the end of the frame that shows the result.
DRAW_SCRIPT = """async () => {
    const waitForFrame = () => new Promise(requestAnimationFrame);
    while (!document.querySelector(".scatter .cluster-label")) await waitForFrame();
    await waitForFrame();
    await new Promise(setTimeout);
    return performance.now();
}"""
RECOLOR_SCRIPT = """async (step) => {
    const slider = document.querySelector("input[type=range]");
    const code = document.querySelector("code");
    const previousCode = code.textContent;
    const start = performance.now();
    slider.valueAsNumber += step;
    slider.dispatchEvent(new Event("input"));
    await new Promise(requestAnimationFrame);
    await new Promise(setTimeout);
    if (code.textContent === previousCode) throw new Error("The slider changed nothing.");
    const recolorTime = performance.now() - start;
    while (document.querySelector("[aria-busy=true]")) await new Promise(requestAnimationFrame);
    await new Promise(setTimeout);
    return [recolorTime, performance.now() - start];
}"""


def run_benchmark():
    ids = [f"cell-{row}" for row in range(ROW_COUNT)]
    for method, column_count in CASES:
        X = make_mixture(ROW_COUNT, column_count)
        columns = ["x", "y", "z", "w"][:column_count]
        kinds = np.array(["a", "b", "c", "d", "e"])[(X[:, 0] // 25).astype(int)]
        table = {"id": ids, **dict(zip(columns, X.T, strict=True)), "kind": kinds}
        # The k-NN density shortens the fit, which is not measured.
        parameters = {"density": "knn"} if column_count > 2 else {}
        model = getattr(crestline, method)(**parameters).fit(X)
        name = f"{method}, {ROW_COUNT:,} × {column_count}"
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "report.html")
            write_report = partial(crestline.report, model, path, table=table, columns=columns)
            yield expect_at_most(f"{name}: report written", measure_time(write_report, 1), unit="s")
            yield expect_at_most(f"{name}: report size", path.stat().st_size / 1e6, 25, unit="MB")
            draw_time, recolor_time, table_time = measure_browser_times(path)
        yield expect_at_most(f"{name}: report drawn", draw_time, 3, unit="s")
        yield expect_at_most(f"{name}: report recoloured", recolor_time, 0.1, unit="s")
        yield expect_at_most(f"{name}: report tables updated", table_time, unit="s")
        overview_time = measure_time(partial(render_overview, model), 1)
        yield expect_at_most(f"{name}: overview as PNG", overview_time, unit="s")


def render_overview(model):
    crestline.plot.overview(model, figure=Figure()).savefig(io.BytesIO(), dpi=150)


def measure_browser_times(path):
    """Return the seconds to the first picture, and from a slider step to the plots and tables."""
    playwright = import_optional("playwright.sync_api")
    executable = shutil.which("chromium")
    if playwright is None or executable is None:
        return None, None, None
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=executable)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(path.as_uri(), wait_until="commit")
        draw_time = page.evaluate(DRAW_SCRIPT)
        step_times = [page.evaluate(RECOLOR_SCRIPT, step) for step in (-1, -1, -1, 1, 1, 1)]
    return draw_time / 1000, *(np.median(step_times, axis=0) / 1000).tolist()
