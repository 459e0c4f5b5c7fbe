"""Raw tables and texts through the command: quality with no option, and speed."""

import json
import runpy
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from benchmarks.harness import ROOT, SHARED, expect_at_least, expect_at_most, measure_time
from crestline import AutoPeaks
from crestline.preprocessing.table_encoder import TableEncoder

GENERATORS = runpy.run_path(str(ROOT / "tests" / "support" / "business_tables.py"))
LARGE_ROW_COUNT = 200_000


def run_python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True).stdout


def score_command(path, *options, truth_column="truth", is_count_known=False):
    """Return the command's adjusted Rand index. Unlabelled rows count as one more cluster."""
    truth = pd.read_csv(path)[truth_column]
    options += ("--clusters", truth.nunique()) * is_count_known
    arguments = ["cluster", path, "--ignore", truth_column, "--json", "-q", *options]
    labels = json.loads(run_python("-m", "crestline", *arguments))["labels"]
    return adjusted_rand_score(truth, list(map(str, labels)))


def measure_shared_quality():
    paths = sorted((SHARED / "data" / "tables" / "labelled").glob("*.csv"))
    scores = {path.stem: score_command(path) for path in paths}
    known = [score_command(path, is_count_known=True) for path in paths]
    yield expect_at_least("labelled tables", np.mean(list(scores.values())), 0.52, 0.62)
    yield expect_at_least("labelled tables, count given", np.mean(known), 0.57, 0.66)
    yield expect_at_least("penguins, all columns", scores["penguins"], 0.9)
    files = SHARED / "data" / "files"
    for path in sorted((files / "regressions" / "structure").glob("*.csv")):
        yield expect_at_least(path.name, score_command(path), 0.95)
    score = score_command(files / "banking77.csv", "--text", "text", truth_column="label")
    yield expect_at_least("banking77.csv with --text", score, 0.55)


def measure_generated_quality():
    for row_count in (200, LARGE_ROW_COUNT):
        for generator in GENERATORS["STRUCTURE_GENERATORS"]:
            columns, groups = generator(row_count, np.random.default_rng(1))
            labels = make_pipeline(TableEncoder(), AutoPeaks()).fit_predict(columns)
            name = f"{generator.__name__.removeprefix('generate_')}, {row_count:,} rows"
            yield expect_at_least(name, adjusted_rand_score(groups, labels), 0.95)


def generate_mixed_table(row_count):
    """Return 10 numeric columns, 5 categories and 5 flags that all depend on 6 groups."""
    rng = np.random.default_rng(0)
    groups = rng.integers(6, size=row_count)
    scores = rng.normal(rng.normal(0, 1.5, (6, 20))[groups])
    columns = {}
    for index, name in enumerate("abcde"):
        amount, count, category, flag = scores[:, 4 * index : 4 * index + 4].T
        is_missing = rng.random(row_count) < 0.02
        columns[f"spend_{name}"] = np.where(is_missing, np.nan, np.exp(5 + amount / 2).round(2))
        columns[f"orders_{name}"] = rng.poisson(np.exp(1.5 + count / 3))
        columns[f"plan_{name}"] = np.array(list("PQRS"))[np.digitize(category, [-1.5, 0, 1.5])]
        columns[f"option_{name}"] = np.where(flag > 0, "Yes", "No")
    return pd.DataFrame(columns)


def measure_speed():
    frame = generate_mixed_table(LARGE_ROW_COUNT)
    points = TableEncoder().fit_transform(frame)
    models = [KMeans(count, n_init=1, random_state=0) for count in range(2, 11)]
    kmeans_time = measure_time(lambda: [model.fit(points) for model in models], repeats=2)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "table.csv"
        frame.to_csv(path, index=False)
        program = f"import sklearn.cluster, numba, pandas; pandas.read_csv({str(path)!r})"
        overhead = measure_time(partial(run_python, "-c", program), repeats=2)
        arguments = ["-m", "crestline", "cluster", path, "-o", path.with_name("out.csv")]
        command_time = measure_time(partial(run_python, *arguments), repeats=2)
    name = f"{LARGE_ROW_COUNT:,} rows of 20 mixed columns ({command_time:.1f} s)"
    unit = "times nine k-means fits, start-up and reading"
    yield expect_at_most(name, command_time / (kmeans_time + overhead), 1, unit=unit)


def run_benchmark():
    yield from measure_speed()
    if SHARED.is_dir():
        yield from measure_shared_quality()
    else:
        yield expect_at_least("labelled tables", None, 0.52, 0.62)
    yield from measure_generated_quality()
