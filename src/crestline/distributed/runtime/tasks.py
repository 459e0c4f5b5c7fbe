"""Submitting one task per partition, and keeping each partition's tasks on one worker.

No data is scattered from the client. Every result derives from tasks that the scheduler
retains, so it can recompute the data of a lost worker.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from operator import itemgetter
from typing import Any
from weakref import WeakKeyDictionary

from dask import annotate
from dask.delayed import Delayed, delayed
from distributed import Client, Future, LocalCluster, get_client

from crestline.kernels.parallel import is_progress_enabled, parallel_config, parallel_for

type Partitioned = list[Future]  # One future per partition.

# The worker on which each result belongs; a task that reads the result prefers that worker.
# Without this, Dask moves partitions repeatedly, or keeps them all where the input was.
_preferred_workers: WeakKeyDictionary[Future, str] = WeakKeyDictionary()


def get_active_client() -> Client:
    """Return the current client, or raise `RuntimeError` if there is none."""
    try:
        return get_client()
    except ValueError:
        raise RuntimeError(
            "X is a Dask collection, and no dask.distributed client is active. Start one with "
            "`from dask.distributed import Client; client = Client()`, or pass X.compute()."
        ) from None


def create_loopback_cluster(worker_count: int, **options: Any) -> LocalCluster:
    """Start single-threaded worker processes that listen only on the loopback interface."""
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # The scheduler serves health checks even without a dashboard.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    )


class BoundTask:
    """A function and its keyword arguments, opaque to Dask's search for futures."""

    def __init__(self, function: Callable[..., Any], /, **options: object) -> None:
        self._function = function
        self._options = options
        self.__name__ = getattr(function, "__name__", "task").strip("_<>")

    def __call__(self, *arguments: object) -> Any:
        with parallel_config(1):  # Each of the worker's threads already runs a task.
            return self._function(*arguments, **self._options)


def map_partitions(
    function: Callable[..., object], /, *columns: Iterable[object] | Future, **options: object
) -> Partitioned:
    """Submit `function(*row, **options)` for each row of `columns`. A single future is repeated."""
    lists = [None if isinstance(column, Future) else list(column) for column in columns]
    count = next(len(entries) for entries in lists if entries is not None)
    lists = [entries or [column] * count for entries, column in zip(lists, columns, strict=True)]
    rows = list(zip(*lists, strict=True))
    positions_by_worker: dict[str | None, list[int]] = defaultdict(list)
    for position, row in enumerate(rows):
        positions_by_worker[next(_iterate_preferred_workers(row), None)].append(position)
    task = BoundTask(function, **options)
    submitted: dict[int, Future] = {}
    for worker, positions in positions_by_worker.items():
        arguments = zip(*(rows[position] for position in positions), strict=True)
        futures = get_active_client().map(
            task, *arguments, pure=False, workers=worker, allow_other_workers=bool(worker)
        )
        submitted.update(zip(positions, futures, strict=True))
        if worker:
            _preferred_workers.update(dict.fromkeys(futures, worker))
    return [submitted[position] for position in range(count)]


def _iterate_preferred_workers(arguments: tuple[object, ...]) -> Iterator[str]:
    """Lists are skipped, because they hold messages from other partitions."""
    for argument in arguments:
        if type(argument) is tuple:
            yield from _iterate_preferred_workers(argument)
        elif isinstance(argument, Future) and argument in _preferred_workers:
            yield _preferred_workers[argument]


def submit_task(
    function: Callable[..., object], /, *arguments: object, **options: object
) -> Future:
    """Submit one task, which receives the results of all the futures in `arguments`."""
    return get_active_client().submit(BoundTask(function, **options), *arguments, pure=False)


def gather_results(futures: Partitioned, title: str | None = None) -> list[Any]:
    """Wait for small results and return them. With a `title`, a progress bar can be shown."""
    if not futures:
        return []
    client = futures[0].client
    if title is not None and is_progress_enabled():
        with parallel_config(1, True):
            parallel_for(
                lambda start, stop: client.gather(futures[start:stop]),
                len(futures),
                min_chunk=1,
                title=title,
            )
    return client.gather(futures)


def collect_partitions[T](
    function: Callable[..., T], /, *columns: Iterable[object] | Future, **options: object
) -> list[T]:
    """Run `map_partitions` and gather its results."""
    return gather_results(map_partitions(function, *columns, **options))


def select_item(tuples: Partitioned, position: int) -> Partitioned:
    """Return one item of each partition's tuple."""
    return map_partitions(itemgetter(position), tuples)


def zip_partitions(*arrays: Sequence[object]) -> list[Any]:
    """Return a tuple for each partition. Dask resolves futures in a tuple, so no task runs."""
    return list(zip(*arrays, strict=True))


def map_delayed(
    function: Callable[..., object], /, *columns: Sequence[object], **options: object
) -> list[Delayed]:
    """Return a lazy task for each row of `columns`, distributed evenly over the workers."""
    task = BoundTask(function, **options)
    call = delayed(task, name=task.__name__, pure=False, traverse=False)
    results = []
    for worker, *row in zip(_assign_workers(len(columns[0])), *columns, strict=True):
        with annotate(workers=[worker], allow_other_workers=True) if worker else nullcontext():
            results.append(call(*row))
    return results


def _assign_workers(count: int) -> list[str | None]:
    """Give each worker thread an equal range of partitions, so that neighbors share a worker."""
    try:
        thread_counts = sorted(get_client().nthreads().items())
    except ValueError:  # A local model can predict Dask rows without a cluster.
        thread_counts = []
    workers = [worker for worker, threads in thread_counts for _ in range(threads)]
    return [workers[i * len(workers) // count] if workers else None for i in range(count)]


def map_balanced(
    function: Callable[..., object], /, *columns: Sequence[object], **options: object
) -> Partitioned:
    """Submit `map_delayed`, and make later tasks on its results prefer the same workers."""
    futures = submit_delayed(map_delayed(function, *columns, **options))
    for future, worker in zip(futures, _assign_workers(len(futures)), strict=True):
        if worker:
            _preferred_workers[future] = worker
    return futures


def submit_delayed(tasks: list[Delayed]) -> Partitioned:
    """Start computing lazy tasks."""
    return get_active_client().compute(tasks) if tasks else []
