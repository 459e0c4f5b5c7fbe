"""The data sets and the draws of labels on which the confidence of SeededPeaks is trained."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crestline.arrays import FloatArray, IntArray
from training import scenes
from training.datasets import Dataset, read_datasets
from training.shapes import Random, draw_log_uniform

type Scenario = tuple[int, str]  # The labels per class, and their relation to the classes.

# The number of draws of each scenario for a public set.
DRAW_COUNTS = {
    (1, "correct"): 1,
    (2, "correct"): 4,
    (5, "correct"): 1,
    (10, "correct"): 1,
    (30, "correct"): 1,
    (10, "noisy"): 1,
    (4, "unrelated"): 1,
    (12, "unrelated"): 1,
    (3, "class withheld"): 1,
}
_SHUFFLED_FRACTIONS = {"noisy": 0.2, "unrelated": 1.0}
_TABLE_REPEATS = 3  # Tables are few, and their accuracy varies most between draws.
_GENERATED_DRAW_COUNT = 6
_SUBSET_COUNTS = {"wide": 4, "tables": 8}
_SCENE_COUNTS = {
    scenes.make_table_scene: 70,
    scenes.make_embedding_scene: 25,
    scenes.make_blob_scene: 25,
    scenes.make_mixture_scene: 50,
}
_MAX_SCENE_ROWS = 800
_MAX_SCENE_CLASSES = 150
_LARGE_SCENE_COUNT = 8  # These are coarsened, which changes the features of the graph.


def list_datasets(directory: Path) -> Iterator[Dataset]:
    """Yield the public sets under `directory`, subsets of them, and generated sets."""
    rng = np.random.default_rng(0)
    for dataset in read_datasets(directory):
        yield dataset
        is_small_table = dataset.collection == "shapes" and dataset.points.shape[1] > 3
        for _ in range(_SUBSET_COUNTS.get(dataset.collection, 4 * is_small_table)):
            points, classes = draw_subset(rng, dataset.points, dataset.labellings[0])
            yield Dataset("subsets", dataset.name, points, [classes])
    for generator, count in _SCENE_COUNTS.items():
        for index in range(count):
            points, classes = generator(rng)
            rows = rng.permutation(len(points))[:_MAX_SCENE_ROWS]
            scene = points[rows], classes[rows]
            points, classes = draw_subset(rng, *scene) if index % 2 else scene
            if classes.max() <= _MAX_SCENE_CLASSES:
                yield Dataset("scenes", f"{generator.__name__}-{index}", points, [classes])
    for index in range(_LARGE_SCENE_COUNT):
        classes = rng.integers(0, rng.integers(2, 12), 30_000)
        means = rng.normal(0, draw_log_uniform(rng, 3, 20), (12, 2 + index % 2))
        points = rng.normal(means[classes])
        yield Dataset("scenes", f"large-{index}", points, [classes + 1])


def draw_subset(rng: Random, points: FloatArray, classes: IntArray) -> scenes.Scene:
    """Return a few rows of a few classes, sometimes with fewer columns or merged classes."""
    sizes = np.bincount(classes)[1:]
    chosen = 1 + rng.permutation(np.flatnonzero(sizes >= min(10, np.sort(sizes)[-2])))
    chosen = chosen[: rng.choice([2, 2, 3, 3, 4, 6, 12])]
    row_count = round(draw_log_uniform(rng, 120, 700))
    rows = rng.permutation(np.flatnonzero(np.isin(classes, chosen)))[:row_count]
    points = points[rows]
    classes = np.unique(classes[rows], return_inverse=True)[1]
    if rng.random() < 0.6:
        columns = rng.permutation(np.flatnonzero(np.ptp(points, axis=0)))
        points = points[:, columns[: round(draw_log_uniform(rng, 4, 30))]]
    if classes.max() >= 3 and rng.random() < 0.3:
        classes %= 2
    return points, classes + 1


def draw_labels(rng: Random, dataset: Dataset) -> Iterator[tuple[Scenario, IntArray, IntArray]]:
    """Yield each scenario, its partial labels, and the classes that count as correct."""
    scenarios = [scenario for scenario, count in DRAW_COUNTS.items() for _ in range(count)]
    if dataset.collection == "tables":
        scenarios *= _TABLE_REPEATS
    elif dataset.collection in ("subsets", "scenes"):
        scenarios = [scenarios[i] for i in rng.permutation(len(scenarios))[:_GENERATED_DRAW_COUNT]]
    for per_class, relation in scenarios:
        # Confidence is the probability of agreeing with the user's label, even a noisy one.
        truth = dataset.labellings[0].copy()
        is_shuffled = rng.random(len(truth)) < _SHUFFLED_FRACTIONS.get(relation, 0)
        truth[is_shuffled] = rng.permutation(truth[is_shuffled])
        labeled_classes = rng.permutation(np.unique(truth[truth > 0]))
        y = np.full(len(truth), -1)
        for label in labeled_classes[relation == "class withheld" :]:
            y[rng.permutation(np.flatnonzero(truth == label))[:per_class]] = label
        if len(np.unique(y[y > 0])) > 1:
            yield (per_class, relation), y, truth
