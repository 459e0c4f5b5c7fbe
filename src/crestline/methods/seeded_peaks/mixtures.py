"""Centroid and Gaussian classifiers, which are independent of the graph's edges.

Where classes overlap, a graph's boundary depends on which rows are labeled and a mixture's hardly
does. How well the two kinds agree is the best predictor of a fit's accuracy. A node chooses only
among the graph's leading classes, so the cost does not grow with the class count.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from crestline.arrays import Float32Array, FloatArray, IntArray
from crestline.methods.seeded_peaks.probabilities import Seeds, TopProbabilities

_CENTROID_ROUNDS = 3
_GAUSSIAN_ROUNDS = 4
_SHRINKAGE = 0.2  # Of the within-class covariance, toward a multiple of the identity.
_SEED_FRACTION = 0.1  # Of each class mean.
_MIN_PRIOR = 0.05  # Relative to a uniform prior.
_BLEND_WEIGHTS = 3, 2, 1  # Of the graph, `gaussian` and `centroid`.
_MAX_MARGIN = 200.0
_BLOCK_ROWS = 1024


class Mixtures(NamedTuple):
    """The results of each classifier. Probabilities have the shape of `candidates`."""

    candidates: IntArray  # Shape (n_nodes, k): the classes among which each node chooses.
    nearest_mean: IntArray  # The class of the nearest mean of seeds.
    half_votes: list[IntArray]  # The classes from `centroid`, given either half of the seeds.
    centroid: Float32Array  # From spherical Gaussians that start at the seeds' means.
    gaussian: Float32Array  # From Gaussians of one covariance that start at the graph's classes.
    margins: Float32Array  # The log odds between the two leading classes of `gaussian`.

    def blend_probabilities(self, top: TopProbabilities) -> TopProbabilities:
        """Return the weighted mean of the graph's probabilities and of both mixtures'."""
        terms = top.probabilities, self.gaussian, self.centroid
        probabilities = np.average(terms, axis=0, weights=_BLEND_WEIGHTS).astype(np.float32)
        order = np.argsort(-probabilities, axis=1, kind="stable")
        return TopProbabilities(
            np.take_along_axis(top.labels, order, 1), np.take_along_axis(probabilities, order, 1)
        )


class _Problem(NamedTuple):
    points: Float32Array  # Shape (n_nodes, n_components).
    fractions: FloatArray  # Of the total mass.
    moments: FloatArray  # The points' second moments, of shape (n_components, n_components).
    candidates: IntArray
    penalties: Float32Array  # -inf where an entry of `candidates` is only padding, and else 0.
    seed_means: FloatArray  # Shape (n_classes, n_components).

    def score_candidates(self, coefficients: FloatArray, intercepts: FloatArray) -> Float32Array:
        """Evaluate each class's linear function, relative to each node's best candidate."""
        coefficients = coefficients.astype(np.float32)
        scores = intercepts.astype(np.float32)[self.candidates.T] + self.penalties.T
        for start in range(0, len(self.points), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            rows = coefficients.take(self.candidates[block], 0)
            scores[:, block] += np.einsum("ij,ikj->ki", self.points[block], rows)
        scores = np.ascontiguousarray(scores)  # NumPy reduces slowly across short rows.
        return (scores - scores.max(axis=0)).T

    def assign_to_nearest(self, means: FloatArray) -> Float32Array:
        """Return one-hot probabilities."""
        scores = self.score_candidates(means, -0.5 * np.einsum("ij,ij->i", means, means))
        return np.eye(scores.shape[1], dtype=np.float32)[scores.argmax(axis=1)]

    def estimate_means(self, probabilities: Float32Array) -> tuple[FloatArray, FloatArray]:
        """Return the class means and the class fractions."""
        node_count, k = self.candidates.shape
        entries = (probabilities * self.fractions[:, None]).astype(np.float32).ravel()
        memberships = csr_array(
            (entries, self.candidates.ravel(), k * np.arange(node_count + 1)),
            (node_count, len(self.seed_means)),
        )
        totals = np.bincount(self.candidates.ravel(), entries, len(self.seed_means)) + 1e-9
        return (memberships.T @ self.points + 1e-9 * self.seed_means) / totals[:, None], totals

    def refit_gaussians(self, probabilities: Float32Array, shrinkage: float) -> Float32Array:
        """Run a round of expectation-maximization, and return the candidates' log odds."""
        means, totals = self.estimate_means(probabilities)
        scatter = self.moments - (means.T * totals) @ means
        variance = max(float(np.trace(scatter)), 1e-4)
        identity = np.eye(len(scatter)) * variance / len(scatter)
        means += _SEED_FRACTION * (self.seed_means - means)
        coefficients = np.linalg.solve(scatter + shrinkage * (identity - scatter), means.T).T
        intercepts = np.log(totals + _MIN_PRIOR / len(totals))
        intercepts -= 0.5 * np.einsum("ij,ij->i", means, coefficients)
        return self.score_candidates(coefficients, intercepts)

    def select_classes(self, probabilities: Float32Array) -> IntArray:
        return self.candidates[np.arange(len(self.candidates)), probabilities.argmax(axis=1)]


def fit_mixtures(
    points: Float32Array, masses: FloatArray, top: TopProbabilities, seeds: Seeds
) -> Mixtures:
    """Classify the nodes, whose coordinates are `points` and whose graph classes are `top`."""
    fractions = masses / masses.sum()
    points = (points - fractions @ points).astype(np.float32)
    moments = (points.T * fractions) @ points
    seed_means = _compute_seed_means(points, seeds)
    penalties = np.where(top.probabilities > 0, 0, -np.inf).astype(np.float32)
    penalties[:, 0] = 0
    problem = _Problem(points, fractions, moments, top.labels, penalties, seed_means)

    half_votes = []
    for half in seeds.split_in_halves():
        assigned = problem.assign_to_nearest(_compute_seed_means(points, half))
        for _ in range(_CENTROID_ROUNDS - 1):
            assigned = problem.assign_to_nearest(problem.estimate_means(assigned)[0])
        half_votes.append(problem.select_classes(assigned))

    centroid = nearest = problem.assign_to_nearest(seed_means)
    for _ in range(_CENTROID_ROUNDS):
        centroid = _normalize_odds(problem.refit_gaussians(centroid, 1.0))
    gaussian = _normalize_odds(np.log(top.probabilities + 1e-6))
    for _ in range(_GAUSSIAN_ROUNDS):
        scores = problem.refit_gaussians(gaussian, _SHRINKAGE)
        gaussian = _normalize_odds(scores)
    return Mixtures(
        top.labels,
        problem.select_classes(nearest),
        half_votes,
        centroid,
        gaussian,
        np.minimum(-np.sort(scores, axis=1)[:, -2], _MAX_MARGIN),
    )


def _compute_seed_means(points: Float32Array, seeds: Seeds) -> FloatArray:
    table = seeds.to_sparse(len(points))
    return table.T @ points / np.maximum(table.sum(axis=0), 1e-300)[:, None]


def _normalize_odds(log_odds: Float32Array) -> Float32Array:
    odds = np.exp(np.maximum(log_odds, -30))
    return odds / np.einsum("ij->i", odds)[:, None]
