"""A linear discriminant, self-trained on the graph's class probabilities.

A graph sees only near neighbors. In many dimensions, broad classes such as text topics differ
more clearly in their means.
"""

import numpy as np
from scipy.sparse import csr_array

from crestline.arrays import Float32Array, FloatArray, IntArray
from crestline.methods.seeded_peaks.probabilities import Seeds, TopProbabilities

_SEED_FRACTION = 0.3  # Of each class mean; it keeps a class from drifting away from its seeds.
_SHRINKAGE = 0.4  # Of the within-class covariance, toward a multiple of the identity.
_MEAN_MARGIN = 4.0  # The log odds between the two leading classes at a typical node.
_BLOCK_SIZE = 1 << 21


def score_classes(
    features: Float32Array,
    masses: FloatArray,
    top: TopProbabilities,
    seeds: Seeds,
    classes: IntArray,
) -> FloatArray:
    """Return log odds for the candidate `classes` of each node, of shape (n_nodes, n_columns).

    `features` has shape (n_nodes, n_components), and `top` has the nodes' current probabilities.
    """
    points = features.astype(np.float64)
    node_count, k = top.labels.shape
    entries = (masses[:, None] * top.probabilities).ravel()
    indptr = k * np.arange(node_count + 1)
    memberships = csr_array((entries, top.labels.ravel(), indptr), (node_count, seeds.class_count))
    means, totals = _compute_means(memberships, points)
    scatter = (points.T * memberships.sum(axis=1)) @ points - (means.T * totals) @ means
    scatter /= max(np.trace(scatter) / len(scatter), 1e-12 * totals.sum(), 1e-300)
    covariance = (1 - _SHRINKAGE) * scatter + _SHRINKAGE * np.eye(len(scatter))
    means += _SEED_FRACTION * (_compute_means(seeds.to_sparse(node_count), points)[0] - means)
    coefficients = np.linalg.solve(covariance, means.T)
    intercepts = -0.5 * np.einsum("ij,ji->i", means, coefficients)

    scores = np.empty(classes.shape)
    step = 1 + _BLOCK_SIZE // seeds.class_count
    for start in range(0, node_count, step):
        block = slice(start, start + step)
        scores[block] = np.take_along_axis(
            points[block] @ coefficients + intercepts, classes[block], 1
        )
    scores -= scores.max(axis=1, keepdims=True)
    margin = -np.average(np.partition(scores, -2, axis=1)[:, -2], weights=masses)
    return scores * (_MEAN_MARGIN / max(margin, 1e-9))


def _compute_means(memberships: csr_array, points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the weighted mean of the points for each column of `memberships`, and its weight."""
    totals = memberships.sum(axis=0)
    return memberships.T @ points / np.maximum(totals, 1e-300)[:, None], totals
