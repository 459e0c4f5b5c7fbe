"""Fit the confidence network of SeededPeaks: `python -m training.seeded_peaks_calibration DATA`.

It prints figures that are cross-validated by data set, and rewrites the package's `weights.npz`.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.topics.seeded_peaks import compute_calibration_error
from crestline import SeededPeaks
from crestline.arrays import BoolArray, Float32Array, FloatArray, IntArray
from crestline.estimators.validation.partial_labels import parse_known_labels
from crestline.methods.auto_peaks.network import Features, Network, stack_features
from crestline.methods.backend import Backend
from crestline.methods.seeded_peaks.calibration import POINT_SLOPE, WEIGHTS_FILE
from crestline.methods.seeded_peaks.confidence_features import (
    compute_log_odds,
    compute_skill,
    extract_features,
)
from crestline.methods.seeded_peaks.multilevel import MultilevelGraph, build_multilevel_graph
from crestline.methods.seeded_peaks.probabilities import TopProbabilities
from crestline.methods.seeded_peaks.propagation import (
    compute_gates,
    expand_to_points,
    solve_supernodes,
)
from training.datasets import Dataset
from training.optimizer import create_network, fit_network
from training.seeded_peaks_examples import Scenario, draw_labels, list_datasets
from training.shapes import Random

FOLD_COUNT = 6
ROWS_PER_EXAMPLE = 2000
TRAINING_ROWS_PER_EXAMPLE = 256
BATCH_SHAPE = 24, 32  # Fits, and rows of each.
STEP_COUNT = 900
LAYER_SIZES = [24, 12, 1]
MEMBER_COUNT = 4
BIAS_WEIGHT = 2.0  # Of the absolute difference between a fit's mean confidence and its accuracy.
REGULARIZATION = {"decay": 0.1, "input_noise": 0.15, "dropout": 0.1}
COLLECTION_WEIGHTS = {"shapes": 1, "wide": 3, "tables": 1, "subsets": 1, "scenes": 1}
RELATION_WEIGHTS = {"correct": 1, "noisy": 0.5, "unrelated": 0.7, "class withheld": 0.3}


class Example(NamedTuple):
    """A sample of the unlabeled rows of one fit."""

    collection: str
    source: str
    scenario: Scenario
    features: Features
    log_odds: FloatArray  # Before calibration.
    gates: FloatArray
    is_correct: BoolArray
    chance: float

    def predict_confidences(self, network: Network) -> FloatArray:
        skills = expit(network.predict(self.features)[:, 0] + POINT_SLOPE * self.log_odds)
        return self.chance + (1 - self.chance) * self.gates * skills


def create_examples(dataset: Dataset, rng: Random) -> Iterator[Example]:
    model = SeededPeaks()
    X = model._validate_fit_input(dataset.points)[0]
    model._index_rows(X, None, parse_known_labels(None, len(X)))
    backend = model._backend
    if backend.point_count < 30:
        return
    class_count = len(np.unique(dataset.labellings[0]))
    graph = build_multilevel_graph(backend, None, class_count, model._metric)
    for scenario, y, truth in draw_labels(rng, dataset):
        if ((y < 0) & (truth > 0)).sum() >= BATCH_SHAPE[1]:
            sample = sample_fit(backend, graph, y, truth)
            yield Example(dataset.collection, dataset.source, scenario, *sample)


def sample_fit(
    backend: Backend, graph: MultilevelGraph, y: IntArray, truth: IntArray
) -> tuple[Features, FloatArray, FloatArray, BoolArray, float]:
    """Propagate the labels `y`, and return the last fields of an `Example`."""
    known = parse_known_labels(y, len(y))
    seeds = known.create_seeds(backend.find_row_points(known.rows))[0]
    rows = np.random.default_rng(0).permutation(np.flatnonzero((y < 0) & (truth > 0)))
    rows = rows[:ROWS_PER_EXAMPLE]
    points = backend.find_row_points(rows)
    nodes = graph.supernodes[points]
    solution = solve_supernodes(graph, seeds.map_nodes(graph.supernodes))
    top = TopProbabilities(*expand_to_points(backend, graph, solution.top, seeds)).select(points)
    features = extract_features(
        graph, solution, seeds.map_nodes(graph.supernodes), len(seeds.nodes)
    )
    return (
        {
            name: values[nodes].astype(np.float32) if np.ndim(values) else values
            for name, values in features.items()
        },
        compute_log_odds(
            compute_skill(top.compute_confidence(seeds.class_count), seeds.class_count)
        ),
        compute_gates(solution.proximities[nodes]),
        known.classes[top.labels[:, 0]] == truth[rows],
        1 / seeds.class_count,
    )


def train_network(examples: list[Example]) -> Network:
    """Minimize the log loss of the rows, plus the absolute bias of each fit."""
    names = list(max((example.features for example in examples), key=len))
    blocks = []
    for example in examples:
        rows = np.arange(TRAINING_ROWS_PER_EXAMPLE) % len(example.gates)
        columns = POINT_SLOPE * example.log_odds, example.gates, example.is_correct
        matrix = stack_features(example.features, names)
        blocks.append(np.column_stack([matrix[rows], *(np.float32(c[rows]) for c in columns)]))
    data = np.stack(blocks)
    network = create_network(names, data[:, 0, :-3], LAYER_SIZES, MEMBER_COUNT)
    chances = np.array([example.chance for example in examples])[:, None]
    accuracies = np.array([example.is_correct.mean() for example in examples])[:, None]
    weights = np.array(
        [COLLECTION_WEIGHTS[e.collection] * RELATION_WEIGHTS[e.scenario[1]] for e in examples]
    )

    def draw_batch(rng: Random) -> tuple[Float32Array, Callable[[Float32Array], FloatArray]]:
        fits = rng.choice(len(examples), BATCH_SHAPE[0], p=weights / weights.sum())
        batch = data[fits[:, None], rng.permutation(TRAINING_ROWS_PER_EXAMPLE)[: BATCH_SHAPE[1]]]
        offsets, gates, is_correct = np.moveaxis(batch[..., -3:], -1, 0)

        def compute_gradient(outputs: Float32Array) -> FloatArray:
            skills = expit(outputs.reshape(-1, *BATCH_SHAPE) + offsets)
            gains = (1 - chances[fits]) * gates * skills
            confidences = chances[fits] + gains
            slopes = (confidences - is_correct) / (confidences * (1 - confidences) + 1e-4)
            biases = confidences.mean(axis=2, keepdims=True) - accuracies[fits]
            slopes += BIAS_WEIGHT * np.sign(biases)
            return (slopes * gains * (1 - skills) / offsets.size).reshape(outputs.shape)

        return network.standardize_features(
            batch[..., :-3].reshape(-1, len(names))
        ), compute_gradient

    fit_network(network, draw_batch, STEP_COUNT, **REGULARIZATION)
    return network


def cross_validate(examples: list[Example]) -> list[FloatArray]:
    """Return each example's confidences, from a network that saw no rows of its source."""
    sources = dict.fromkeys(example.source for example in examples)
    folds = {source: index % FOLD_COUNT for index, source in enumerate(sources)}
    networks = [
        train_network([example for example in examples if folds[example.source] != fold])
        for fold in range(FOLD_COUNT)
    ]
    return [example.predict_confidences(networks[folds[example.source]]) for example in examples]


def print_figures(examples: list[Example], confidences: list[FloatArray]) -> None:
    groups: dict[str, dict[str, list[tuple[float, ...]]]] = defaultdict(lambda: defaultdict(list))
    for example, confidence in zip(examples, confidences, strict=True):
        is_correct = example.is_correct
        error = compute_calibration_error(confidence, is_correct)
        brier_score = np.mean((confidence - is_correct) ** 2)
        per_class, relation = example.scenario
        group = groups[f"{example.collection:8}{relation:15}{per_class:3}"]
        group[example.source].append((is_correct.mean(), confidence.mean(), error, brier_score))
    print(f"{'labels per class':>26} accuracy, confidence, error, Brier score, largest excess")
    for title, sources in sorted(groups.items()):
        means = np.array([np.mean(figures, axis=0) for figures in sources.values()])
        excesses = means[:, 1] - means[:, 0]
        figures = (f"{value:7.3f}" for value in (*means.mean(axis=0), excesses.max()))
        print(title, *figures, list(sources)[excesses.argmax()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of the labelled public data sets")
    examples = [
        example
        for seed, dataset in enumerate(list_datasets(parser.parse_args().data))
        for example in create_examples(dataset, np.random.default_rng(seed))
    ]
    print_figures(examples, cross_validate(examples))
    np.savez(str(WEIGHTS_FILE), **train_network(examples)._asdict())


if __name__ == "__main__":
    main()
