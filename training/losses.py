"""The architecture and the loss of each network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from crestline.arrays import Float32Array, FloatArray
from crestline.methods.auto_peaks.network import Network
from training.examples import Examples, concatenate_examples
from training.optimizer import create_network, fit_network

_EXPLORATION = 0.05  # The total weight with which unlikely candidates are fitted too.


def train_merge_network(cases: Sequence[Examples], case_weights: FloatArray) -> Network:
    """Minimize the cross-entropy of both targets."""
    names, features, targets, weights = concatenate_examples(cases)
    ends = np.cumsum(weights * np.repeat(case_weights, [len(case.weights) for case in cases]))
    network = create_network(names, features[::3], [48, 24, 2], member_count=4)
    inputs = network.standardize_features(features)

    def draw_batch(rng: np.random.Generator) -> Any:
        rows = np.searchsorted(ends, np.sort(rng.random(384)) * ends[-1])
        return inputs[rows], lambda logits: (expit(logits) - targets[rows]) * [1, 0.3]

    fit_network(network, draw_batch, step_count=6000, decay=0.05, input_noise=0.15, dropout=0.08)
    return network


def train_partition_network(
    cases: Sequence[Examples], case_weights: FloatArray, temperature: float
) -> Network:
    """Maximize the true score of a candidate drawn by the softmax, plus the draw's entropy.

    At the optimum, a logit is the candidate's expected index over `temperature`, up to a constant.
    """
    cases = [case for case, weight in zip(cases, case_weights, strict=True) if weight]
    names, features, targets, _ = concatenate_examples(cases)
    network = create_network(names, features, [40, 20, 1], member_count=6)
    inputs = network.standardize_features(features)
    lengths = np.array([len(case.targets) for case in cases])
    offsets = np.cumsum(lengths) - lengths
    ends = np.cumsum(case_weights[case_weights > 0])

    def draw_batch(rng: np.random.Generator) -> Any:
        chosen = np.searchsorted(ends, rng.random(32) * ends[-1])
        sizes = lengths[chosen]
        starts = np.cumsum(sizes) - sizes
        rows = np.repeat(offsets[chosen] - starts, sizes) + np.arange(sizes.sum())
        scores = targets[rows, None].clip(0, 1)

        def sum_by_case(values: FloatArray) -> FloatArray:
            return np.repeat(np.add.reduceat(values, starts, axis=1), sizes, axis=1)

        def compute_gradient(logits: Float32Array) -> FloatArray:
            odds = np.exp(logits.astype(np.float64).clip(-60, 60))
            choice = odds / sum_by_case(odds)
            costs = temperature * logits - scores
            deviations = costs - sum_by_case(choice * costs)
            return (choice + _EXPLORATION / np.repeat(sizes, sizes)[:, None]) * deviations

        return inputs[rows], compute_gradient

    fit_network(network, draw_batch, step_count=1200, decay=0.1, input_noise=0.25, dropout=0.08)
    return network
