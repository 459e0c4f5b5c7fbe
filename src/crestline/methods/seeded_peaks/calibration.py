"""Confidence calibration: the probability that a point's leading class is correct.

The *skill* of a probability `p` among `K` classes is `(p - 1/K) / (1 - 1/K)`: 0 at chance and 1 at
certainty. A point's calibrated skill is the output of a small neural network, times a gate that
decays to 0 with graph distance from every seed. `python -m training.seeded_peaks_calibration`
fits the network.
"""

import functools
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from crestline.arrays import Float32Array, FloatArray, IntArray
from crestline.kernels.parallel import parallel_for
from crestline.methods.auto_peaks.network import Network
from crestline.methods.seeded_peaks.confidence_features import (
    compute_log_odds,
    compute_skill,
    extract_features,
)
from crestline.methods.seeded_peaks.multilevel import MultilevelGraph
from crestline.methods.seeded_peaks.probabilities import Seeds, TopProbabilities
from crestline.methods.seeded_peaks.propagation import Solution, compute_gates
from crestline.neighbors.brute_force.products import limit_blas_threads

WEIGHTS_FILE = files("crestline.methods.seeded_peaks") / "weights.npz"
POINT_SLOPE = 0.6  # The weight of the difference in log odds between a point and its supernode.
_BLOCK_ROWS = 16_384


class Calibration(NamedTuple):
    """The map from a point's skill `s` to `gates · expit(offsets + POINT_SLOPE · logit(s))`."""

    gates: FloatArray  # By supernode.
    offsets: FloatArray
    class_count: int

    def apply(self, top: TopProbabilities, supernodes: IntArray) -> Float32Array:
        """Return the calibrated `top.probabilities`. The order of the classes does not change."""
        result = np.empty_like(top.probabilities)

        def calibrate_block(start: int, stop: int) -> None:
            block = TopProbabilities(top.labels[start:stop], top.probabilities[start:stop])
            nodes = supernodes[start:stop]
            skills = compute_skill(block.compute_confidence(self.class_count), self.class_count)
            log_odds = self.offsets[nodes] + POINT_SLOPE * compute_log_odds(skills)
            targets = self.gates[nodes] * expit(log_odds)
            # Mix with the uniform distribution to lower a skill, and with certainty to raise it.
            raised = np.maximum(targets - skills, 0) / np.maximum(1 - skills, 1e-12)
            factors = np.minimum(targets / np.maximum(skills, 1e-12), 1) * (1 - raised)
            result[start:stop] = block.probabilities * factors[:, None]
            result[start:stop, 0] += raised

        parallel_for(calibrate_block, len(result), min_chunk=_BLOCK_ROWS, max_chunk=_BLOCK_ROWS)
        return result


@functools.cache
def load_network() -> Network:
    """Return the network that ships with the package."""
    with WEIGHTS_FILE.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return Network(**arrays)


def fit_calibration(
    graph: MultilevelGraph, solution: Solution, seeds: Seeds, user_seed_count: int
) -> Calibration:
    """Evaluate the network for one fit. The arguments are those of `extract_features`."""
    with limit_blas_threads():
        features = extract_features(graph, solution, seeds, user_seed_count)
        offsets = load_network().predict(features)[:, 0]
    return Calibration(compute_gates(solution.proximities), offsets, seeds.class_count)
