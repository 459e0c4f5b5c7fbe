"""A bounded number of columns for any number of classes.

The solvers hold a dense table of nodes by classes, and the nodes grow with the classes. Above
`MAX_COLUMN_COUNT` classes, distant classes therefore share a column, and at each node a column
stands for the nearest of its classes.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order, dijkstra

from crestline.arrays import IntArray
from crestline.kernels.sorting import invert_permutation
from crestline.methods.seeded_peaks.coarsening import Graph, compute_degrees, get_edge_sources
from crestline.methods.seeded_peaks.merge_trees import MergeTree
from crestline.methods.seeded_peaks.probabilities import Seeds

MAX_COLUMN_COUNT = 192


class ClassColumns(NamedTuple):
    columns: IntArray  # Of each class.
    classes: IntArray  # Shape (n_nodes, n_columns): the class that each column stands for.


def assign_class_columns(graph: Graph, tree: MergeTree, seeds: Seeds) -> ClassColumns:
    """Assign columns to the classes of `seeds`, whose nodes are those of `graph`."""
    if seeds.class_count <= MAX_COLUMN_COUNT:
        columns = np.arange(seeds.class_count, dtype=np.int32)
        return ClassColumns(columns, np.broadcast_to(columns, (graph.size, len(columns))))
    # Classes that are close in the tree's leaf order receive different columns.
    positions = np.zeros(seeds.class_count, np.int32)
    np.maximum.at(positions, seeds.labels, _rank_depth_first(tree)[seeds.nodes])
    order = np.argsort(positions, kind="stable")
    columns = invert_permutation(order) % MAX_COLUMN_COUNT
    lengths = _compute_edge_lengths(graph)
    classes = np.empty((graph.size, MAX_COLUMN_COUNT), np.int32)
    for column in range(MAX_COLUMN_COUNT):
        classes[:, column] = order[column]  # For nodes that no seed of the column reaches.
        nodes, labels = seeds.select(columns[seeds.labels] == column).find_majorities()
        if len(nodes):
            nearest = dijkstra(lengths, indices=nodes, return_predecessors=True, min_only=True)[2]
            is_reached = nearest >= 0
            classes[is_reached, column] = labels[np.searchsorted(nodes, nearest[is_reached])]
    return ClassColumns(columns, classes)


def _rank_depth_first(tree: MergeTree) -> IntArray:
    count = len(tree.parents)
    parents = np.where(tree.parents < 0, count, tree.parents)  # A virtual root joins a forest.
    children = csr_array((np.ones(count), (parents, np.arange(count))), (count + 1, count + 1))
    return invert_permutation(depth_first_order(children, count, return_predecessors=False))


def _compute_edge_lengths(graph: Graph) -> csr_array:
    """Return 1 minus the log probability that a random walk takes each edge."""
    lengths = graph.edges.copy()
    volumes = compute_degrees(graph.edges) + graph.internal_weights
    lengths.data = 1 - np.log(lengths.data / volumes[get_edge_sources(lengths)])
    return lengths
