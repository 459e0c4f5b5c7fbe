"""The report explains the cut on screen, and agrees with Python, the command and the widget."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.command import get_json_summary, run_command

import crestline
from crestline import AutoPeaks, DensityPeaks
from crestline.description.describe import describe_clusters
from crestline.description.profiles import profile_clusters
from crestline.preprocessing.table_encoder import TableEncoder

# The part of a notebook that the widget uses. `addView` renders one more view of the same model.
NOTEBOOK_HOST = """async ({ _esm, ...state }) => {
    const listeners = [];
    window.sent = [];
    const model = {
        get: (name) => state[name],
        set(name, value) {
            state[name] = value;
            listeners.forEach((listener) => listener());
        },
        on: (_, listener) => listeners.push(listener),
        save_changes: () => sent.push(state.cut),
    };
    const module = await import(URL.createObjectURL(new Blob([_esm], { type: "text/javascript" })));
    window.addView = () => module.default.render({ model, el: document.body });
    await addView();
}"""


def read_heatmap(report):
    """Return each feature's values and signed color strengths, for the clusters on screen."""
    rows = report.page.locator(".heatmap tbody tr").evaluate_all(
        """rows => rows.map(({ cells }) => [cells[0].innerText,
            [...cells].slice(2).map(cell => [cell.innerText, cell.getAttribute("style")])])"""
    )
    heatmap = {}
    for name, cells in rows:
        values = [float(re.sub("[<>,%]", "", text)) for text, _ in cells]
        opacities = [float(re.search(r"/([\d.]+)", style)[1]) for _, style in cells]
        signs = [1 if "rgb(226" in style else -1 for _, style in cells]
        heatmap[name] = np.array(values), np.multiply(opacities, signs)
    return heatmap


def test_descriptions_and_make_up_follow_the_cut(open_report, model, customers):
    report = open_report(model, table=customers)
    fitted_lines = list(describe_clusters(model, customers).description)
    assert report.get_texts("tbody .description") == fitted_lines
    assert customers.plan[model.center_indices_[0]] == "Trial"
    assert report.get_text("tbody .make-up").strip() == "Basic (92%), Trial (8%)"
    report.page.get_by_label("Make-up by").select_option("region")
    shares = customers.region[model.labels_ == 0].value_counts(normalize=True)
    assert report.get_text("tbody .make-up").startswith(f"{shares.index[0]} ({shares.iloc[0]:.0%})")

    report.click_pixel(report.get_center(".cut-panel .center", 1))
    merged_line, *other_lines = report.get_texts("tbody .description")
    assert other_lines == fitted_lines[2:]
    assert f"low age (median {customers.age[model.labels_ < 2].median():g})" in merged_line


def test_heatmap_matches_python_for_any_cut(open_report, model, customers):
    report = open_report(model, table=customers)
    report.enter_number("Centres", 7)
    report.page.get_by_label("Leave out halo").check()
    profiles = profile_clusters(customers, report.download_labels())
    heatmap = read_heatmap(report)
    assert list(heatmap) == profiles.features
    for index, (values, strengths) in enumerate(heatmap.values()):
        expected = profiles.values[:, index] * (100 if profiles.is_fraction[index] else 1)
        assert values == pytest.approx(expected, abs=1)
        expected_strengths = 0.72 * np.clip(profiles.scores[:, index] / 2, -1, 1)
        assert strengths == pytest.approx(expected_strengths, abs=0.006)


def test_wide_table_keeps_separating_columns_and_offers_both_layouts(open_report, blobs):
    noise = np.random.default_rng(0).normal(0, 0.2, (len(blobs), 60))
    X = pd.DataFrame(np.c_[noise, blobs], columns=[f"gene {index}" for index in range(62)])
    model = DensityPeaks(5).fit(X)
    for table in (None, X):
        report = open_report(model, table=table)
        assert {"gene 60", "gene 61"} <= read_heatmap(report).keys()
        assert {"gene 60", "gene 61"} <= set(report.get_texts("[aria-label='x axis'] option"))
    assert "Neighbour graph 1" in report.page.locator(".scatter .axes").text_content()
    report.page.get_by_label("Layout").select_option("Principal components")
    report.page.wait_for_selector(".scatter .axis-label:has-text('Principal component 1')")


def test_text_clusters_show_keywords_and_examples(open_report, blobs, model):
    topics = np.array(["card", "refund", "transfer", "password", "invoice"])[model.labels_]
    table = pd.DataFrame(
        {"body": [f"What about my {t} from day {i}?" for i, t in enumerate(topics)]}
    )
    report = open_report(model, table=table, text_column="body")
    expected = describe_clusters(model, table, text_column="body")
    descriptions = report.get_texts("tbody .description")
    assert [text.split("\n")[0] for text in descriptions] == list(expected.description)
    assert descriptions[1].startswith("refund")
    assert " | ".join(report.get_texts("tbody tr:first-child q")) == expected.examples[0]
    report.click_pixel(report.get_center(".cut-panel .center", 1))
    assert re.fullmatch(
        r"\d+% from “card.*; \d+% from “refund.*", report.get_text("tbody .description")
    )


def test_map_matches_the_summary_and_stays_within_the_poles(open_report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cities = np.repeat([(84, 20), (-80, -70), (10, 179.9)], [150, 100, 50], axis=0)
    degrees = cities + np.random.default_rng(0).normal(0, 0.5, cities.shape)
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180
    np.savetxt("map.csv", degrees, delimiter=",", fmt="%.5f")
    summary = get_json_summary("map.csv", "--geo", "1,2", "--clusters", 3, "--report", "map.html")
    report = open_report(tmp_path / "map.html", window={"viewport": {"width": 800, "height": 1100}})
    for name in ("latitude", "longitude"):
        expected = [cluster["center"][name] for cluster in summary["clusters"]]
        shown = list(map(float, report.get_texts(f"tbody .{name}")))
        assert shown == pytest.approx(expected, abs=2e-4)
    radii = [1000 * float(text.removesuffix(" km")) for text in report.get_texts("tbody .radius")]
    assert radii == pytest.approx(
        [cluster["radius_m"] for cluster in summary["clusters"]], rel=0.01
    )
    assert report.page.locator(".python pre").evaluate("e => e.scrollHeight <= e.clientHeight")
    assert report.page.locator(".scatter .axis-label").all_text_contents() == [
        "Longitude",
        "Latitude",
    ]
    for latitude in (90.5, -90.5):
        assert not report.is_in_plot("scatter", report.locate_values("scatter", 0, latitude))

    report.page.locator("tbody .name button").nth(0).click()
    report.wait_for_frame()
    assert not report.is_in_plot("scatter", report.locate_values("scatter", 20, 90.5))
    kilometers = float(report.page.locator(".scale-bar text").text_content().split()[0])
    bar_pixels = report.page.locator(".scale-bar path").evaluate("path => path.getBBox().width")
    degree_pixels = np.ptp([report.locate_values("scatter", x, 84)[0] for x in (20, 21)])
    pole_y, equator_y = (report.locate_values("scatter", 20, y)[1] for y in (90, 0))
    middle = np.interp(report.get_center(".scatter .area")[1], [pole_y, equator_y], [90, 0])
    degree_kilometers = 111.195 * np.cos(np.radians(middle))
    assert bar_pixels / degree_pixels * degree_kilometers == pytest.approx(kilometers, rel=0.05)


@pytest.mark.parametrize("transformer", [StandardScaler(with_mean=False), TableEncoder()], ids=str)
def test_snippet_reproduces_a_pipeline(open_report, customers, transformer):
    X = (
        customers
        if isinstance(transformer, TableEncoder)
        else customers[["age", "income"]][1:].dropna()
    )
    pipeline = make_pipeline(transformer, AutoPeaks()).fit(X)
    report = open_report(pipeline)
    report.enter_number("Clusters", 2)
    expected = pipeline[-1].recut(n_clusters=2).labels_
    assert_array_equal(report.download_labels(), expected)
    assert_array_equal(report.run_python_snippet(X=X), expected)


@pytest.mark.parametrize(
    ("options", "change_cut"),
    [
        ("--noise", lambda report: report.enter_number("Clusters", 7)),
        ("--ratio 0.9", lambda report: report.enter_number("Ratio", 0.6)),
        (
            "--centers jump --halo",
            lambda report: report.click_pixel(report.get_center(".candidate", 4)),
        ),
        (
            "--method peaks --clusters 2",
            lambda report: report.enter_number("Minimum distance", 0.3),
        ),
    ],
    ids=["count", "ratio", "centers", "thresholds"],
)
def test_command_reproduces_the_download(
    open_report, blobs, tmp_path, monkeypatch, options, change_cut
):
    monkeypatch.chdir(tmp_path)
    # The units differ and one row is incomplete, so the file is not the matrix that was fitted.
    lines = [f"s{row},{x:.3f},{1000 * y:.0f}" for row, (x, y) in enumerate(blobs)]
    Path("my rows.csv").write_text("\n".join(["sample,age,income", "gap,,5", *lines]))
    words = [*options.split(), "--missing-rows", "skip", "--report", "page.html"]
    run_command("cluster", "my rows.csv", *words)
    report = open_report(tmp_path / "page.html")
    assert re.search(r"\b1 row\b", report.get_text(".top .note"))

    results = []
    for action in (lambda _: None, change_cut):
        action(report)
        _, *words = shlex.split(report.get_text(".command code"))
        run_command(*words)
        output = list(csv.reader(Path(words[words.index("-o") + 1]).read_text().splitlines()))
        results.append({row[0]: row[-1] for row in output[2:]})
        assert {sample: label for _, sample, label in report.download_rows()[1:]} == results[-1]
    assert results[0] != results[1]


def test_widget_sends_the_cut_to_python(browser, model):
    pytest.importorskip("anywidget")
    view = crestline.explore(model)
    events = []
    view.observe(lambda change: events.append(change.new), "cut")
    page = browser.new_page()
    page.on("pageerror", lambda error: events.append(error))
    state = {name: view.get_state()[name] for name in ("_esm", "_style", "_data", "cut")}
    page.evaluate(NOTEBOOK_HOST, json.loads(json.dumps(state)))

    page.locator(".cut-panel .center").nth(1).click(force=True)
    page.get_by_label("Leave out halo").check()
    view.set_state({"cut": page.evaluate("sent.at(-1)")})
    centers = sorted(np.delete(model.center_indices_, 1).tolist())
    expected = model.recut(center_indices=centers, halo=True)
    assert events == [{"center_indices": centers, "halo": True}]
    assert_array_equal(view.labels, expected.labels_)
    assert_array_equal(view.center_indices, expected.center_indices_)
    assert_array_equal(eval(page.locator("code").inner_text().split(" = ")[1]), view.labels)
    assert model.n_clusters_ == 5

    page.locator("tbody .size").first.click()
    assert page.locator("tbody [aria-pressed=true]").count() == 1
    page.keyboard.press("Escape")
    assert page.locator("tbody [aria-pressed=true]").count() == 0

    page.evaluate("addView()")
    assert page.locator("h1").all_inner_texts() == ["4 clusters in 600 rows"] * 2
    page.get_by_role("button", name="Reset").last.click()
    assert page.locator("h1").all_inner_texts() == ["5 clusters in 600 rows"] * 2
    view.set_state({"cut": page.evaluate("sent.at(-1)")})
    assert_array_equal(view.labels, model.labels_)
    page.close()
