"""Data movement between workers, the size of task results, and recovery from a lost worker."""

import os

import numpy as np
import psutil
import pytest
from distributed import WorkerPlugin
from support.dask import EDGE_CASES, create_dask_array, fit_on_both_backends, set_partition_count
from support.samples import make_lattice, make_three_groups

from crestline import AutoPeaks, DensityPeaks, DirectionCentrality
from crestline.distributed.index import routing
from crestline.distributed.index.cells import CellTree, count_preceding
from crestline.distributed.index.partition import pack_ids
from crestline.distributed.index.values import resolve_chains, select_order_statistics
from crestline.distributed.runtime import shuffle
from crestline.distributed.runtime.tasks import (
    gather_results,
    map_partitions,
)

X = make_three_groups(600)[0]


class WorkerTerminator(WorkerPlugin):
    """Exits the first worker process that starts a task named `task_name`, and creates a marker."""

    name = "terminator"

    def __init__(self, task_name, marker_path):
        self.task_name = task_name
        self.marker_path = marker_path

    def transition(self, key, start, finish, **_):
        if finish == "executing" and self.task_name in str(key):
            try:
                self.marker_path.touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)


@pytest.mark.parametrize(
    ("model", "task_name", "peer_to_peer"),
    [
        (DensityPeaks(density="cutoff"), "compress_local_chains", False),
        (DirectionCentrality(n_neighbors=10, ratio=0.7), "rank_in_range", True),
    ],
    ids=["tasks", "peer-to-peer"],
)
def test_fit_recovers_from_a_lost_worker(
    client, model, task_name, peer_to_peer, tmp_path, monkeypatch
):
    if peer_to_peer:
        monkeypatch.setattr(shuffle, "_MAX_MESSAGE_TASKS", 0)
    original_workers = set(client.nthreads())
    client.register_plugin(WorkerTerminator(task_name, tmp_path / "terminated"))
    fit_on_both_backends(model, X, partition_count=3)
    client.wait_for_workers(2)  # The lost worker is replaced, so other tests can use the cluster.
    client.unregister_worker_plugin(WorkerTerminator.name)
    assert (tmp_path / "terminated").exists()
    assert original_workers - set(client.nthreads())


@pytest.mark.parametrize(
    ("limits", "client_fixture"),
    [
        (["_MAX_SPARSE_ROUTES"], "synchronous_client"),
        (["_MAX_SPARSE_ROUTES", "_MAX_MESSAGE_TASKS"], "client"),
        (["_MAX_UNSPLIT_OUTBOX_SIZE"], "synchronous_client"),
    ],
    ids=["task shuffle", "peer-to-peer shuffle", "split outboxes"],
)
def test_every_message_transport_gives_the_local_result(
    request, monkeypatch, limits, client_fixture
):
    request.getfixturevalue(client_fixture)
    for name in limits:
        monkeypatch.setattr(shuffle, name, 0)
    rows = EDGE_CASES["many columns"][:200, :6]
    fit_on_both_backends(DensityPeaks(3, density="cutoff", cutoff=4), rows, partition_count=3)


@pytest.fixture
def planned_rounds(monkeypatch):
    """The result of `plan_rounds` for each search."""
    plans = []
    plan_rounds = routing.plan_rounds

    def record_plan(*arguments):
        plans.append(plan_rounds(*arguments))
        return plans[-1]

    monkeypatch.setattr(routing, "plan_rounds", record_plan)
    return plans


def run_radius_query(rows, partition_count, radius):
    model = DensityPeaks()
    with set_partition_count(partition_count, rows):
        backend = model._create_backend(*model._validate_fit_input(create_dask_array(rows)))
    gather_results(backend.sum_weights_within(radius))
    return backend.index.sizes


def test_queries_are_sent_only_to_partitions_in_range(synchronous_client, planned_rounds):
    rows = np.random.default_rng(0).random((16_000, 2))
    run_radius_query(rows, 16, 0.01)
    [[routes]] = planned_rounds
    assert max(map(len, routes.values())) <= 8
    # The borders have a total length of 6, with a strip of 0.01 on each side.
    assert 0.08 < sum(sum(sent.values()) for sent in routes.values()) / len(rows) < 0.16


def test_no_task_exceeds_the_partition_size_for_a_large_radius(synchronous_client, planned_rounds):
    sizes = run_radius_query(X, 6, 1e3)
    [rounds] = planned_rounds
    assert len(sizes) == 6
    assert max(sizes) < len(X) / 3
    assert sum(len(sent) for routes in rounds for sent in routes.values()) == 6 * 5
    for routes in rounds:
        received = [sum(sent.get(receiver, 0) for sent in routes.values()) for receiver in range(6)]
        assert max(*received, *(sum(sent.values()) for sent in routes.values())) <= max(sizes)


class ArrayLengthMonitor(WorkerPlugin):
    """Records the longest array axis in any task's result."""

    name = "monitor"
    max_length = 0

    def setup(self, worker):
        self.worker = worker

    def transition(self, key, start, finish, **_):
        stack = [self.worker.data.get(key)] if finish == "memory" else []
        while stack:
            item = stack.pop()
            if isinstance(item, np.ndarray):
                self.max_length = max(self.max_length, *item.shape, 0)
            elif isinstance(item, dict | list | tuple):
                stack += item.values() if isinstance(item, dict) else item
            elif type(item).__module__.startswith("crestline") and hasattr(item, "__dict__"):
                stack += vars(item).values()


def test_no_task_result_has_an_entry_for_each_row(client):
    rows = make_three_groups(24_000)[0]
    client.register_plugin(ArrayLengthMonitor())
    for model in AutoPeaks(), DensityPeaks(3, density="cutoff", cutoff=0.2):
        labels = model.fit(create_dask_array(rows).rechunk(4000)).labels_
        assert labels.max().compute() == 2
    lengths = client.run(lambda dask_worker: dask_worker.plugins["monitor"].max_length)
    client.unregister_worker_plugin(ArrayLengthMonitor.name)
    assert 4000 < max(lengths.values()) < len(rows)


def test_cluster_listens_only_on_loopback(client):
    processes = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
    scheduler_port = int(client.scheduler.address.rpartition(":")[2])
    addresses = [
        connection.laddr
        for process in (psutil.Process(), *processes)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert scheduler_port in {address.port for address in addresses}
    assert {address.ip for address in addresses} == {"127.0.0.1"}


def test_chain_that_changes_partition_at_every_link_is_resolved(synchronous_client):
    steps = np.arange(3000)
    links = np.append(~7, pack_ids(steps % 3, steps // 3)[:-1])
    partitioned = map_partitions(np.asarray, [links[partition::3] for partition in range(3)])
    assert (np.concatenate(gather_results(resolve_chains(partitioned))) == 7).all()


def test_order_statistics_handle_ties_nan_infinity_and_an_empty_partition(synchronous_client):
    values = np.round(np.random.default_rng(0).standard_normal(20_000), 3)
    values[:50] = np.nan
    values[50:60] = np.inf
    ranks = [0, 1, 777, 10_000, 19_939, 19_949]
    actual = select_order_statistics(
        map_partitions(np.asarray, np.split(values, [0, 15_000])), ranks
    )
    np.testing.assert_array_equal(actual, np.sort(values)[ranks])


def test_cells_are_balanced_if_the_widest_column_is_mostly_constant():
    rows = make_lattice(2, 500) * [1e6, 1]
    rows = rows[(rows[:, 0] == 0) | (rows[:, 1] < 60)]
    sizes = [len(members) for _, members in CellTree.from_sample(rows, 7).assign_rows(rows)]
    assert sizes == [80] * 7


def test_count_preceding_matches_tuple_comparison():
    rows = make_lattice(4, 3, 5)
    queries = make_lattice(6, 4, 3) - [1, 0.5, 0]
    expected = [sum(tuple(row) < tuple(query) for row in rows) for query in queries]
    assert count_preceding(rows.T, queries.T).tolist() == expected
