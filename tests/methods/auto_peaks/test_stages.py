"""Each stage of AutoPeaks against a plain version of it."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import adjusted_rand_score
from support import reference_auto_peaks as reference
from support.samples import make_three_groups

from crestline import AutoPeaks
from crestline.methods.auto_peaks import basins, graph_cuts, trees
from crestline.methods.auto_peaks.analysis import analyze_basins
from crestline.methods.auto_peaks.compact import fit_centers
from crestline.methods.auto_peaks.embedding import embed_points
from crestline.methods.auto_peaks.network import WEIGHTS_FILE, load_networks
from crestline.methods.auto_peaks.partition_features import compute_partition_features
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.factory import build_unique_points


def analyze_rows(X):
    backend = LocalBackend(build_unique_points(X))
    search = basins.find_basins(backend)
    return analyze_basins(search.graph, backend.gather_index(search.peaks), search.k, search.degree)


@pytest.mark.parametrize(
    ("row_count", "column_count", "is_weighted", "k"),
    [(12, 1, False, None), (60, 2, True, None), (300, 2, False, None), (330, 2, True, 32)],
)
def test_basins_and_their_graph(row_count, column_count, is_weighted, k, monkeypatch):
    monkeypatch.setattr(basins, "MAX_LEAF_POINTS", 0)
    X = make_three_groups(row_count, column_count)[0]
    weights = np.random.default_rng(0).integers(1, 9, len(X)) * 1.0 if is_weighted else None
    backend = LocalBackend(build_unique_points(X, weights))
    search = basins.find_basins(backend, k)
    matrix, neighbors = reference.compute_edge_weights(
        backend.index.points, backend.weights, search.k, search.degree
    )
    matrix *= search.unit**3
    densities = search.densities
    assert_allclose(densities, np.cbrt(matrix.sum(axis=1) / search.degree), rtol=1e-6)
    assert_array_equal(
        search.peaks[search.labels], reference.find_peaks(matrix, neighbors, densities)
    )

    graph = search.graph
    pairs = graph.edges.pairs
    members = np.eye(graph.size)[search.labels]
    for column, values in enumerate((matrix, (matrix > 0) * 1.0)):
        totals = members.T @ (values + values.T) @ members
        assert_array_equal(pairs, np.argwhere(np.triu(totals, 1)))
        assert_allclose(graph.edges.totals[:, column], totals[*pairs.T], rtol=1e-6)
        assert_allclose(graph.volumes[:, column], totals.sum(axis=1), rtol=1e-6)
    assert_allclose(graph.totals.weight, backend.weights @ members)
    lower = np.minimum.outer(densities, densities) * (matrix + matrix.T > 0)
    saddles = [lower[search.labels == a][:, search.labels == b].max() for a, b in pairs]
    assert_array_equal(graph.edges.saddles, saddles)


@pytest.mark.parametrize(("seed", "is_modularity"), list(product(range(6), [False, True])))
def test_the_pair_of_highest_priority_merges_first(seed, is_modularity):
    rng = np.random.default_rng(seed)
    count = 2 + 4 * seed
    matrix = np.triu(rng.lognormal(0, 2, (count, count)), 1)
    matrix *= rng.random((count, count)) < [1, 0.1, 0.3][seed % 3]
    pairs = np.argwhere(matrix)
    matrix += matrix.T
    volumes = matrix.sum(axis=1) + rng.random(count)

    def compute_priority(first, second):
        sides = np.array([volumes[first].sum(), volumes[second].sum()])
        factor = 1 / sides.prod() if is_modularity else (1 / sides).sum()
        return matrix[np.ix_(first, second)].sum() * factor

    children = trees.agglomerate_graph(pairs, matrix[*pairs.T], volumes, is_modularity)
    expected = reference.merge_greedily([[node] for node in range(count)], compute_priority)
    assert reference.list_leaf_sets(children, count)[count:] == expected


def test_ward_merges_the_smallest_increase_in_squares_first():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(14, 3))
    weights = rng.lognormal(size=14)

    def sum_squares(group):
        offsets = points[group] - np.average(points[group], axis=0, weights=weights[group])
        return weights[group] @ (offsets**2).sum(axis=1)

    expected = reference.merge_greedily(
        [[node] for node in range(14)],
        lambda a, b: 1 / (sum_squares(a + b) - sum_squares(a) - sum_squares(b)),
    )
    children = trees.merge_by_ward(points, weights, np.zeros(14, np.int64))
    assert reference.list_leaf_sets(children, 14)[14:] == expected
    groups = np.arange(14) % 3
    children = trees.merge_by_ward(points, weights, groups)
    assert adjusted_rand_score(groups, trees.TreeLayout(children).label_leaves(3)) == 1


def test_tree_layout_finds_common_merges_and_cuts():
    rng = np.random.default_rng(0)
    children = trees.merge_along_edges(rng.integers(0, 37, (400, 2)), 37)
    sets = reference.list_leaf_sets(children, 37)[37:]
    layout = trees.TreeLayout(children)
    first, second = np.indices((37, 37)).reshape(2, -1)
    expected = [
        -1 if a == b else next(merge for merge, leaves in enumerate(sets) if {a, b} <= leaves)
        for a, b in zip(first, second, strict=True)
    ]
    assert_array_equal(layout.find_common_merges(first, second), expected)
    for count in 1, 5, 37:
        components = trees.label_components(children[: 37 - count], 37)
        assert adjusted_rand_score(components, layout.label_leaves(count)) == 1


def test_components_join_into_one_tree_at_their_contacts():
    rng = np.random.default_rng(0)
    X = (rng.uniform(0, 500, (15, 1, 2)) + rng.standard_normal((15, 40, 2))).reshape(-1, 2)
    tree = analyze_rows(X).tree
    sets = reference.list_leaf_sets(tree.children, len(X))
    assert len(sets[-1]) == len(X)
    assert np.count_nonzero(tree.cuts[:, 1] == 0) == 14
    for nodes, contact in zip(tree.children, tree.contacts, strict=True):
        assert all(len(sets[node] & set(contact)) == 1 for node in nodes)


def test_pooled_thresholds_give_the_best_cut_of_the_tree():
    tree = analyze_rows(make_three_groups(12)[0]).tree
    rng = np.random.default_rng(0)

    def list_gains(node, gains):
        if node < 12:
            return [0.0]
        first, second = (list_gains(child, gains) for child in tree.children[node - 12])
        return [0.0, *(gains[node - 12] + np.add.outer(first, second).ravel())]

    for fractions, pairs in rng.random((20, 2, 11)):
        pooled = graph_cuts._pool_fractions(tree, fractions, pairs)
        for threshold in graph_cuts._THRESHOLD_GRID[4:12]:
            gains = pairs * (threshold - fractions)
            assert gains[pooled < threshold].sum() == pytest.approx(max(list_gains(22, gains)))


@pytest.mark.parametrize("column_count", [1, 3, 40])
def test_the_embedding_keeps_euclidean_distances(column_count):
    index = build_unique_points(make_three_groups(300, column_count)[0] + 1e6).index
    expected = pdist(index.points)
    actual = pdist(embed_points(index))
    assert_allclose(actual * expected.max() / actual.max(), expected, atol=1e-5)


def test_each_center_is_the_mean_of_its_nearest_points():
    X, labels = make_three_groups(600)
    groups = (labels == 0).astype(np.int64)
    parts = 5 * labels + np.arange(len(X)) % 5
    solutions = list(fit_centers(X, parts, groups, [3, 4]))
    assert [len(centers.groups) for centers in solutions] == [3, 4]
    centers = solutions[0]
    for is_own in False, True:
        is_allowed = (groups[:, None] == centers.groups) == is_own
        nearest = centers.find_nearest(X, groups, is_own)
        distances = np.where(is_allowed, cdist(X, centers.positions), np.inf)
        assert_array_equal(nearest, distances.argmin(axis=1))
    assert_allclose(centers.positions, [X[nearest == label].mean(axis=0) for label in range(3)])
    assert adjusted_rand_score(labels, nearest) == 1


def test_the_shipped_weights_are_small_and_take_the_features_that_are_computed():
    analysis = analyze_rows(make_three_groups(300, 8)[0])
    networks = load_networks()
    candidates = analysis.list_candidates(networks.merge)
    partition_features = compute_partition_features(analysis.graph, analysis.tree, candidates)
    assert set(networks.merge.feature_names) == set(analysis.compute_merge_features())
    assert set(networks.wide_partition.feature_names) == set(partition_features)
    assert set(networks.narrow_partition.feature_names) < set(partition_features)
    assert len(WEIGHTS_FILE.read_bytes()) < 1e6


def test_large_neighborhoods_are_compared_on_a_sample():
    backend = LocalBackend(build_unique_points(make_three_groups(330)[0]))
    search = basins.find_basins(backend, 100)
    matrix = reference.compute_edge_weights(backend.index.points, backend.weights, 100, 75)[0]
    assert_allclose(search.densities / search.unit, np.cbrt(matrix.sum(axis=1) / 75), rtol=0.08)


def test_merging_basins_leaves_fewer_and_the_same_clusters(monkeypatch):
    X, labels = make_three_groups(6000)
    monkeypatch.setattr(basins, "MAX_LEAF_POINTS", 0)
    fine = AutoPeaks().fit(X)
    monkeypatch.setattr(basins, "MAX_BASINS", 10)
    coarse = AutoPeaks().fit(X)
    assert len(coarse.peak_indices_) < len(fine.peak_indices_) / 3
    assert set(coarse.peak_indices_) < set(fine.peak_indices_)
    assert adjusted_rand_score(coarse.labels_, labels) == 1
    # More clusters than coarse basins come from the fine ones, and fewer from the coarse again.
    many = coarse.recut(n_clusters=len(fine.peak_indices_))
    assert adjusted_rand_score(many.labels_, fine.leaves_) == 1
    assert_array_equal(many.recut(n_clusters=7).labels_, coarse.recut(n_clusters=7).labels_)
