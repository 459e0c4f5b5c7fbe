"""The accuracy and calibration of SeededPeaks, and its cost with many classes."""

from functools import partial

import numpy as np
import pandas as pd

import crestline
from benchmarks.harness import (
    SHARED,
    expect_at_least,
    expect_at_most,
    import_score_tool,
    measure_peak_memory,
    measure_time,
)
from crestline import SeededPeaks

MAX_ROWS = 15_000  # The peers are too slow beyond.
DRAW_COUNT = 3
BIN_COUNT = 10
ACCURACY_TARGETS = {"shapes": (0.93, 0.94), "many columns": (0.78, 0.83), "tables": ()}


def run_benchmark():
    yield from measure_many_classes()
    if import_score_tool() is None:
        yield expect_at_least("accuracy from 2 labels per class", None, *ACCURACY_TARGETS["shapes"])
        return
    for name, datasets in load_collections().items():
        yield from measure_accuracy(name, datasets, 2)


def load_collections():
    """Return the public labelled data sets. Raw tables pass through `TableEncoder`."""
    score = import_score_tool()
    tables = []
    for path in sorted((SHARED / "data" / "tables" / "labelled").glob("*.csv")):
        frame = pd.read_csv(path)
        classes = pd.factorize(frame.pop("truth"))[0] + 1
        points = crestline.TableEncoder().fit_transform(frame)
        tables.append(score.Dataset(path.stem, "tables", points, [classes]))
    return {
        "shapes": [dataset for dataset in score.datasets() if len(dataset.points) <= MAX_ROWS],
        "many columns": list(score.datasets(SHARED / "data" / "wide")),
        "tables": tables,
    }


def compute_calibration_error(confidences, is_correct):
    """Return the expected calibration error over bins of equal width."""
    bins = np.minimum((confidences * BIN_COUNT).astype(int), BIN_COUNT - 1)
    return np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(bins)


def make_many_classes(class_count, column_count):
    """Return classes of 20 rows, two labels for each, and the true classes."""
    rng = np.random.default_rng(0)
    classes = np.arange(20 * class_count) % class_count
    side = 12 * class_count ** (1 / column_count) if column_count < 8 else 6
    means = rng.uniform(0, side, (class_count, column_count))
    X = means[classes] + rng.standard_normal((len(classes), column_count))
    return X, np.where(np.arange(len(X)) < 2 * class_count, classes, -1), classes


def measure_many_classes():
    """Twice the classes would cost four times as much if the cost were quadratic."""
    for column_count in 2, 32:
        costs = []
        for class_count in 1000, 2000:
            X, y, _ = make_many_classes(class_count, column_count)
            fit = partial(SeededPeaks().fit, X, y)
            memory = measure_peak_memory(fit)  # This also loads the kernels.
            costs.append((measure_time(fit, 1), memory))
        name = f"2,000 classes of 20 rows in {column_count} columns"
        yield expect_at_most(f"{name}: time", costs[1][0], unit="s")
        yield expect_at_most(f"{name}: memory", costs[1][1], unit="MB")
        for quantity, ratio in zip(("time", "memory"), np.divide(*costs[::-1]), strict=True):
            yield expect_at_most(f"  {quantity} over that of 1,000 classes", ratio, 3, unit="")


def iterate_trials(datasets, per_class):
    """Yield each data set's points and classes with each draw of partial labels."""
    reveal = import_score_tool().reveal
    for dataset in datasets:
        classes = dataset.references[0]
        for seed in range(DRAW_COUNT):
            yield dataset.points, classes, reveal(classes, per_class, seed)


def find_hidden_rows(classes, y):
    return (y < 0) & (classes > 0)


def measure_accuracy(collection, datasets, per_class):
    trials = list(iterate_trials(datasets, per_class))
    figures = []
    for X, classes, y in trials:
        model = SeededPeaks().fit(X, y)
        hidden = find_hidden_rows(classes, y)
        confidences = model.confidence_[hidden]
        is_correct = (model.transduction_ == classes)[hidden]
        error = compute_calibration_error(confidences, is_correct)
        figures.append((is_correct.mean(), error, confidences.mean() - is_correct.mean()))
    accuracies, errors, excesses = np.reshape(figures, (-1, DRAW_COUNT, 3)).mean(axis=1).T
    targets = ACCURACY_TARGETS[collection] if per_class == 2 else ()
    yield expect_at_least(
        f"{collection}: accuracy from {per_class} labels per class", accuracies.mean(), *targets
    )
    limits = (None, None) if collection == "shapes" else (0.08, 0.2)
    yield expect_at_most("  expected calibration error of a fit", errors.mean(), limits[0], unit="")
    yield expect_at_most(
        "  largest excess of a set's confidence over accuracy", excesses.max(), limits[1], unit=""
    )
