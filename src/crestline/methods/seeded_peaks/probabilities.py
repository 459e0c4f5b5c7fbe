"""Seed labels, and class probabilities whose size does not grow with the class count."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from crestline.arrays import BoolArray, Float32Array, FloatArray, IntArray
from crestline.kernels.graph.propagation import average_top_k_probabilities
from crestline.kernels.parallel import parallel_for
from crestline.kernels.sorting import gather_rows

TOP_CLASS_COUNT = 4
NEIGHBOR_WEIGHT = 4.0  # In a smoothing step, a node's neighbors together count as this many seeds.
_BLOCK_SIZE = 65_536


class Seeds(NamedTuple):
    """Labels on nodes, with one entry for each class that a node has. A typical weight is 1."""

    nodes: IntArray
    labels: IntArray
    weights: FloatArray
    class_count: int

    def to_sparse(self, node_count: int) -> csr_array:
        """Return the summed weights, of shape (node_count, n_classes)."""
        return csr_array((self.weights, (self.nodes, self.labels)), (node_count, self.class_count))

    def map_nodes(self, mapping: IntArray) -> Self:
        return self._replace(nodes=mapping[self.nodes])

    def select(self, selection: BoolArray | IntArray) -> Seeds:
        arrays = self.nodes[selection], self.labels[selection], self.weights[selection]
        return Seeds(*arrays, self.class_count)

    def add_nodes(self, nodes: IntArray, labels: IntArray, class_count: int) -> Seeds:
        """Append seeds of weight 1."""
        weights = np.append(self.weights, np.ones(len(nodes)))
        nodes = np.append(self.nodes, nodes)
        return Seeds(nodes, np.append(self.labels, labels), weights, class_count)

    def split_in_halves(self) -> list[Seeds]:
        """Return two copies, in which alternate seeds of each class have almost no weight.

        A class with one seed therefore has it in both.
        """
        ranks = np.argsort(np.lexsort((self.nodes, self.labels)))
        return [
            self._replace(weights=np.where(ranks % 2 == half, 1, 1e-6) * self.weights)
            for half in range(2)
        ]

    def find_majorities(self, priorities: FloatArray | None = None) -> tuple[IntArray, IntArray]:
        """Return the distinct nodes and the heaviest class at each; `priorities` break ties."""
        tie_keys = [] if priorities is None else [-priorities]
        order = np.lexsort((self.labels, *tie_keys, -self.weights))
        nodes, first = np.unique(self.nodes[order], return_index=True)
        return nodes, self.labels[order[first]]


class TopProbabilities(NamedTuple):
    """Each node's most probable classes, in descending order; both have shape (n_nodes, k).

    What the entries of a row leave of 1 is divided equally among all classes, including these.
    """

    labels: IntArray
    probabilities: Float32Array

    def select(self, nodes: IntArray) -> TopProbabilities:
        return TopProbabilities(
            gather_rows(self.labels, nodes), gather_rows(self.probabilities, nodes)
        )

    def get_excess(self, labels: IntArray) -> FloatArray:
        """Return each node's entry for its class in `labels`, or 0 if it has none."""
        matches = np.where(self.labels == labels[:, None], self.probabilities, 0.0)
        return matches.sum(axis=1, dtype=np.float64)

    def compute_confidence(self, class_count: int) -> FloatArray:
        """Return the maximum of each row of `to_dense`."""
        total = np.einsum("ij->i", self.probabilities, dtype=np.float64)
        remainder = np.maximum(1 - total, 0) / class_count
        return (self.probabilities[:, 0] + remainder) / np.maximum(total, 1)

    def to_dense(self, class_count: int) -> FloatArray:
        """Return the probabilities of all classes, of shape (n_nodes, class_count)."""
        result = np.empty((len(self.labels), class_count))

        def fill_block(start: int, stop: int) -> None:
            labels = self.labels[start:stop]
            probabilities = self.probabilities[start:stop]
            block = result[start:stop]
            rows = np.arange(len(block))
            remainder = np.maximum(1 - probabilities.sum(axis=1, dtype=np.float64), 0)
            block[:] = (remainder / class_count)[:, None]
            for rank in range(labels.shape[1]):
                block[rows, labels[:, rank]] += probabilities[:, rank]
            block[rows, labels[:, 0]] += 1e-12  # The first class wins a tie.
            block /= block.sum(axis=1, keepdims=True)

        parallel_for(fill_block, len(result), min_chunk=1 + _BLOCK_SIZE // class_count, max_chunk=1)
        return result


def normalize_probabilities(values: FloatArray) -> FloatArray:
    return values / values.sum(axis=1, keepdims=True)


def select_top_classes(dense: FloatArray, classes: IntArray | None = None) -> TopProbabilities:
    """Approximately invert `to_dense`. `classes`, shaped as `dense`, names each entry's class."""
    column_count = dense.shape[1]
    labels = np.argsort(-dense, axis=1, kind="stable")[:, :TOP_CLASS_COUNT]
    top = np.take_along_axis(dense, labels, axis=1)
    if column_count > TOP_CLASS_COUNT:
        remainder = (1 - top.sum(axis=1, keepdims=True)) / (column_count - TOP_CLASS_COUNT)
        top = np.maximum(top - remainder, 0)
    if classes is not None:
        labels = np.take_along_axis(classes, labels, axis=1)
    return TopProbabilities(
        np.ascontiguousarray(labels, np.int32), np.ascontiguousarray(top, np.float32)
    )


def average_probabilities(
    indptr: IntArray,
    targets: IntArray,
    weights: Float32Array,
    top: TopProbabilities,
    class_count: int,
) -> TopProbabilities:
    """Return the weighted mean of the targets' probabilities for each row of a CSR graph."""
    shape = len(indptr) - 1, top.labels.shape[1]
    result = TopProbabilities(np.empty(shape, np.int32), np.empty(shape, np.float32))
    graph = (
        np.require(indptr, np.int64, ["C", "W"]),
        np.require(targets, np.int32, ["C", "W"]),
        np.require(weights, np.float32, ["C", "W"]),
    )

    def average_block(start: int, stop: int) -> None:
        work_arrays = np.zeros(class_count), np.empty(class_count, np.int32)
        average_top_k_probabilities(*graph, *top, *work_arrays, *result, start, stop)

    parallel_for(average_block, shape[0], min_chunk=4096)
    return result


def mix_seeds(top: TopProbabilities, seeds: Seeds, own_weight: float = NEIGHBOR_WEIGHT) -> None:
    """Mix each node's seeds into its probabilities, which weigh `own_weight`, in place."""
    nodes, positions = np.unique(seeds.nodes, return_inverse=True)
    table = seeds._replace(nodes=positions).to_sparse(len(nodes))
    # A seed is an edge to a virtual node that is certain of one class.
    shape = seeds.class_count, top.labels.shape[1]
    virtual = TopProbabilities(np.empty(shape, np.int32), np.zeros(shape, np.float32))
    virtual.labels[:] = np.arange(seeds.class_count)[:, None]
    virtual.probabilities[:, 0] = 1
    real = top.select(nodes)
    endpoints = TopProbabilities(
        np.vstack([virtual.labels, real.labels]),
        np.vstack([virtual.probabilities, real.probabilities]),
    )
    top.labels[nodes], top.probabilities[nodes] = average_probabilities(
        table.indptr + np.arange(len(nodes) + 1),
        np.insert(table.indices, table.indptr[1:], seeds.class_count + np.arange(len(nodes))),
        np.insert(table.data, table.indptr[1:], own_weight),
        endpoints,
        seeds.class_count,
    )


def smooth_probabilities(
    indptr: IntArray, targets: IntArray, weights: Float32Array, top: TopProbabilities, seeds: Seeds
) -> TopProbabilities:
    """Replace each node's probabilities by its neighbors' mean, and mix in its seeds."""
    top = average_probabilities(indptr, targets, weights, top, seeds.class_count)
    mix_seeds(top, seeds)
    return top


def clamp_labels(
    top: TopProbabilities, nodes: IntArray, labels: IntArray, class_count: int
) -> None:
    """Give each class in `labels` a narrow lead at its node if it does not lead, in place."""
    seeds = Seeds(nodes, labels, np.ones(len(nodes)), class_count)
    mix_seeds(top, seeds.select(top.labels[nodes, 0] != labels), own_weight=0.99)
