"""SeededPeaks against its peers, with more labels and wrong ones, and `suggest` and `discover`."""

import warnings

import numpy as np
from scipy.spatial import KDTree
from sklearn.semi_supervised import LabelSpreading

from benchmarks.harness import expect_at_least, expect_at_most, import_score_tool
from benchmarks.topics.seeded_peaks import (
    DRAW_COUNT,
    find_hidden_rows,
    iterate_trials,
    load_collections,
    measure_accuracy,
)
from crestline import SeededPeaks, suggest


def run_benchmark():
    if import_score_tool() is None:
        yield expect_at_least("accuracy from 10 labels per class", None)
        return
    collections = load_collections()
    peers = {
        "LabelSpreading": classify_by_label_spreading,
        "the nearest label": classify_by_nearest_label,
    }
    for name, datasets in collections.items():
        for peer, classify in peers.items():
            accuracy = compute_mean_accuracy(classify, iterate_trials(datasets, 2))
            yield expect_at_least(f"{name}: {peer}, from 2 labels per class", accuracy)
        yield from measure_accuracy(name, datasets, 10)
    for measure in measure_wrong_labels, measure_suggestions, measure_discovery:
        yield from measure(collections["shapes"])


def compute_mean_accuracy(classify, trials):
    return float(
        np.mean(
            [
                (classify(X, y) == classes)[find_hidden_rows(classes, y)].mean()
                for X, classes, y in trials
            ]
        )
    )


def divide_by_ranges(X):
    """Put the columns of tables on one scale for the peers too."""
    ranges = np.ptp(X, axis=0)
    return X / np.where(ranges > 0, ranges, 1) if 3 < X.shape[1] < 50 else X


def classify_by_label_spreading(X, y):
    model = LabelSpreading("knn", n_neighbors=10, alpha=0.99, max_iter=1000)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(divide_by_ranges(X), y).transduction_


def classify_by_nearest_label(X, y):
    X = divide_by_ranges(X)
    return y[y >= 0][KDTree(X[y >= 0]).query(X)[1]]


def measure_wrong_labels(datasets):
    rng = np.random.default_rng(0)
    accuracies = []
    flags = []
    for X, classes, y in iterate_trials(datasets, 10):
        known = np.flatnonzero(y >= 0)
        wrong = rng.choice(known, round(len(known) / 10), replace=False)
        y[wrong] = (y[wrong] - 1 + rng.integers(1, classes.max(), len(wrong))) % classes.max() + 1
        model = SeededPeaks().fit(X, y)
        accuracies.append((model.transduction_ == classes)[find_hidden_rows(classes, y)].mean())
        flags.append([np.isin(known, wrong), np.isin(known, model.contradicted_)])
    is_wrong, is_flagged = np.hstack(flags)
    yield expect_at_least(
        "accuracy from 10 labels per class, a tenth wrong", np.mean(accuracies), 0.93
    )
    yield expect_at_least("  wrong labels in contradicted_", is_flagged[is_wrong].mean())
    yield expect_at_most("  correct labels in contradicted_", is_flagged[~is_wrong].mean(), unit="")


def measure_suggestions(datasets):
    def label_rows(rows, classes):
        """A row of noise is left blank."""
        return np.where(np.isin(np.arange(len(classes)), rows) & (classes > 0), classes, -1)

    rng = np.random.default_rng(0)
    suggested = []
    random = []
    for dataset in datasets:
        X = dataset.points
        classes = dataset.references[0]
        suggested.append((X, classes, label_rows(suggest(X, 2 * classes.max()), classes)))
        for _ in range(DRAW_COUNT):
            rows = rng.choice(np.flatnonzero(classes > 0), 2 * classes.max(), replace=False)
            random.append((X, classes, label_rows(rows, classes)))
    accuracy, baseline = (
        compute_mean_accuracy(SeededPeaks().fit_predict, trials) for trials in (suggested, random)
    )
    name = f"gain of suggest ({accuracy:.3f}) over random rows ({baseline:.3f})"
    yield expect_at_least(name, accuracy - baseline, 0.06)


def is_well_separated(dataset):
    """Return whether 99% of a shape set's rows share their class with their 5 nearest."""
    is_kept = dataset.references[0] > 0
    X = dataset.points[is_kept]
    classes = dataset.references[0][is_kept]
    is_pure = (classes[KDTree(X).query(X, 6)[1]] == classes[:, None]).all(axis=1)
    return dataset.group == "shapes" and is_pure.mean() >= 0.99


def measure_discovery(datasets):
    """A class is recovered if it and one new class have four fifths of each in common."""
    datasets = list(filter(is_well_separated, datasets))
    model = SeededPeaks(discover=True)
    invented = [
        model.fit(X, y).n_clusters_ > classes.max() for X, classes, y in iterate_trials(datasets, 2)
    ]
    recovered = []
    for dataset in datasets:
        classes = dataset.references[0]
        for withheld in range(1, classes.max() + 1):
            y = import_score_tool().reveal(classes, 2, withheld)
            labels = model.fit(dataset.points, np.where(y == withheld, -1, y)).labels_[classes > 0]
            is_member = classes[classes > 0] == withheld
            best = np.bincount(labels[is_member]).argmax()
            overlap = np.sum(is_member & (labels == best)) / max(
                is_member.sum(), np.sum(labels == best)
            )
            recovered.append(best >= classes.max() - 1 and overlap >= 0.8)
    name = f"discover, on {len(datasets)} well-separated sets"
    yield expect_at_least(f"{name}: withheld classes recovered", np.mean(recovered), 0.8)
    yield expect_at_most(f"{name}: fits that invent a class", np.mean(invented), 0.1, unit="")
