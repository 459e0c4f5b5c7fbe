"""The inner loops of label propagation: over neighbor lists, over trees and over a graph."""

import math

from crestline.arrays import BoolArray, Float32Array, FloatArray, IntArray
from crestline.kernels.compiler import compile_kernel


@compile_kernel
def count_shared_neighbors(
    neighbors: IntArray, is_marked: BoolArray, out: Float32Array, start: int, stop: int
) -> None:
    """For each edge, count the points that are in the closed neighborhoods of both endpoints.

    `is_marked` has an entry for each row of `neighbors`, and is all False before and after.
    """
    k = neighbors.shape[1]
    for point in range(start, stop):
        is_marked[point] = True
        for rank in range(k):
            is_marked[neighbors[point, rank]] = True
        for rank in range(k):
            neighbor = neighbors[point, rank]
            shared_count = 1
            for other_rank in range(k):
                shared_count += is_marked[neighbors[neighbor, other_rank]]
            out[point, rank] = shared_count
        is_marked[point] = False
        for rank in range(k):
            is_marked[neighbors[point, rank]] = False


@compile_kernel
def weight_edges_by_density(
    distances: FloatArray,
    neighbors: IntArray,
    length_unit: float,
    bandwidths: FloatArray,
    spacings: FloatArray,
    edges: Float32Array,
    start: int,
    stop: int,
) -> None:
    """Replace the counts of `count_shared_neighbors` in `edges` by the edge weights."""
    k = neighbors.shape[1]
    for point in range(start, stop):
        for rank in range(k):
            neighbor = neighbors[point, rank]
            length = distances[point, rank] / length_unit
            exponent = 4 * length * length / (bandwidths[point] * bandwidths[neighbor])
            dense = min(spacings[point], spacings[neighbor])
            sparse = max(spacings[point], spacings[neighbor])
            factor = edges[point, rank] * dense / ((k + 1) * sparse * sparse * sparse)
            edges[point, rank] = math.exp(-min(exponent, 20.0)) * factor * factor


@compile_kernel
def pass_messages(
    parents: IntArray, redraw: FloatArray, inside: FloatArray, outside: FloatArray
) -> None:
    """Run exact inference on a tree whose nodes redraw their class with probability `redraw`.

    Children precede their parents, and `redraw` is 1 at a root. `inside`, of shape
    (n_nodes, n_classes), starts as the likelihood of each node's own labels and ends as that of
    all labels in its subtree. `outside` receives the class probabilities given all other labels.
    """
    node_count, class_count = inside.shape
    for node in range(node_count):
        total = 0.0
        for label in range(class_count):
            total += inside[node, label]
        keep = (1 - redraw[node]) * class_count / total
        for label in range(class_count):  # Until the second pass, `outside` is the upward message.
            outside[node, label] = keep * inside[node, label] + redraw[node]
        parent = parents[node]
        if parent >= 0:
            maximum = 0.0
            for label in range(class_count):
                inside[parent, label] *= outside[node, label]
                maximum = max(maximum, inside[parent, label])
            for label in range(class_count):
                inside[parent, label] = max(inside[parent, label] / maximum, 1e-150)
    for node in range(node_count - 1, -1, -1):
        parent = parents[node]
        total = 0.0
        for label in range(class_count):
            if parent >= 0:
                posterior = outside[parent, label] * inside[parent, label]
                outside[node, label] = posterior / outside[node, label]
            total += outside[node, label]
        for label in range(class_count):
            outside[node, label] = (1 - redraw[node]) * outside[node, label] / total
            outside[node, label] += redraw[node] / class_count


@compile_kernel
def average_top_k_probabilities(
    indptr: IntArray,
    targets: IntArray,
    weights: Float32Array,
    labels: IntArray,
    probabilities: Float32Array,
    sums: FloatArray,
    seen_labels: IntArray,
    out_labels: IntArray,
    out_probabilities: Float32Array,
    start: int,
    stop: int,
) -> None:
    """Average the top-k probabilities over each row of a CSR graph, and keep the top k.

    Each row of `probabilities` descends and may end in zeros. `sums` and `seen_labels` are work
    arrays with an entry for each class; `sums` is all zeros before and after.
    """
    k = labels.shape[1]
    for node in range(start, stop):
        seen_count = 0
        total = 0.0
        for edge in range(indptr[node], indptr[node + 1]):
            target = targets[edge]
            weight = float(weights[edge])
            total += weight
            for rank in range(k):
                label = labels[target, rank]
                term = weight * probabilities[target, rank]
                if term == 0:
                    break
                if sums[label] == 0:
                    seen_labels[seen_count] = label
                    seen_count += 1
                sums[label] += term
        for rank in range(k):
            best_label = 0
            maximum = 0.0
            for position in range(seen_count):
                label = seen_labels[position]
                if sums[label] > maximum or (sums[label] == maximum and label < best_label):
                    best_label = label
                    maximum = sums[label]
            sums[best_label] *= maximum == 0
            out_labels[node, rank] = best_label if total else labels[node, rank]
            out_probabilities[node, rank] = maximum / total if total else probabilities[node, rank]
        for position in range(seen_count):
            sums[seen_labels[position]] = 0
