"""`methods.seeded_peaks.coarsening` for a graph whose nodes are in several partitions.

A node belongs to the partition of one of its points. Its *key* has that point's index above the
partition ID, so keys sort in the order in which a local fit numbers the nodes.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from crestline.arrays import FloatArray, IntArray
from crestline.distributed.index.partition import (
    OFFSET_BITS,
    Partition,
    concatenate_columns,
    pack_ids,
    take_rows,
)
from crestline.distributed.index.values import (
    ComponentMerges,
    RemoteLookup,
    select_order_statistics,
    send_to_owners,
    sort_unique,
)
from crestline.distributed.runtime.tasks import (
    Partitioned,
    collect_partitions,
    map_partitions,
    select_item,
    submit_task,
    zip_partitions,
)
from crestline.methods.backend import Arrays, Halo
from crestline.methods.seeded_peaks import coarsening
from crestline.methods.seeded_peaks.coarsening import Graph

# From this node count down, one worker runs the remaining rounds, without communication.
_MAX_GATHERED_NODES = 400_000
_PARTITION_BITS = 63 - OFFSET_BITS


class _Shard(NamedTuple):
    """Some nodes, and their neighbors in other partitions, in the order of their keys."""

    graph: Graph
    keys: IntArray

    def __sizeof__(self) -> int:
        return 12 * self.graph.edges.nnz + 52 * len(self.keys)


def coarsen_graph(
    partitions: Partitioned,
    graphs: Partitioned,
    root_ids: Partitioned,
    halo: Halo,
    max_node_count: int,
) -> tuple[Graph, Partitioned]:
    """Implement `Backend.coarsen_graph`."""
    partition_ids = range(len(partitions))
    root_keys = RemoteLookup(root_ids).fetch_values(partitions, _get_point_keys)
    shards = map_partitions(_contract_basins, graphs, halo.extend_values(root_keys))
    # Each point's node is followed through the rounds by way of its basin.
    basin_keys = map_partitions(sort_unique, root_keys)
    node_keys = basin_keys
    while True:
        shards = _send_shards_to_owners(shards)
        conductances = map_partitions(_compute_conductances, shards)
        counts = collect_partitions(_count_nodes, shards, conductances, partition_ids)
        node_count, connected_count = np.sum(counts, axis=0)
        if node_count <= max(max_node_count, _MAX_GATHERED_NODES) or not connected_count:
            break
        rank = coarsening.get_threshold_rank(connected_count)
        groups = _group_nodes(
            shards, conductances, select_order_statistics(conductances, [rank])[0]
        )
        node_keys = _fetch_groups(node_keys, shards, groups)
        shards = map_partitions(
            lambda shard, keys: _contract_by_key(shard.graph, keys), shards, groups
        )
    result = submit_task(_coarsen_gathered, shards, max_node_count=max_node_count)
    directory = submit_task(lambda result: result[1:], result)
    nodes = map_partitions(_find_final_nodes, root_keys, basin_keys, node_keys, directory)
    return submit_task(lambda result: result[0], result).result(), nodes


def _get_point_keys(partition: Partition, offsets: IntArray) -> IntArray:
    indices = partition.point_indices[offsets].astype(np.int64)
    return indices << _PARTITION_BITS | partition.partition_id


def _get_owners(keys: IntArray) -> IntArray:
    return keys & ((1 << _PARTITION_BITS) - 1)


def _get_routing_ids(keys: IntArray) -> IntArray:
    """Return point IDs that have the point's index in place of its offset."""
    return pack_ids(_get_owners(keys), keys >> _PARTITION_BITS)


def _contract_by_key(graph: Graph, keys: IntArray) -> _Shard:
    unique_keys, groups = np.unique(keys, return_inverse=True)
    if len(keys):
        graph = coarsening.contract_graph(graph, groups.astype(np.int32))
    return _Shard(graph, unique_keys)


def _contract_basins(directed_graph: Graph, keys: IntArray) -> _Shard:
    shard = _contract_by_key(directed_graph, keys)
    return shard._replace(graph=coarsening.symmetrize_graph(shard.graph))


def _get_node_table(shard: _Shard) -> Arrays:
    columns = _get_routing_ids(shard.keys), shard.keys, *shard.graph[1:]
    return take_rows(columns, np.flatnonzero(shard.graph.peaks != coarsening.NO_PEAK))


def _get_edge_table(shard: _Shard) -> Arrays:
    edges = shard.graph.edges
    sources = shard.keys[coarsening.get_edge_sources(edges)]
    return _get_routing_ids(sources), sources, shard.keys[edges.indices], edges.data


def _assemble_shard(edge_table: Arrays, node_table: Arrays) -> _Shard:
    """Sum the table rows that several partitions sent for the same nodes and edges."""
    _, sources, targets, weights = edge_table
    neighbors = sort_unique(targets)
    keys = np.append(node_table[1], neighbors)
    attributes = coarsening.append_neutral_nodes(node_table[2:], len(neighbors))
    graph, keys = _contract_by_key(Graph(csr_array((len(keys),) * 2), *attributes), keys)
    endpoints = tuple(np.searchsorted(keys, side).astype(np.int32) for side in (sources, targets))
    return _Shard(
        graph._replace(edges=coo_array((weights, endpoints), (len(keys),) * 2).tocsr()), keys
    )


def _send_shards_to_owners(shards: Partitioned) -> Partitioned:
    """Return each partition's own nodes, with all their edges."""
    node_tables = map_partitions(_get_node_table, shards)
    nodes = send_to_owners(node_tables, lambda table, _: table, range(len(shards)))
    return send_to_owners(map_partitions(_get_edge_table, shards), _assemble_shard, nodes)


def _compute_conductances(shard: _Shard) -> FloatArray:
    """Give NaN to a node without edges, which includes those of other partitions."""
    conductances = coarsening.compute_conductances(shard.graph)
    return np.where(conductances > 0, conductances, np.nan)


def _count_nodes(shard: _Shard, conductances: FloatArray, partition_id: int) -> tuple[int, int]:
    return int(np.sum(_get_owners(shard.keys) == partition_id)), int(np.sum(conductances > 0))


def _group_nodes(shards: Partitioned, conductances: Partitioned, threshold: float) -> Partitioned:
    """Run one round, and return the lowest key in each node's group."""
    results = map_partitions(_group_within_shard, shards, conductances, threshold=threshold)
    keys = map_partitions(lambda shard: shard.keys, shards)
    owner_groups = _fetch_groups(keys, shards, select_item(results, 0))

    def find_crossings(result: Arrays, remote: IntArray) -> IntArray:
        local, targets = result
        pairs = np.column_stack([local[targets], remote[targets]])
        return pairs[pairs[:, 0] != pairs[:, 1]]

    crossings = np.concatenate(collect_partitions(find_crossings, results, owner_groups))
    return map_partitions(ComponentMerges.from_edges(crossings).apply_to, owner_groups)


def _group_within_shard(shard: _Shard, conductances: FloatArray, threshold: float) -> Arrays:
    """Return each node's group within the shard, and the nodes that others merge into."""
    if not len(shard.keys):
        return shard.keys, shard.keys
    targets = coarsening.choose_merge_targets(shard.graph, conductances, threshold)
    labels = coarsening.group_by_targets(targets)
    groups = shard.keys[np.unique(labels, return_index=True)[1]][labels]
    return groups, sort_unique(targets[conductances >= threshold])


def _fetch_groups(keys: Partitioned, shards: Partitioned, groups: Partitioned) -> Partitioned:
    """Return the entry of `groups` that the owner of each of `keys` has."""

    def take_groups(state: tuple[_Shard, IntArray, int], indices: IntArray) -> IntArray:
        shard, own_groups, partition_id = state
        return own_groups[np.searchsorted(shard.keys, indices << _PARTITION_BITS | partition_id)]

    states = zip_partitions(shards, groups, range(len(shards)))
    return RemoteLookup(map_partitions(_get_routing_ids, keys)).fetch_values(states, take_groups)


def _coarsen_gathered(
    shards: list[_Shard], max_node_count: int
) -> tuple[Graph, IntArray, IntArray]:
    graph, keys = _assemble_shard(
        concatenate_columns(list(map(_get_edge_table, shards))),
        concatenate_columns(list(map(_get_node_table, shards))),
    )
    graph, mapping = coarsening.coarsen_until(graph, lambda graph: graph.size <= max_node_count)
    return graph, keys, mapping


def _find_final_nodes(
    root_keys: IntArray, basin_keys: IntArray, node_keys: IntArray, directory: Arrays
) -> IntArray:
    keys, mapping = directory
    return mapping[np.searchsorted(keys, node_keys)][np.searchsorted(basin_keys, root_keys)]
