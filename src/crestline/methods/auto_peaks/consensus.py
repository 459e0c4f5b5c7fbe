"""One tree that agrees with the candidate partitions, each in proportion to its probability.

Its leaves are *atoms*: a few hundred groups of basins, which take their majority's label in each
candidate. They merge by average linkage on the probability that two atoms share a cluster.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from crestline.arrays import Float32Array, FloatArray, IntArray
from crestline.methods.auto_peaks.candidates import Candidates
from crestline.methods.auto_peaks.graph_cuts import compute_adjusted_rand_index
from crestline.methods.auto_peaks.graph_tree import MIN_CLUSTER_ROWS, MergeTree
from crestline.methods.auto_peaks.trees import (
    TreeLayout,
    accumulate_over_tree,
    agglomerate_graph,
    find_last_leaves,
    merge_along_edges,
    sum_subtrees,
)
from crestline.methods.labels import find_argmax_by_label

_MAX_PARTS = 200  # Of the merge tree. The best candidate divides them into atoms.
_VOTER_COUNT = 7
_MAX_CONSENSUS_CLUSTERS = 300  # A best candidate with more is the only one that counts.
_BROAD_SHARPNESS = 0.25  # The scores' factor for counts other than the default.
_MAX_SINGLE_PROBABILITY = 0.03  # Clusters are reported only if one cluster is this unlikely.
_TREE_WEIGHT = 1e-4
_FRAGMENT_RATIO = 0.1  # Of the mean weight of the clusters at its level.
_SPLIT_SIMILARITY = 0.3  # About where a split starts to raise the expected index.
_MAX_DOUBTFUL_SIMILARITY = 0.9
_SIZE_EXPONENT = 0.15  # At 1, extra clusters would be the smallest pieces.
_MIN_FRACTION = 0.003  # Below it, the gaps decide the order in which groups merge.


class Consensus(NamedTuple):
    atoms: IntArray  # Each basin's atom.
    children: IntArray  # The merges of the atoms.
    cluster_count: int
    # Shape (n_candidates, n_atoms): the adjusted Rand index with the cut into 1, 2, ... clusters.
    agreements: FloatArray
    broad_probabilities: FloatArray  # Of the candidates, if the default granularity is wrong.


class _AtomGraph(NamedTuple):
    weights: FloatArray  # They sum to 1.
    row_counts: FloatArray
    pairs: IntArray  # Shape (n_pairs, 2): every two atoms of one group.
    pair_weights: FloatArray
    similarities: FloatArray  # The probability that a pair shares a cluster.


def build_consensus(tree: MergeTree, candidates: Candidates, scores: FloatArray) -> Consensus:
    """Return the consensus of the candidates, whose `scores` are their log probabilities."""
    best = candidates.partitions[scores.argmax()]
    atoms = groups = _renumber_labels(candidates.label_basins(best, slice(None)))
    if best.cluster_count > _MAX_CONSENSUS_CLUSTERS:
        candidates = candidates._replace(partitions=[best])
        scores = np.zeros(1)
    else:
        groups = candidates.groups
        parts = candidates.layout.label_leaves(min(_MAX_PARTS + int(groups.max()), len(atoms)))
        atoms = _renumber_labels(parts * best.cluster_count + atoms)
    weights = np.bincount(atoms, candidates.cuts.basin_weights)
    members = np.unique(atoms, return_index=True)[1]
    pairs = _list_pairs_within(groups[members])
    # Where the candidates do not differ, the depth at which the merge tree joins two atoms decides.
    depths = np.log(len(atoms) - candidates.layout.find_common_merges(*members[pairs.T]))
    labels = _label_atoms(candidates, atoms)
    is_joined = (labels.take(pairs[:, 0], 0) == labels.take(pairs[:, 1], 0)).astype(np.float32)
    # The coarsest candidate says nothing about finer cuts, so it never outweighs the next best.
    finer_score = scores[~is_joined.all(axis=0)].max(initial=scores.min())
    broad = softmax(_BROAD_SHARPNESS * np.minimum(scores, finer_score))
    mixture = (softmax(scores) + broad) / 2
    graph = _AtomGraph(
        weights,
        np.bincount(atoms, tree.row_counts[: len(atoms)]),
        pairs,
        weights[pairs[:, 0]] * weights[pairs[:, 1]],
        is_joined @ mixture + _TREE_WEIGHT * depths,
    )
    children, fragment_count = _merge_atoms(graph, _join_groups(tree, candidates, groups, atoms))
    steps = _measure_merges(graph, children, is_joined)
    count = _choose_count(*_accumulate_pairs(weights, steps), scores)
    order = _order_finer_merges(children, steps, mixture, fragment_count, count)
    children = merge_along_edges(
        find_last_leaves(children, len(weights))[children[order]], len(weights)
    )
    joined, both = _accumulate_pairs(weights, steps[order])
    agreements = compute_adjusted_rand_index(both, joined, both[:, :1])
    return Consensus(atoms, children, count, agreements, broad)


def _renumber_labels(labels: IntArray) -> IntArray:
    return np.unique(labels, return_inverse=True)[1]


def _list_pairs_within(groups: IntArray) -> IntArray:
    """Return each unordered pair of different atoms in one group."""
    order = np.argsort(groups, kind="stable")
    positions = np.arange(len(groups))
    later_counts = np.searchsorted(groups[order], groups[order], "right") - positions - 1
    second = np.arange(later_counts.sum())
    second += np.repeat(positions + 1 + later_counts - np.cumsum(later_counts), later_counts)
    return np.column_stack([order.repeat(later_counts), order[second]])


def _label_atoms(candidates: Candidates, atoms: IntArray) -> IntArray:
    """Return labels of shape (n_atoms, n_candidates), by a vote of a few basins of each atom."""
    sizes = np.bincount(atoms)
    offsets = (2 * np.arange(_VOTER_COUNT)[:, None] + 1) * sizes // (2 * _VOTER_COUNT)
    voters = np.argsort(atoms, kind="stable")[np.cumsum(sizes) - sizes + offsets]
    votes = candidates.label_all(voters.ravel()).T.reshape(*voters.shape, -1).copy()
    tallies = (votes[:, None] == votes).sum(axis=0, dtype=np.uint8)
    return np.take_along_axis(votes, tallies.argmax(axis=0)[None], 0)[0]


def _join_groups(
    tree: MergeTree, candidates: Candidates, groups: IntArray, atoms: IntArray
) -> IntArray:
    """Return edges between atoms that join the groups: small, near and similar ones first."""
    cuts = candidates.cuts
    splits = np.flatnonzero(groups[tree.contacts[:, 0]] != groups[tree.contacts[:, 1]])
    strengths = (cuts.fractions[splits] + _MIN_FRACTION) / np.maximum(tree.gaps[splits], 1)
    weights = np.bincount(groups, cuts.basin_weights)
    children = agglomerate_graph(groups[tree.contacts[splits]], strengths, weights)
    anchors = atoms[np.unique(groups, return_index=True)[1]]
    return anchors[find_last_leaves(children, len(weights))[children]]


def _merge_atoms(graph: _AtomGraph, group_edges: IntArray) -> tuple[IntArray, int]:
    """Return the merges of average linkage and then of the groups, and how many join a fragment.

    Those come first.
    """
    weights, row_counts, pairs, pair_weights, similarities = graph
    count = len(weights)
    within = agglomerate_graph(pairs, similarities * pair_weights, weights, is_modularity=True)
    edges = np.vstack([find_last_leaves(within, count)[within], group_edges])
    layout = TreeLayout(merge_along_edges(edges, count))
    merges = layout.find_common_merges(*pairs.T).astype(np.intp)
    sides = sum_subtrees(within, weights)[within]
    means = np.bincount(merges, similarities * pair_weights, len(within)) / sides.prod(axis=1)
    is_fragment = sides.min(axis=1) * (count - np.arange(len(within))) < _FRAGMENT_RATIO
    is_fragment &= means > _SPLIT_SIMILARITY
    is_fragment |= sum_subtrees(within, row_counts)[within].min(axis=1) < MIN_CLUSTER_ROWS
    # A fragment joins its most similar atom, and so stays with that atom in every finer cut.
    contacts = pairs[find_argmax_by_label(merges, similarities, len(within))]
    edges[: len(within)] = contacts[np.argsort(~is_fragment, kind="stable")]
    return merge_along_edges(edges, count), int(is_fragment.sum())


def _measure_merges(graph: _AtomGraph, children: IntArray, is_joined: Float32Array) -> FloatArray:
    """Return the weight of the pairs across each merge, and of those that each candidate joins."""
    cells = TreeLayout(children).find_common_merges(*graph.pairs.T), np.arange(len(graph.pairs))
    by_merge = csr_array((graph.pair_weights, cells), (len(children), len(graph.pairs)))
    sides = sum_subtrees(children, graph.weights)[children]
    return np.column_stack([sides.prod(axis=1), by_merge @ is_joined])


def _accumulate_pairs(weights: FloatArray, steps: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the fraction of pairs that each cut joins, and that each candidate joins too."""
    sums = weights @ weights + 2 * np.cumulative_sum(steps, axis=0, include_initial=True)[::-1].T
    return sums[0], sums[1:]


def _order_finer_merges(
    children: IntArray, steps: FloatArray, mixture: FloatArray, fragment_count: int, count: int
) -> IntArray:
    """Return an order of the merges in which the splits beyond `count` clusters risk few pairs."""
    similarities = steps[:, 1:] @ mixture / steps[:, 0]
    risks = np.maximum(similarities - _SPLIT_SIMILARITY, 0.02) * steps[:, 0] ** _SIZE_EXPONENT
    # With no evidence for a split, preferring small ones would shave sliver after sliver.
    risks = np.where(similarities > _MAX_DOUBTFUL_SIMILARITY, similarities, risks)
    risks[:fragment_count] = 2
    risks[len(children) + 1 - count :] = 0
    risks = np.pad(risks, (len(children) + 1, 0))
    risks = accumulate_over_tree(children, risks, upward=False, maximum=True)
    return np.argsort(-risks[len(children) + 1 :], kind="stable")


def _choose_count(joined: FloatArray, both: FloatArray, scores: FloatArray) -> int:
    """Return 1 if that cannot be ruled out, or else the count with the best expected index."""
    is_single = both[:, 0] > 1 - 1e-12
    if softmax(scores)[is_single].sum() > _MAX_SINGLE_PROBABILITY:
        return 1
    expected = softmax(scores[~is_single]) @ both[~is_single]
    return int(compute_adjusted_rand_index(expected, joined, expected[0]).argmax()) + 1
