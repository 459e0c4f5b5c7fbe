"""The comparison of candidate partitions, and their consensus, against plain versions."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score
from support.samples import make_gaussians, make_lattice

from crestline import AutoPeaks
from crestline.methods.auto_peaks import consensus, partition_features
from crestline.methods.auto_peaks.analysis import analyze_basins
from crestline.methods.auto_peaks.basins import find_basins
from crestline.methods.auto_peaks.network import load_networks
from crestline.methods.auto_peaks.trees import TreeLayout
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.factory import build_unique_points


def compute_plain_index(first, second):
    """Return the adjusted Rand index over ordered pairs, which include a point and itself."""
    first, second = (labels[:, None] == labels for labels in (first, second))
    chance = first.mean() * second.mean()
    spread = (first.mean() + second.mean()) / 2 - chance
    return ((first & second).mean() - chance) / spread if spread else 1


@pytest.fixture(scope="module", name="tree_and_candidates")
def create_tree_and_candidates():
    """Return the tree and the candidates of so few overlapping points that each is an atom."""
    X = make_gaussians(3 * np.eye(6)[:3], 50)[0]
    backend = LocalBackend(build_unique_points(X))
    search = find_basins(backend)
    analysis = analyze_basins(search.graph, backend.index, search.k, search.degree)
    return analysis.tree, analysis.list_candidates(load_networks().merge)


def test_every_two_partitions_are_compared():
    labels = np.random.default_rng(0).integers(0, [[1], [2], [5], [40]], (4, 90)).astype(np.uint16)
    agreements = partition_features._compare_partitions(labels, labels.argsort(axis=1))[1]
    expected = [[compute_plain_index(first, second) for first in labels] for second in labels]
    assert_allclose(agreements, expected, atol=1e-12)


def test_the_silhouette_compares_the_own_centroid_with_the_nearest_other():
    X, labels = make_gaussians([[0, 0], [3, 0], [0, 4]], 40)
    distances = cdist(X, [X[labels == label].mean(axis=0) for label in range(3)])
    is_own = labels[:, None] == np.arange(3)
    own = distances[is_own]
    other = np.where(is_own, np.inf, distances).min(axis=1)
    features = partition_features._measure_compactness(X, labels[None], [np.full(3, 1 / 3)])
    assert_allclose(features["silhouette"], np.mean((other - own) / np.maximum(own, other)), 1e-5)
    assert_allclose(features["explained"], 1 - np.mean(own**2) / X.var(axis=0).sum(), 1e-5)


def test_pairs_are_listed_within_each_group():
    groups = np.random.default_rng(0).integers(0, 9, 30)
    expected = [[a, b] for a, b in combinations(range(30), 2) if groups[a] == groups[b]]
    assert sorted(consensus._list_pairs_within(groups).tolist()) == expected


def test_the_tree_is_average_linkage_on_the_candidates(tree_and_candidates, monkeypatch):
    tree, candidates = tree_and_candidates
    monkeypatch.setattr(consensus, "MIN_CLUSTER_ROWS", 0)
    monkeypatch.setattr(consensus, "_FRAGMENT_RATIO", 0)
    monkeypatch.setattr(consensus, "_TREE_WEIGHT", 1e-12)
    labels = candidates.label_all(np.arange(150))
    scores = np.random.default_rng(0).normal(size=len(labels))
    scores[labels.max(axis=1) == 0] = -3
    monkeypatch.setattr(
        consensus, "_order_finer_merges", lambda children, *_: np.arange(len(children))
    )
    result = consensus.build_consensus(tree, candidates, scores)
    distances = pdist(labels.T, "hamming", w=softmax(scores) + softmax(scores / 4))
    for count in 2, 3, 5, 8:
        cut = TreeLayout(result.children).label_leaves(count)[result.atoms]
        expected = fcluster(linkage(distances, "average"), count, "maxclust")
        assert adjusted_rand_score(cut, expected) == 1
        indices = [compute_plain_index(cut, row) for row in labels]
        assert_allclose(result.agreements[:, count - 1], indices, atol=1e-6)


def test_a_certain_candidate_is_the_default_cut(tree_and_candidates):
    tree, candidates = tree_and_candidates
    all_labels = candidates.label_all(np.arange(150))
    for scores, labels in zip(50 * np.eye(len(all_labels)), all_labels, strict=True):
        if np.bincount(labels).min() >= 5:
            result = consensus.build_consensus(tree, candidates, scores)
            cut = TreeLayout(result.children).label_leaves(result.cluster_count)[result.atoms]
            assert adjusted_rand_score(cut, labels) == 1


@pytest.mark.parametrize("column_count", [2, 12])
def test_extra_clusters_are_not_a_few_stray_rows(column_count):
    X = make_gaussians(np.pad(9 * make_lattice(2, 2), ((0, 0), (0, column_count - 2))), 300)[0]
    model = AutoPeaks().fit(X)
    for count in range(5, 11):
        assert np.bincount(model.recut(n_clusters=count).labels_).min() >= 10


def test_groups_of_clusters_are_a_candidate_count():
    means = (make_lattice(3, 1)[:, None] * 90 + make_lattice(2, 2) * 9).reshape(-1, 2)
    counts = AutoPeaks().fit(make_gaussians(means, 100)[0]).candidate_n_clusters_
    assert {3, 12} <= set(counts)
