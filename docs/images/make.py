"""Draw the manual's images from generated data: python docs/images/make.py [DIRECTORY].

The screenshot of the report requires Playwright, and Chromium on the path.
"""

import contextlib
import io
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import crestline
from crestline import plot
from crestline.cli.commands.demo import generate_shapes


def save_png(content, path):
    """Reduce a PNG to 256 colors, which makes it much smaller and looks the same."""
    image = Image.open(io.BytesIO(content)).convert("RGB")
    image.quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def save_figure(figure, path):
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=130)
    save_png(buffer.getvalue(), path)


def generate_blobs():
    """Return seven Gaussian clusters of different sizes and shapes, some of which touch."""
    random = np.random.default_rng(3)
    means = [(2, 2), (7.4, 3), (14, 2.5), (3, 9.5), (9.5, 10), (15, 8.5), (14.2, 12.6)]
    sizes = [700, 550, 600, 450, 800, 350, 250]
    blobs = []
    for mean, size in zip(means, sizes, strict=True):
        shear = np.eye(2) + random.uniform(-0.3, 0.3, (2, 2))
        blobs.append(mean + random.standard_normal((size, 2)) @ shear * np.sqrt(size / 600))
    return random.permutation(np.vstack(blobs)).round(3)


def fit_customers():
    """Run the first example of figures.md, and return its model and table."""
    page = Path(__file__).parents[1] / "figures.md"
    code = page.read_text("utf-8").split("```python\n")[1].split("```")[0]
    variables = {}
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        exec(code, variables)
    return variables["model"], variables["customers"]


def draw_methods(X, shape_names):
    """Draw each estimator on data that suits it."""
    y = np.full(len(X), None)
    suggested_rows = crestline.suggest(X, 12)
    y[suggested_rows] = shape_names[suggested_rows]
    models = {
        "AutoPeaks()": crestline.AutoPeaks().fit(X),
        "DensityPeaks(halo=True)": crestline.DensityPeaks(halo=True).fit(generate_blobs()),
        "DirectionCentrality()": crestline.DirectionCentrality().fit(X),
        "SeededPeaks(), 12 labels": crestline.SeededPeaks().fit(X, y),
    }
    figure = Figure((11, 7.6), layout="constrained")
    for ax, (name, model) in zip(figure.subplots(2, 2).flat, models.items(), strict=True):
        plot.clusters(model, ax=ax).set(xlabel="", ylabel="", xticks=[], yticks=[])
        ax.spines[:].set(visible=True, color="0.8")
        ax.set_title(name, loc="left", size="medium", weight="bold")
    return figure


def capture_report(model, table):
    """Return a PNG of the report, down to its heatmap."""
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as directory, sync_playwright() as driver:
        path = crestline.report(model, f"{directory}/report.html", table=table, title="Customers")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 720})
        page.goto(path.as_uri())
        page.wait_for_selector(".scatter .cluster-label")
        box = page.locator(".heatmap").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1200, "height": box["y"] + box["height"] + 11}
        return page.screenshot(clip=clip, full_page=True)


def main(directory):
    x, y, shape_names = (column.to_numpy() for column in generate_shapes().columns)
    X = np.column_stack([x, y])
    for name, model in [
        ("auto-peaks", crestline.AutoPeaks().fit(X)),
        ("density-peaks", crestline.DensityPeaks().fit(generate_blobs())),
    ]:
        figure = plot.overview(model, columns=["x", "y"], figure=Figure())
        figure.set_figheight(5.4)
        save_figure(figure, directory / f"{name}.png")
    save_figure(draw_methods(X, shape_names), directory / "methods.png")
    model, customers = fit_customers()
    save_figure(plot.overview(model, table=customers, figure=Figure()), directory / "overview.png")
    if shutil.which("chromium"):
        save_png(capture_report(model, customers), directory / "report.png")
    else:
        print("Chromium is not on the path, so report.png was not drawn.", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
