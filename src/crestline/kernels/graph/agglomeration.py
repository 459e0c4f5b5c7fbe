"""Building a binary tree over the nodes of a graph.

With `m` leaves, merge `t` joins the two nodes `children[t]` into node `m + t`.
"""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_allocating_kernel, compile_inline, compile_kernel


@compile_inline
def _find_root(parents: IntArray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compile_inline
def _replace_heap_top(keys: FloatArray, nodes: IntArray, size: int, key: float, node: int) -> None:
    position = 0
    while 2 * position + 1 < size:
        child = 2 * position + 1
        if child + 1 < size and keys[child + 1] > keys[child]:
            child += 1
        if keys[child] <= key:
            break
        keys[position] = keys[child]
        nodes[position] = nodes[child]
        position = child
    keys[position] = key
    nodes[position] = node


@compile_inline
def _link_ends(
    ends: IntArray, heads: IntArray, tails: IntArray, next_ends: IntArray, entries: IntArray
) -> None:
    """Give each node a linked list of `entries` (neighbor, edge), in consecutive slots."""
    for node in ends:
        tails[node] += 1
    slot_count = 0
    for node in range(len(tails)):
        if tails[node] >= 0:
            slot_count += tails[node] + 1
            heads[node] = slot_count
            tails[node] = slot_count - 1
    for end in range(len(ends)):
        node = ends[end]
        heads[node] -= 1
        slot = heads[node]
        entries[slot, 0] = ends[end ^ 1]
        entries[slot, 1] = end >> 1
        next_ends[slot] = slot + 1 if slot < tails[node] else -1


@compile_allocating_kernel
def merge_nodes(
    ends: IntArray,
    weights: FloatArray,
    volumes: FloatArray,
    is_modularity: bool,
    workspace: IntArray,
    next_ends: IntArray,
    keys: FloatArray,
    heap: IntArray,
    children: IntArray,
) -> int:
    """Merge the two adjacent nodes of highest priority until no edge is left; return the count.

    The priority is the normalized cut `w/v₁ + w/v₂`, or with `is_modularity` `w/(v₁·v₂)`. Edge
    `e` joins `ends[2e]` and `ends[2e + 1]`. `weights` and `volumes` (one per node) are modified.
    Temporary arrays: `workspace` (4 by nodes, of -1), `next_ends` (one per end), `keys` (infinity
    for each leaf) and `heap` (the leaves).
    """
    parents = workspace[0]
    heads = workspace[1]
    tails = workspace[2]
    edge_to = workspace[3]
    leaf_count = size = len(heap)
    for node in range(len(parents)):
        parents[node] = node
    entries = np.empty((len(ends), 2), np.int32)
    _link_ends(ends, heads, tails, next_ends, entries)
    merge_count = 0
    # An edge's priority is at most the key of its more recently created node.
    while size:
        node = heap[0]
        best_priority = -1.0
        best_neighbor = last = -1
        slot = free_slot = heads[node] if parents[node] == node else -1
        # Combine parallel edges and drop internal ones. The rest move to the front of the list,
        # which keeps it in few cache lines.
        while slot >= 0:
            neighbor = _find_root(parents, entries[slot, 0])
            edge = entries[slot, 1]
            if neighbor != node and weights[edge] >= 0:
                if edge_to[neighbor] >= 0:
                    weights[edge_to[neighbor]] += weights[edge]
                    weights[edge] = -1.0
                else:
                    edge_to[neighbor] = edge
                    entries[free_slot, 0] = neighbor
                    entries[free_slot, 1] = edge
                    last = free_slot
                    free_slot = next_ends[free_slot]
            slot = next_ends[slot]
        if last >= 0:
            tails[node] = last
            next_ends[last] = -1
            slot = heads[node]
        while slot >= 0:
            neighbor = entries[slot, 0]
            edge_to[neighbor] = -1
            priority = weights[entries[slot, 1]] / (volumes[node] * volumes[neighbor])
            if not is_modularity:
                priority *= volumes[node] + volumes[neighbor]
            if priority > best_priority:
                best_priority = priority
                best_neighbor = neighbor
            slot = next_ends[slot]
        if best_neighbor < 0:
            size -= 1
            best_priority = keys[size]
            node = heap[size]
        elif best_priority >= keys[0]:
            merged = leaf_count + merge_count
            children[merge_count, 0] = node
            children[merge_count, 1] = best_neighbor
            parents[node] = parents[best_neighbor] = merged
            volumes[merged] = volumes[node] + volumes[best_neighbor]
            heads[merged] = heads[node]
            next_ends[tails[node]] = heads[best_neighbor]
            tails[merged] = tails[best_neighbor]
            merge_count += 1
            best_priority = np.inf
            node = merged
        _replace_heap_top(keys, heap, size, best_priority, node)
    return merge_count


@compile_kernel
def convert_edges_to_merges(edges: IntArray, parents: IntArray) -> int:
    """Overwrite `edges` with the merges that they cause, in order, and return their count.

    An edge within one component is skipped. `parents` starts as each node's own number.
    """
    merge_count = 0
    for edge in range(len(edges)):
        first = _find_root(parents, edges[edge, 0])
        second = _find_root(parents, edges[edge, 1])
        if first != second:
            edges[merge_count, 0] = first
            edges[merge_count, 1] = second
            parents[first] = parents[second] = (len(parents) + 1) // 2 + merge_count
            merge_count += 1
    return merge_count
