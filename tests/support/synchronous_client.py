"""A stand-in for the Dask client that runs each task at once, in the test's process.

A fit on Dask has thousands of tasks, and on small data a scheduler takes ten times as long as they
do. Tests of the partitioned algorithms use this client, and tests of the runtime a real cluster.
"""

import uuid

import cloudpickle
import dask
from dask.delayed import Delayed
from dask.task_spec import DataNode


class CompletedFuture(Delayed):
    """A task's result. As a `Delayed`, it can be an argument of a lazy task."""

    __slots__ = ("client", "value")
    __setattr__ = object.__setattr__

    def __init__(self, client, value):
        key = f"result-{uuid.uuid4().hex}"
        super().__init__(key, {key: DataNode(key, value)})
        self.client = client
        self.value = value

    def __bool__(self):
        return True

    def result(self):
        return self.value


class SynchronousClient:
    def nthreads(self):
        return {}

    def submit(self, function, *arguments, **options):
        return self.map(function, *([argument] for argument in arguments))[0]

    def map(self, function, *columns, **options):
        function = cloudpickle.loads(cloudpickle.dumps(function))  # As a worker would receive it.
        rows = zip(*columns, strict=True)
        return [CompletedFuture(self, function(*self.gather(row))) for row in rows]

    def compute(self, tasks):
        return [CompletedFuture(self, value) for value in dask.compute(*tasks, scheduler="sync")]

    def gather(self, item):
        """Replace the futures in nested lists and tuples by their results."""
        if type(item) in (list, tuple):
            return type(item)(map(self.gather, item))
        return item.value if isinstance(item, CompletedFuture) else item
