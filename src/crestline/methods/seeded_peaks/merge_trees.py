"""An ensemble of merge trees over one small graph.

A class is inherited down a tree and may be redrawn on any branch, most probably above a large
group of low conductance. A clear cluster is such a group in every tree, so it takes one class
however long or thin it is. Where there is no clear boundary the trees differ, and their mean is
uncertain.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array, hstack
from scipy.special import ndtri

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.parallel import parallel_for
from crestline.kernels.sorting import invert_permutation
from crestline.methods.seeded_peaks.coarsening import (
    Graph,
    choose_merge_targets,
    compute_conductances,
    contract_graph,
    get_edge_sources,
    group_by_targets,
)
from crestline.methods.seeded_peaks.hashing import hash_to_byte

_TREE_COUNT = 16
_JITTER = 2.0  # The standard deviation of the logarithm of a tree's factor on an edge weight.
_REDRAW_RATE = 0.2  # The expected redraws on a branch with the cohesion of a typical region.
_BATCH_EDGE_COUNT = 400_000


class MergeTree(NamedTuple):
    """The graph's nodes come first, as leaves, and children precede their parents."""

    parents: IntArray  # -1 at a root.
    cohesions: FloatArray  # A group's mass over its conductance.


def build_merge_trees(graph: Graph) -> list[MergeTree]:
    batch_count = min(1 + _TREE_COUNT * graph.edges.nnz // _BATCH_EDGE_COUNT, _TREE_COUNT)
    batches = np.array_split(np.arange(_TREE_COUNT), batch_count)
    results: list[list[MergeTree]] = [[] for _ in batches]

    def build_batch(batch: int, _: int) -> None:
        results[batch] = _build_jittered_trees(graph, batches[batch])

    parallel_for(build_batch, batch_count, min_chunk=1, max_chunk=1)
    return [tree for trees in results for tree in trees]


def compute_redraw_probabilities(tree: MergeTree, region_count: int) -> FloatArray:
    """Return the probability that each node redraws its class, for this many class regions."""
    cohesions = np.sort(tree.cohesions[tree.parents >= 0])
    # A binary tree with one leaf for each region has about twice as many branches.
    scale = cohesions[-min(2 * region_count, len(cohesions))] if len(cohesions) else 1.0
    probabilities = np.maximum(-np.expm1(-_REDRAW_RATE * tree.cohesions / scale), 1e-9)
    return np.where(tree.parents < 0, 1.0, probabilities)


def factor_coassignment(trees: list[MergeTree], leaf_count: int, region_count: int) -> csr_array:
    """Return `A` such that `A @ A.T` is the probability that two leaves inherit the same draw."""
    blocks = []
    for tree in trees:
        redraw = compute_redraw_probabilities(tree, region_count)
        leaves: IntArray = np.arange(leaf_count)
        ancestors = leaves
        inherited = np.ones(leaf_count)
        entries = []
        while len(leaves):
            entries.append((inherited * np.sqrt(redraw[ancestors] / len(trees)), leaves, ancestors))
            inherited = inherited * (1 - redraw[ancestors])
            is_active = inherited > 1e-3
            leaves = leaves[is_active]
            ancestors = tree.parents[ancestors[is_active]]
            inherited = inherited[is_active]
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        blocks.append(csr_array((values, (rows, columns)), (leaf_count, len(redraw))))
    return hstack(blocks, "csr")


def _build_jittered_trees(graph: Graph, seeds: IntArray) -> list[MergeTree]:
    """Coarsen one jittered copy of the graph for each seed, as a single graph, to the end."""
    copies = Graph(
        block_diag([graph.edges] * len(seeds), "csr"),
        *(np.tile(values, len(seeds)) for values in graph[1:]),  # type: ignore[arg-type]
    )
    copies.edges.data *= _compute_jitter(graph, seeds).ravel()
    node_count = copies.size
    nodes = np.arange(node_count)  # The tree node of each node of `copies`.
    owners = np.tile(np.repeat(np.arange(len(seeds)), graph.size), 2)
    parents = np.full(2 * node_count, -1)
    cohesions = np.zeros(2 * node_count)
    while copies.edges.nnz:
        conductances = compute_conductances(copies)
        cohesions[nodes] = copies.masses / np.maximum(conductances, 1e-12)
        groups = group_by_targets(choose_merge_targets(copies, conductances))
        is_new = np.bincount(groups) > 1
        is_merged = is_new[groups]
        group_nodes = node_count + np.cumsum(is_new) - 1
        group_nodes[groups[~is_merged]] = nodes[~is_merged]
        parents[nodes[is_merged]] = group_nodes[groups[is_merged]]
        owners[group_nodes[groups]] = owners[nodes]
        copies = contract_graph(copies, groups)
        nodes = group_nodes
        node_count += int(is_new.sum())
    cohesions[nodes] = 0
    order = np.argsort(owners[:node_count], kind="stable")
    positions = invert_permutation(order)
    trees = []
    for members in np.split(order, np.cumsum(np.bincount(owners[:node_count]))[:-1]):
        own_parents = positions[parents[members].clip(0)] - positions[members[0]]
        own_parents[parents[members] < 0] = -1
        trees.append(MergeTree(own_parents, cohesions[members]))
    return trees


def _compute_jitter(graph: Graph, seeds: IntArray) -> FloatArray:
    """Return log-normal factors of mean 1 and of shape (n_seeds, n_edges)."""
    # Unlike node numbers, density ranks do not change when the points are rotated or renumbered.
    ranks = invert_permutation(np.argsort(graph.spacings, kind="stable")).astype(np.int64)
    low, high = np.sort([ranks[get_edge_sources(graph.edges)], ranks[graph.edges.indices]], axis=0)
    factors = np.exp(_JITTER * ndtri((np.arange(256) + 0.5) / 256) - _JITTER**2 / 2)
    return factors[hash_to_byte((low << 36) + (high << 8) + seeds[:, None])]
