"""Every metric and backend as a `MetricCase`: rows to test it on, and its reference distances."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

BOX = np.array([30.0, 25, np.inf])


def convert_to_float64(X):
    return np.asarray(X.toarray() if issparse(X) else X, np.float64)


def compute_great_circle_distances(A, B):
    return 6_371_008.8 * haversine_distances(np.radians(A), np.radians(B))


def compute_periodic_distances(A, B):
    gaps = np.abs(A[:, None] - B) % BOX
    return np.linalg.norm(np.minimum(gaps, BOX - gaps), axis=2)


def compute_root_manhattan(u, v, weight):
    return weight * float(np.sqrt(np.abs(u - v).sum()))


def make_groups(row_count, column_count, seed, has_ties):
    """Return three groups that differ in position, direction and pattern, and their labels."""
    random = np.random.default_rng(seed)
    means = np.array([[1.0, 12, -9], [-10, 2, 11], [13, -8, 1]])[:, np.arange(column_count) % 3]
    labels = random.permutation(np.resize([0, 0, 0, 1, 1, 2], row_count))
    noise = random.standard_normal((row_count, column_count))
    noise *= random.random(noise.shape) < (3 / column_count if has_ties else 1)
    X = means[labels] + noise
    return (np.round(X) if has_ties else X), labels


def convert_to_sparse(X):
    """Return sparse rows, with negative values, an empty column, and zeros in varied columns."""
    return csr_array(np.where((X > 1.5) | (X < -9), X, 0) * (np.arange(X.shape[1]) != 4))


def convert_to_degrees(X):
    """Put one group at the pole, one across 180°, and one on the other side of the globe."""
    return np.column_stack([np.minimum(X[:, 0] * 6 + 11, 90), X[:, 1] * 6 + 108])


class MetricCase(NamedTuple):
    metric: str | Callable
    reference: Callable
    index_type: str
    column_count: int = 3
    convert: Callable = np.asarray
    params: dict | None = None

    @property
    def options(self):
        return {"metric": self.metric, "metric_params": self.params}

    def make_rows(self, row_count=240, seed=0, has_ties=False):
        """Return rows and their labels. With `has_ties`, they are integers that repeat."""
        X, labels = make_groups(row_count, self.column_count, seed, has_ties)
        return self.convert(X), labels

    def compute_distances(self, A, B):
        A = convert_to_float64(A)
        B = convert_to_float64(B)
        return np.where(cdist(A, B, "chebyshev") == 0, 0, self.reference(A, B))

    def prepare_input(self, X, fitted=None):
        """Return what to pass to `fit`, or with the `fitted` rows to `predict`."""
        if self.metric != "precomputed":
            return X
        return self.compute_distances(X, X if fitted is None else fitted)


def create_scipy_case(name, index_type="KDTreeIndex", *arguments, **params):
    reference = partial(cdist, metric={"manhattan": "cityblock"}.get(name, name), **params)
    return MetricCase(name, reference, index_type, *arguments, params=params or None)


CASES = {
    "euclidean": create_scipy_case("euclidean"),
    "manhattan": create_scipy_case("manhattan"),
    "chebyshev": create_scipy_case("chebyshev"),
    "sqeuclidean": create_scipy_case("sqeuclidean"),
    "cosine": create_scipy_case("cosine"),
    "correlation": create_scipy_case("correlation", "KDTreeIndex", 5),
    "minkowski 3": create_scipy_case("minkowski", p=3),
    "minkowski 0.5": create_scipy_case("minkowski", p=0.5),
    "minkowski 60": create_scipy_case("minkowski", p=60),
    "periodic": MetricCase(
        "periodic", compute_periodic_distances, "CurvedIndex", params={"box": [30, 25, None]}
    ),
    "geographic": MetricCase(
        "geographic", compute_great_circle_distances, "CurvedIndex", 2, convert_to_degrees
    ),
    "haversine": MetricCase(
        "haversine",
        haversine_distances,
        "CurvedIndex",
        2,
        lambda X: np.radians(convert_to_degrees(X)),
    ),
    "wide euclidean": create_scipy_case("euclidean", "NormIndex", 40),
    "wide float32": create_scipy_case("euclidean", "NormIndex", 40, np.float32),
    "wide sqeuclidean": create_scipy_case("sqeuclidean", "NormIndex", 40),
    "wide cosine": create_scipy_case("cosine", "NormIndex", 40, np.float32),
    "wide correlation": create_scipy_case("correlation", "NormIndex", 40),
    "wide manhattan": create_scipy_case("manhattan", "KDTreeIndex", 40),
    "sparse euclidean": create_scipy_case("euclidean", "NormIndex", 20, convert_to_sparse),
    "sparse cosine": create_scipy_case("cosine", "NormIndex", 20, convert_to_sparse),
    "sparse correlation": create_scipy_case("correlation", "NormIndex", 20, convert_to_sparse),
    "sparse manhattan": create_scipy_case("manhattan", "NormIndex", 20, convert_to_sparse),
    "sparse braycurtis": create_scipy_case("braycurtis", "FunctionIndex", 20, convert_to_sparse),
    "seuclidean": create_scipy_case("seuclidean", "FunctionIndex", V=np.array([1.0, 4, 0.5])),
    "function": MetricCase(
        compute_root_manhattan,
        lambda A, B: 2 * np.sqrt(cdist(A, B, "cityblock")),
        "FunctionIndex",
        params={"weight": 2},
    ),
    "precomputed": MetricCase("precomputed", cdist, "MatrixIndex"),
}
