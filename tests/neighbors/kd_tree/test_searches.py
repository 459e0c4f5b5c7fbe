"""kd-tree searches on deep trees, against brute force and across instruction sets."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from support.samples import make_lattice

from crestline.kernels.parallel import parallel_config
from crestline.neighbors.factory import build_unique_points

_rng = np.random.default_rng(0)
SAMPLES = {
    "gaussian": _rng.standard_normal((2_000, 3)),
    "heavy tails": _rng.standard_cauchy((2_000, 2)) ** 3,
    "ties": make_lattice(13, 13, 12),
    "one leaf": _rng.standard_normal((20, 2)),
}
DIGEST_PROGRAM = """
import hashlib, numpy as np
from crestline.kernels.norms import Euclidean
from crestline.neighbors.kd_tree.index import Geometry, KDTreeIndex

rng = np.random.default_rng(0)
X = rng.standard_normal((3_000, 3)).round(1)
index = KDTreeIndex(X, np.ones(len(X)), Geometry(Euclidean))
weighted = KDTreeIndex(X, rng.random(len(X)), Geometry(Euclidean))
keys = rng.permutation(len(X))
results = [
    index.sum_weights_within(1.0),
    weighted.sum_weights_within(1.0),
    weighted.sum_gaussian_weights(0.1, 1e-9),
    *index.find_neighbors(40),
    *index.find_nearest_below(keys, keys),
]
print([hashlib.sha256(values).hexdigest() for values in results])
"""


@pytest.fixture(scope="module", params=SAMPLES)
def index_and_distances(request):
    index = build_unique_points(SAMPLES[request.param]).index
    return index, cdist(index.points, index.points)


@pytest.mark.parametrize("k", [1, 7, 33, 500])
def test_k_nearest_match_brute_force(index_and_distances, k):
    index, distances = index_and_distances
    k = min(k, index.size - 1)
    expected = np.argsort(distances[::10], axis=1, kind="stable")[:, 1 : k + 1]
    assert_array_equal(index.find_neighbors(k).indices[::10], expected)


@pytest.mark.parametrize("thread_count", [1, 3])
def test_symmetric_counts_match_brute_force(index_and_distances, thread_count):
    index, distances = index_and_distances
    for radius in 1e-9, 0.5, 2, 5, 1e30:
        with parallel_config(thread_count):
            assert_array_equal(index.sum_weights_within(radius), (distances < radius).sum(axis=1))


def test_results_have_the_same_bits_on_a_generic_processor():
    # A generic target has no AVX, so it compiles masks whole, as AVX-512 and ARM targets do.
    command = [sys.executable, "-c", DIGEST_PROGRAM]
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert subprocess.check_output(command, env=generic) == subprocess.check_output(command)
