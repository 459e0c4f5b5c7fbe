"""From the consensus tree to the basins: refined borders, and the merges below its parts."""

import numpy as np
from scipy.sparse import csr_array

from crestline.arrays import BoolArray, IntArray
from crestline.methods.auto_peaks.consensus import Consensus
from crestline.methods.auto_peaks.graph import BasinGraph, build_transitions
from crestline.methods.auto_peaks.trees import (
    agglomerate_graph,
    find_last_leaves,
    label_components,
)
from crestline.methods.labels import find_argmax_by_label

_PART_RATIO, _EXTRA_PARTS = 2, 30
_REFINEMENT_ROUNDS = 2
_MIN_PIECE_RATIO = 0.1  # A disconnected piece below this fraction of the heaviest is a fragment.


def order_basin_edges(
    graph: BasinGraph, consensus: Consensus, cluster_count: int, is_fixed: BoolArray
) -> IntArray:
    """Return edges between basins that build the top of the consensus tree, with refined borders.

    The clusters are cut into parts before refinement, so that finer cuts have smooth borders too.
    The parts that hold an `is_fixed` basin are not changed.
    """
    children = consensus.children
    atom_count = len(children) + 1
    inner_count = max(atom_count - _PART_RATIO * cluster_count - _EXTRA_PARTS, 0)
    atom_parts = label_components(children[:inner_count], atom_count)
    part_edges = atom_parts[find_last_leaves(children, atom_count)[children[inner_count:]]]
    parts = _refine_borders(graph, atom_parts[consensus.atoms], is_fixed)
    anchors = find_argmax_by_label(parts, graph.peak_densities, len(part_edges) + 1)
    return np.vstack([_order_inner_edges(graph, parts), anchors[part_edges]])


def _order_inner_edges(graph: BasinGraph, labels: IntArray) -> IntArray:
    """Return edges between basins in the order of an agglomeration within each label."""
    pairs = graph.edges.pairs
    is_inner = labels[pairs[:, 0]] == labels[pairs[:, 1]]
    weights = graph.edges.weights[is_inner]
    children = agglomerate_graph(pairs[is_inner], weights, graph.volumes[:, 0], graph.is_wide)
    # Pieces that no edge connects join their label's heaviest: fragments first, and others last.
    pieces = label_components(children, graph.size)
    piece_weights = np.bincount(pieces, graph.totals.weight)
    anchors = find_argmax_by_label(labels, piece_weights[pieces], int(labels.max()) + 1)
    members = np.unique(pieces, return_index=True)[1]
    bridges = np.column_stack([members, anchors[labels[members]]])
    is_large = piece_weights > _MIN_PIECE_RATIO * piece_weights[pieces[bridges[:, 1]]]
    inner_edges = find_last_leaves(children, graph.size)[children]
    return np.vstack([bridges[~is_large], inner_edges, bridges[is_large]])


def _refine_borders(graph: BasinGraph, labels: IntArray, is_fixed: BoolArray) -> IntArray:
    """Give each basin the label that a random walk of two steps from it is likeliest to reach."""
    transitions = build_transitions(graph)
    refined = labels
    for _ in range(_REFINEMENT_ROUNDS):
        members = csr_array((np.ones(graph.size), refined, np.arange(graph.size + 1)))
        reached = transitions @ (transitions @ members)
        rows = np.repeat(np.arange(graph.size), np.diff(reached.indptr))
        refined = reached.indices[find_argmax_by_label(rows, reached.data, graph.size)]
    # A walk leaves a very small part, which would otherwise vanish.
    is_eroded = 2 * np.bincount(labels, refined == labels) <= np.bincount(labels)
    is_kept = is_eroded | (np.bincount(labels, is_fixed) > 0)
    return np.where(is_kept[labels] | is_kept[refined], labels, refined)
