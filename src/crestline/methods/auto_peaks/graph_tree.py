"""The merge tree of the basin graph, from the most strongly connected basins to the least."""

from typing import NamedTuple

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.methods.auto_peaks.embedding import convert_to_lengths, select_evenly
from crestline.methods.auto_peaks.graph import (
    BasinGraph,
    BasinTotals,
    estimate_dimension,
    group_pairs,
)
from crestline.methods.auto_peaks.trees import (
    TreeLayout,
    agglomerate_graph,
    label_components,
    sum_subtrees,
)
from crestline.methods.labels import find_argmax_by_label
from crestline.neighbors.index import Index

MIN_CLUSTER_ROWS = 5
_MAX_EDGE_LENGTH = 50.0  # In median edge lengths, of all the data and at the denser end.
_MAX_WIDE_SOURCES = 4096
_MIN_REPEATS = 10  # Of an isolated row that is a cluster by itself.
_MAX_SPARSE_POINTS = 12  # So few points cannot show a border, so each counts as isolated.


class MergeTree(NamedTuple):
    """With `m` basins as leaves, merge `t` joins the nodes `children[t]` into node `m + t`."""

    children: IntArray  # The child with fewer points first.
    layout: TreeLayout
    totals: BasinTotals  # Of each node.
    contacts: IntArray  # For each merge, the two basins at its saddle or across its gap.
    cuts: FloatArray  # For each merge, `BasinEdges.totals` of the edges between its children.
    gaps: FloatArray  # For each merge, the shortest such edge, in median edge lengths.
    isolated_repeats: BoolArray  # Whether each basin is an isolated, much repeated row.

    @property
    def row_counts(self) -> FloatArray:
        """The weight of each node, rescaled if the weights are too small to be row counts."""
        mean_weight = self.totals.weight[-1] / self.totals.point_count[-1]
        return self.totals.weight * ((1 + 1e-12) / min(mean_weight, 1))


def build_merge_tree(graph: BasinGraph, peaks: Index) -> MergeTree:
    """Merge adjacent basins, and then the connected components that remain."""
    pairs, edge_totals = graph.edges
    # A sparse input graph does not store every distance, but adjacent basins are not far apart.
    lengths = convert_to_lengths(peaks, peaks.compute_pair_distances(*pairs.T))
    lengths = np.nan_to_num(lengths, posinf=0)
    edge_length = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
    lengths = _divide_lengths(lengths, edge_length)
    repeats = _find_isolated_repeats(graph, peaks.weights, lengths)
    kept = ~(_find_overlong_edges(graph, lengths) | repeats[pairs[:, 0]] | repeats[pairs[:, 1]])
    if not kept.all():
        pairs = pairs[kept]
        edge_totals = edge_totals[kept]
        lengths = lengths[kept]
    children = agglomerate_graph(pairs, edge_totals[:, 0], graph.volumes[:, 0], graph.is_wide)
    if len(children) < graph.size - 1:
        children, bridges, gaps = _join_components(graph, peaks, children)
        pairs = np.vstack([pairs, bridges])
        edge_totals = np.vstack([edge_totals, np.zeros((len(bridges), 4))])
        lengths = np.append(lengths, _divide_lengths(gaps, edge_length))

    totals = BasinTotals(*sum_subtrees(children, np.column_stack(graph.totals)).T)
    swapped = totals.point_count[children[:, 0]] > totals.point_count[children[:, 1]]
    children[swapped] = children[swapped, ::-1]
    layout = TreeLayout(children)
    merges = layout.find_common_merges(*pairs.T).astype(np.intp)
    # Edges between components have a saddle of 0, and the shortest is the contact.
    priorities = np.where(edge_totals[:, 3] > 0, edge_totals[:, 3], -lengths)
    contacts = find_argmax_by_label(merges, priorities, len(children))
    sums = [np.bincount(merges, column, len(children)) for column in edge_totals.T[:3]]
    gaps = np.full(len(children), np.inf)
    np.minimum.at(gaps, merges, lengths)
    cuts = np.column_stack([*sums, edge_totals[contacts, 3]])
    return MergeTree(children, layout, totals, pairs[contacts], cuts, gaps, repeats)


def _divide_lengths(lengths: FloatArray, unit: float) -> FloatArray:
    """Return `lengths / unit`, at most 1e9 and without overflow."""
    return lengths / np.maximum(unit, lengths * 1e-9)


def _find_overlong_edges(graph: BasinGraph, lengths: FloatArray) -> BoolArray:
    """Find the edges that exist only because a few remote points need neighbors somewhere."""
    overlong = lengths > _MAX_EDGE_LENGTH
    densities = graph.peak_densities[graph.edges.pairs[overlong]].max(axis=1)
    local_lengths = lengths[overlong] * densities / np.median(graph.peak_densities)
    overlong[overlong] = local_lengths > _MAX_EDGE_LENGTH
    return overlong


def _find_isolated_repeats(
    graph: BasinGraph, peak_weights: FloatArray, lengths: FloatArray
) -> BoolArray:
    """Find the basins that are one much repeated row, far from its neighbors by their spacing."""
    totals = graph.totals
    repeats = (totals.point_count == 1) & (peak_weights >= _MIN_REPEATS)
    if not repeats.any() or totals.point_count.sum() <= _MAX_SPARSE_POINTS:
        return repeats
    sources, targets = np.vstack([graph.edges.pairs, graph.edges.pairs[:, ::-1]]).T
    lengths = np.tile(lengths, 2)
    degrees = np.maximum(np.bincount(sources, minlength=graph.size), 1)
    log_lengths = np.log(np.maximum(lengths, 1e-9))
    spacings = np.exp(np.bincount(sources, log_lengths, graph.size) / degrees)
    dimension = estimate_dimension(totals.point_count.sum(), totals.inverse_dimension.sum())
    # Distances concentrate as the dimension grows, so a smaller ratio is significant.
    repeats[sources[lengths < (1 + 3 / dimension) * spacings[targets]]] = False
    return repeats


def _join_components(
    graph: BasinGraph, peaks: Index, children: IntArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Complete the tree, small and near components first. Also return the new edges and lengths."""
    components = label_components(children, graph.size)
    # Edges to the nearest peak of an earlier component, and of a later one, connect them all.
    keys = components.astype(np.float64)
    # In wide data the search compares all pairs, and a sample finds nearly the same gaps.
    sources = select_evenly(graph.size, _MAX_WIDE_SOURCES if graph.is_wide else graph.size)
    sources = np.union1d(sources, np.unique(components, return_index=True)[1])
    offsets = np.full(graph.size, -np.inf)
    offsets[sources] = 0
    searches = [peaks.find_nearest_below(order, order + offsets) for order in (keys, -keys)]
    gaps = np.concatenate([search[0][sources] for search in searches])
    targets = np.concatenate([search[1][sources] for search in searches])
    order = np.argsort(gaps, kind="stable")
    # A sparse input graph has no distance between components: those are joined at infinity.
    bridges = np.column_stack([sources[order % len(sources)], np.maximum(targets[order], 0)])
    pairs, rows, starts = group_pairs(components[bridges], int(components.max()) + 1)
    gaps = np.clip(convert_to_lengths(peaks, gaps[order[rows[starts]]]), 1e-300, 1e300)
    weights = np.bincount(components, graph.totals.weight / graph.totals.weight.max())
    joins = agglomerate_graph(pairs, np.maximum(gaps.min() / gaps, 1e-100) ** 2, weights + 1e-100)
    node_count = graph.size + len(children)
    roots = np.setdiff1d(np.arange(node_count), children)
    nodes = np.append(roots, node_count + np.arange(len(joins))).astype(np.int32)
    return np.vstack([children, nodes[joins]]), bridges[rows[starts]], gaps
