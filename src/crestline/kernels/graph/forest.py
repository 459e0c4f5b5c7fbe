"""Passes over a forest, given an `order` in which every parent precedes its children."""

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_kernel


@compile_kernel
def propagate_labels_down(order: IntArray, parents: IntArray, labels: IntArray) -> None:
    """Give each node whose label is negative its parent's label, in place."""
    for node in order:
        if labels[node] < 0:
            labels[node] = labels[parents[node]]


@compile_kernel
def accumulate_subtree_sums(order: IntArray, parents: IntArray, values: FloatArray) -> None:
    """Replace each node's value by the sum over its subtree. A root's parent is -1."""
    for rank in range(len(order) - 1, -1, -1):
        node = order[rank]
        if parents[node] >= 0:
            values[parents[node]] += values[node]
