import pytest

distributed = pytest.importorskip("distributed")

import dask  # noqa: E402
from support.synchronous_client import CompletedFuture, SynchronousClient  # noqa: E402

from crestline.distributed.index import routing  # noqa: E402
from crestline.distributed.runtime import tasks  # noqa: E402


@pytest.fixture(scope="session")
def shared_client():
    with (
        tasks.create_loopback_cluster(2) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client):
    """Two worker processes, which are the active cluster for this test alone."""
    with shared_client.as_current():
        yield shared_client


@pytest.fixture
def synchronous_client(monkeypatch):
    """Run this test's tasks without a cluster."""
    monkeypatch.setattr(tasks, "get_client", SynchronousClient)
    monkeypatch.setattr(tasks, "Future", CompletedFuture)
    monkeypatch.setattr(routing, "wait", lambda futures: None)
    with dask.config.set(scheduler="sync"):
        yield
