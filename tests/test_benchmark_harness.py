"""The benchmark command fails on a missed threshold and on a missing figure."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    importlib.import_module("benchmarks.__main__")
    return importlib.import_module("benchmarks")


@pytest.mark.parametrize(
    ("function", "value", "threshold", "expected"),
    [
        ("expect_at_most", 1, 1, ""),
        ("expect_at_most", 2, 1, "MISSED"),
        ("expect_at_most", 2, None, ""),
        ("expect_at_least", 2, 1, ""),
        ("expect_at_least", 0, 1, "MISSED"),
        ("expect_at_least", None, 1, "NOT MEASURED"),
        ("expect_at_most", None, None, "NOT MEASURED"),
        ("expect_at_most", float("nan"), 1, "NOT MEASURED"),
    ],
)
def test_topic_fails_unless_figure_meets_threshold(
    benchmarks, capsys, function, value, threshold, expected
):
    measurement = getattr(benchmarks.harness, function)("figure", value, threshold, unit="unit")
    assert benchmarks.__main__.print_measurements("topic", [measurement]) == (not expected)
    assert capsys.readouterr().out.rpartition("unit")[2].strip() == expected


def test_topic_without_figures_fails(benchmarks):
    assert not benchmarks.__main__.print_measurements("topic", [])
