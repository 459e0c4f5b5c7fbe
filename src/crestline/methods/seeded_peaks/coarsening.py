"""Graph coarsening: weakly cohesive nodes merge into the neighbor with the heaviest edge."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.sorting import gather_rows, invert_permutation
from crestline.neighbors.index import Index

_MERGING_FRACTION = 0.3  # Of the nodes, in each round. Less is slower and no more accurate.
# Far lighter than any saddle, so that it matters only to a component without a label.
_COMPONENT_EDGE_WEIGHT = 1e-6
NO_PEAK = np.iinfo(np.int64).max
# The node attributes that do not change a node into which they are contracted.
NEUTRAL_ATTRIBUTES = 0.0, 0.0, 0.0, NO_PEAK, np.inf


class Graph(NamedTuple):
    """Groups of points, numbered independently of the row order."""

    edges: csr_array  # Summed weights, with an empty diagonal.
    internal_weights: FloatArray  # Of the edges within each node, counted from both endpoints.
    masses: FloatArray  # The weight of each node's points, relative to the median point.
    capacities: FloatArray  # The sum of the cube roots of its points' weighted degrees.
    peaks: IntArray  # The index of its densest point.
    spacings: FloatArray  # At that point.

    @property
    def size(self) -> int:
        return len(self.masses)


def create_directed_graph(
    neighbors: IntArray,
    edge_weights: FloatArray,
    masses: FloatArray,
    indices: IntArray,
    spacings: FloatArray,
) -> Graph:
    """Return a node for each point of a k-NN graph whose arrays have shape (n_points, k).

    If `spacings` extends over a halo, its points follow, with no edges and neutral attributes.
    """
    point_count, k = neighbors.shape
    node_count = len(spacings)
    edge_weights = edge_weights.astype(np.float64)
    indptr = np.arange(node_count + 1, dtype=np.int32 if node_count * k < 2**31 else np.int64)
    indptr = k * np.minimum(indptr, point_count)
    edges = csr_array((edge_weights.ravel(), neighbors.ravel(), indptr), (node_count, node_count))
    # Terms of single precision have the same sum in any order.
    capacities = np.cbrt(np.einsum("ij->i", edge_weights)).astype(np.float32)
    masses = np.clip(masses, 1e-30, 1e30).astype(np.float32)
    attributes = np.zeros(point_count), masses, capacities, indices, spacings[:point_count]
    return Graph(edges, *append_neutral_nodes(attributes, node_count - point_count))


def append_neutral_nodes(attributes: Sequence[NDArray[Any]], count: int) -> list[NDArray[Any]]:
    """Extend the node attributes of a `Graph`, as 64-bit arrays, by `count` neutral entries."""
    return [
        np.append(values, np.full(count, neutral))
        for values, neutral in zip(attributes, NEUTRAL_ATTRIBUTES, strict=True)
    ]


def symmetrize_graph(graph: Graph) -> Graph:
    edges = (graph.edges + graph.edges.T).sorted_indices()
    return graph._replace(edges=edges, internal_weights=2 * graph.internal_weights)


def get_edge_sources(edges: csr_array) -> IntArray:
    """Return the row of each stored entry."""
    return np.repeat(np.arange(edges.shape[0], dtype=np.int32), np.diff(edges.indptr))


def compute_degrees(edges: csr_array) -> FloatArray:
    return edges @ np.ones(edges.shape[1])


def compute_conductances(graph: Graph) -> FloatArray:
    """Return the fraction of each node's edge weight that leaves it."""
    cuts = compute_degrees(graph.edges)
    return np.divide(cuts, cuts + graph.internal_weights, out=cuts, where=cuts > 0)


def get_threshold_rank(connected_count: int) -> int:
    """Return the rank, among the positive conductances, from which nodes merge in a round."""
    return int(connected_count * (1 - _MERGING_FRACTION))


def choose_merge_targets(
    graph: Graph, conductances: FloatArray, threshold: float | None = None
) -> IntArray:
    """Return the heaviest neighbor of each node at or above `threshold`, and else the node."""
    if threshold is None:
        positive = conductances[conductances > 0]
        rank = get_threshold_rank(len(positive))
        threshold = np.partition(positive, rank)[rank]
    edges = graph.edges
    degrees = np.diff(edges.indptr)
    connected = np.flatnonzero(degrees)
    starts = edges.indptr[connected]
    maxima = np.repeat(np.maximum.reduceat(edges.data, starts), degrees[connected])
    targets = np.arange(graph.size, dtype=np.int32)
    targets[connected] = np.minimum.reduceat(
        np.where(edges.data == maxima, edges.indices, graph.size), starts
    )
    return np.where(conductances >= threshold, targets, np.arange(graph.size))


def group_by_targets(targets: IntArray) -> IntArray:
    """Return the components of the edges from nodes to `targets`, ordered by their first node."""
    count = len(targets)
    arrays = np.ones(count), targets.astype(np.int32), np.arange(count + 1, dtype=np.int32)
    return connected_components(csr_array(arrays, (count, count)), directed=False)[1]


def contract_graph(graph: Graph, groups: IntArray) -> Graph:
    """Return the graph with one node for each group."""
    count = int(groups.max()) + 1
    shape = graph.size, count
    indptr = np.arange(graph.size + 1, dtype=np.int32)
    members = csr_array((np.ones(graph.size), groups, indptr), shape).T.tocsr()
    old = graph.edges
    edges = members @ csr_array((old.data, groups[old.indices], old.indptr), shape)
    internal_weights = members @ graph.internal_weights + edges.diagonal()
    edges.data[edges.indices == get_edge_sources(edges)] = 0
    edges.eliminate_zeros()
    edges.sort_indices()
    spacings = np.full(count, np.inf)
    np.minimum.at(spacings, groups, graph.spacings)
    densest = np.flatnonzero(graph.spacings == spacings[groups])
    peaks = np.full(count, NO_PEAK)
    np.minimum.at(peaks, groups[densest], graph.peaks[densest])
    masses = members @ graph.masses
    return Graph(edges, internal_weights, masses, members @ graph.capacities, peaks, spacings)


def coarsen_until(graph: Graph, is_small: Callable[[Graph], bool]) -> tuple[Graph, IntArray]:
    """Contract until `is_small` or no edge is left. Also return each old node's new node."""
    mapping = np.arange(graph.size, dtype=np.int32)
    while graph.edges.nnz and not is_small(graph):
        groups = group_by_targets(choose_merge_targets(graph, compute_conductances(graph)))
        graph = contract_graph(graph, groups)
        mapping = groups[mapping]
    return graph, mapping


def coarsen_basins(graph: Graph, roots: IntArray, max_node_count: int) -> tuple[Graph, IntArray]:
    """Contract a directed graph's nodes by their `roots`, symmetrize it, and coarsen it."""
    basins = gather_rows(np.cumsum(roots == np.arange(graph.size), dtype=np.int32) - 1, roots)
    graph = symmetrize_graph(contract_graph(graph, basins))
    graph, mapping = coarsen_until(graph, lambda graph: graph.size <= max_node_count)
    return graph, gather_rows(mapping, basins)


def connect_components(
    graph: Graph,
    components: IntArray,
    gather_index: Callable[[IntArray], Index],
    length_unit: float,
) -> Graph:
    """Add light edges between the nodes' `components` where their peaks are nearest."""
    count = int(components.max()) + 1
    if count == 1:
        return graph
    nodes = np.argsort(graph.peaks)
    index = gather_index(graph.peaks[nodes])
    components = components[nodes]
    masses = np.bincount(components, graph.masses[nodes])
    ranks = invert_permutation(np.argsort(-masses, kind="stable"))[components]
    # Edges to heavier components connect them all, and those to lighter ones add shortcuts.
    searches = index.find_nearest_higher_rank(ranks), index.find_nearest_higher_rank(-ranks)
    lengths = np.concatenate([search[0] for search in searches])
    targets = np.concatenate([search[1] for search in searches])
    sources = np.tile(np.arange(graph.size), 2)
    order = np.argsort(lengths, kind="stable")[: np.count_nonzero(targets >= 0)]
    low, high = np.sort([components[sources[order]], components[targets[order]]], axis=0)
    kept = order[np.unique(low.astype(np.int64) * count + high, return_index=True)[1]]
    lengths = np.clip(lengths[kept], length_unit, 1e30 * length_unit) / length_unit
    endpoints = nodes[sources[kept]].astype(np.int32), nodes[targets[kept]].astype(np.int32)
    added = csr_array((_COMPONENT_EDGE_WEIGHT * lengths**-4, endpoints), graph.edges.shape)
    return graph._replace(edges=graph.edges + added + added.T)
