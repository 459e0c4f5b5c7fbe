"""Data sets analyzed as AutoPeaks analyzes them, ready for features and targets."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from sklearn.decomposition import PCA

from crestline.arrays import FloatArray, IntArray
from crestline.methods.auto_peaks.analysis import Analysis, analyze_basins
from crestline.methods.auto_peaks.basins import find_basins
from crestline.methods.conditioning import condition_points
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.metrics import Metric
from training.datasets import Dataset
from training.layouts import make_layout
from training.scenes import make_scene

_SUBSET_COUNTS = {"shapes": 7, "wide": 12, "tables": 10}
_LAYOUT_COUNT = 5  # For each wide set.
_MIN_SUBSET_ROWS = 60


class Case(NamedTuple):
    kind: str  # A collection of public sets, or the generator of a scene.
    source: str  # The public set that the rows come from, or "".
    is_whole: bool  # Whether it is that set itself, analyzed as a default fit would.
    analysis: Analysis
    class_counts: list[coo_array]  # For each valid labelling, of shape (n_basins, n_classes).


def create_cases(
    kind: str,
    source: str,
    rows: FloatArray,
    labellings: list[IntArray],
    rng: np.random.Generator | None = None,
) -> list[Case]:
    """Return the case for these rows, or none if they leave nothing to decide.

    With `rng`, some cases are analyzed as large data is, and some as a sparse graph is.
    """
    is_coarse = rng is not None and rng.random() < 0.5
    use_coordinates = rng is None or rng.random() > 0.1
    backend = LocalBackend(build_unique_points(rows), Metric("euclidean", {}))
    if backend.point_count < 3:
        return []
    points = condition_points(backend)
    search = find_basins(points.backend, is_coarse=is_coarse)
    if search.graph.size < 3:
        return []
    peaks = points.backend.gather_index(search.peaks)
    analysis = analyze_basins(search.graph, peaks, search.k, search.degree, use_coordinates)
    basins = backend.expand_to_rows(points.lift(search.labels), np.int64)
    counts = [_count_classes(basins, labels, search.graph.size) for labels in labellings]
    return [Case(kind, source, rng is None, analysis, counts)] if len(analysis.merges) else []


def _count_classes(basins: IntArray, labels: IntArray, basin_count: int) -> coo_array:
    kept = labels > 0
    classes = np.unique(labels[kept], return_inverse=True)[1]
    shape = basin_count, classes.max() + 1
    return coo_array((np.ones(len(classes)), (basins[kept], classes)), shape).tocsr().tocoo()


def create_scene_cases(seeds: range) -> list[Case]:
    cases = []
    for seed in seeds:
        kind, (rows, labels) = make_scene(seed)
        cases += create_cases(kind, "", rows, [labels], np.random.default_rng([seed, 1]))
    return cases


def create_dataset_cases(dataset: Dataset) -> list[Case]:
    """Return cases for a public set, for random subsets of it, and for layouts of a wide one."""
    collection, _, points, labellings = dataset
    rng = np.random.default_rng(list(dataset.name.encode()))
    cases = create_cases(collection, dataset.source, points, labellings)
    max_rows = 3500 if points.shape[1] > 3 else 12_000
    for index in range(_SUBSET_COUNTS[collection]):
        rows = _draw_rows(rng, labellings[0], max_rows, all_classes=index % 2 == 0)
        if len(rows) >= _MIN_SUBSET_ROWS:
            subset_labels = [labels[rows] for labels in labellings]
            cases += create_cases(collection, dataset.source, points[rows], subset_labels, rng)
    if collection == "wide":
        components = PCA(min(points.shape[1], 40), random_state=0).fit_transform(points)
        for index in range(_LAYOUT_COUNT):
            rows = _draw_rows(rng, labellings[0], 4000 if index else 10_000, all_classes=index < 2)
            if len(rows) >= _MIN_SUBSET_ROWS:
                layout = make_layout(rng, components[rows])
                cases += create_cases(
                    "wide layout", dataset.source, layout, [labellings[0][rows]], rng
                )
    return cases


def _draw_rows(
    rng: np.random.Generator, labels: IntArray, max_rows: int, all_classes: bool
) -> IntArray:
    classes = np.unique(labels[labels > 0])
    rows = np.arange(len(labels))
    if not all_classes and len(classes) > 2:
        chosen = rng.choice(classes, rng.integers(2, len(classes) + 1), replace=False)
        rows = np.flatnonzero(np.isin(labels, chosen))
    return rng.permutation(rows)[: int(min(len(rows), max_rows) * rng.uniform(0.35, 0.95))]
