"""Class probabilities on the merge trees, with hyperparameters chosen by cross-validation."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from crestline.arrays import FloatArray
from crestline.kernels.graph.propagation import pass_messages
from crestline.methods.seeded_peaks.merge_trees import MergeTree, compute_redraw_probabilities
from crestline.methods.seeded_peaks.probabilities import Seeds, normalize_probabilities

_LOW_NOISE_RATE = 0.02  # The probability that a label is random.
_HIGH_NOISE_RATE = 0.2
_REGION_GROWTH = 4  # The ratio of successive candidate region counts.
_MIN_EVIDENCE = 5.0  # The log likelihood ratio at which the simplest hypothesis is rejected.
_BLOCK_SIZE = 1 << 20


class TreePosterior(NamedTuple):
    probabilities: FloatArray  # Shape (n_leaves, n_classes), given all seeds.
    held_out: FloatArray  # Given only the seeds at other leaves.
    region_count: int
    noise_rate: float


class HeldOut(NamedTuple):
    """The probabilities at each seed's node when that seed is left out."""

    own: FloatArray  # Of the seed's class.
    best: FloatArray  # Of the most probable class.


def infer_classes(
    trees: list[MergeTree], table: FloatArray, region_count: int, noise_rate: float
) -> TreePosterior:
    """Average the posteriors of the trees. `table` has the seed weights by leaf and class."""
    leaf_count, class_count = table.shape
    seeded = np.flatnonzero(table.any(axis=1))
    likelihoods = _compute_likelihoods(table[seeded], noise_rate)
    held_out = np.zeros(table.shape)
    at_seeds = np.zeros(likelihoods.shape)
    buffers = np.empty((2, max(len(tree.parents) for tree in trees), class_count))
    for tree in trees:
        inside, outside = buffers[:, : len(tree.parents)]
        inside[:] = 1
        inside[seeded] = likelihoods
        pass_messages(
            tree.parents, compute_redraw_probabilities(tree, region_count), inside, outside
        )
        held_out += outside[:leaf_count]
        at_seeds += normalize_probabilities(outside[seeded] * likelihoods)
    held_out /= len(trees)
    probabilities = held_out.copy()
    probabilities[seeded] = at_seeds / len(trees)
    return TreePosterior(probabilities, held_out, region_count, noise_rate)


def select_posterior(
    trees: list[MergeTree], table: FloatArray, min_region_count: int
) -> TreePosterior:
    """Run `infer_classes` with the hyperparameters that best predict each leaf from the others.

    The simplest hypothesis is one region for each class and little noise. Mixed labels mean more
    noise or more regions, and it takes several seeds per class to tell which.
    """
    column_count = table.shape[1]
    seeded = np.flatnonzero(table.any(axis=1))
    counts = table[seeded]

    def compute_log_likelihood(posterior: TreePosterior) -> float:
        log_odds = _compute_log_odds(posterior.noise_rate, column_count)
        terms = logsumexp(counts * log_odds + np.log(posterior.held_out[seeded]), axis=1)
        return float(terms.sum() + counts.sum() * np.log(posterior.noise_rate / column_count))

    best = infer_classes(trees, table, min_region_count, _LOW_NOISE_RATE)
    threshold = compute_log_likelihood(best) + _MIN_EVIDENCE
    region_counts = min_region_count * _REGION_GROWTH ** np.arange(1, 8)
    finer = [(int(count), _LOW_NOISE_RATE) for count in region_counts if count <= len(seeded)]
    if finer and threshold < 0:
        for hyperparameters in (min_region_count, _HIGH_NOISE_RATE), *finer:
            posterior = infer_classes(trees, table, *hyperparameters)
            if (log_likelihood := compute_log_likelihood(posterior)) > threshold:
                best = posterior
                threshold = log_likelihood
    return best


def hold_out_seeds(posterior: TreePosterior, table: FloatArray, seeds: Seeds) -> HeldOut:
    """Predict each of the `seeds`, which `table` sums, from all the others."""
    result = HeldOut(*np.empty((2, len(seeds.nodes))))
    step = 1 + _BLOCK_SIZE // seeds.class_count
    for start in range(0, len(seeds.nodes), step):
        block = slice(start, start + step)
        nodes = seeds.nodes[block]
        entries = np.arange(len(nodes)), seeds.labels[block]
        others = table[nodes]
        others[entries] -= seeds.weights[block]
        probabilities = normalize_probabilities(
            posterior.held_out[nodes] * _compute_likelihoods(others, posterior.noise_rate)
        )
        result.own[block] = probabilities[entries]
        result.best[block] = probabilities.max(axis=1)
    return result


def _compute_log_odds(noise_rate: float, class_count: int) -> float:
    """Return the evidence of one seed for its class against any other."""
    return float(np.log1p((1 - noise_rate) * class_count / noise_rate))


def _compute_likelihoods(table: FloatArray, noise_rate: float) -> FloatArray:
    """Return each class's likelihood for each row of seed weights, relative to the best class."""
    deficits = table.max(axis=1, keepdims=True) - table
    return np.exp(-np.minimum(deficits * _compute_log_odds(noise_rate, table.shape[1]), 300))
