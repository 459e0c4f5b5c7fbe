"""The examples, and the script that makes the manual's images, do what they say."""

import json
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(
    path for path in (ROOT / "examples").iterdir() if path.suffix in (".py", ".ipynb")
)
EXPECTED_OUTPUT = {
    "explore": r"3 clusters",
    "few_labels": r"(8[5-9]|9\d)\.\d% of the other rows",
    "find_clusters": r"4 clusters; adjusted Rand index (1\.00|0\.99)",
    "map_points": r"3 clusters; [12]\d\d points",
    "pick_centres": r"5 centres",
    "segment_customers": r"3 segments",
}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example_prints_its_result_and_names_its_files(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if path.suffix == ".ipynb":
        pytest.importorskip("anywidget")
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        exec("\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code"), {})
    else:
        runpy.run_path(str(path))
    printed = capsys.readouterr().out
    assert re.match(EXPECTED_OUTPUT[path.stem], printed), printed
    file_names = re.findall(r"\w+\.(?:png|pdf|html|crestline)", printed)
    assert sorted(file_names) == sorted(file.name for file in tmp_path.iterdir())
    assert path.name in (path.parent / "README.md").read_text(encoding="utf-8")


def test_images_can_be_regenerated(tmp_path):
    pytest.importorskip("playwright")
    directory = ROOT / "docs" / "images"
    runpy.run_path(str(directory / "make.py"))["main"](tmp_path)
    generated = {path.name for path in tmp_path.glob("*.png")}
    # The screenshot of the report needs Chromium.
    assert generated | {"report.png"} == {path.name for path in directory.glob("*.png")}
