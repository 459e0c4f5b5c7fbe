"""Exchanging messages between partitions."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from distributed import Future
from numpy.typing import NDArray

from crestline.distributed.runtime.tasks import (
    BoundTask,
    map_delayed,
    map_partitions,
    submit_delayed,
)

type Messages = dict[int, Any]  # Keyed by receiver in an outbox, and by sender in an inbox.
type Routes = Mapping[int, Mapping[int, int]]  # The row count for each sender and receiver.

# Up to this many messages are sent as individual tasks. More would overload the scheduler, so
# they go through Dask's peer-to-peer shuffle, which has a higher startup cost.
_MAX_MESSAGE_TASKS = 256
_MAX_SPARSE_ROUTES = 16  # Per partition. Exchanges between adjacent partitions stay below this.
_MAX_UNSPLIT_OUTBOX_SIZE = 100_000  # Rows times receivers; each receiver gets the whole outbox.


def shuffle_messages(
    outboxes: Sequence[Future | Delayed | Messages], receiver_count: int
) -> list[Delayed]:
    """Return a lazy inbox for each receiver, ordered by sender."""
    sender_count = len(outboxes)
    receivers = range(receiver_count)
    if sender_count * receiver_count <= _MAX_MESSAGE_TASKS:
        messages = [map_delayed(_filter_outbox, outboxes, [r] * sender_count) for r in receivers]
        senders = [list(range(sender_count))] * receiver_count
        return map_delayed(_build_inbox, messages, senders, receivers)
    rows = map_delayed(_convert_outbox_to_row, outboxes, receiver_count=receiver_count)
    matrix = da.concatenate([da.from_delayed(row, (1, receiver_count), object) for row in rows])
    columns = matrix.rechunk((-1, 1), method="p2p").to_delayed().ravel()
    return map_delayed(_convert_column_to_inbox, columns)


def _filter_outbox(outbox: Messages, receiver: int) -> Messages:
    return {receiver: outbox[receiver]} if receiver in outbox else {}


def _build_inbox(outboxes: list[Messages], senders: list[int], receiver: int) -> Messages:
    pairs = zip(senders, outboxes, strict=True)
    return {sender: outbox[receiver] for sender, outbox in pairs if receiver in outbox}


def _convert_outbox_to_row(outbox: Messages, receiver_count: int) -> NDArray[np.object_]:
    row = np.full((1, receiver_count), None)
    for receiver, message in outbox.items():
        row[0, receiver] = {receiver: message}  # NumPy would unpack a bare tuple or array.
    return row


def _convert_column_to_inbox(column: NDArray[np.object_]) -> Messages:
    entries = enumerate(column[:, 0])
    return {sender: message for sender, entry in entries if entry for message in entry.values()}


def exchange_messages(
    outboxes: Mapping[int, Future],
    routes: Routes,
    receive: Callable[..., object],
    *states: Sequence[object],
    **options: object,
) -> dict[int, Future]:
    """Run `receive(inbox, *states, **options)` on each partition that has messages.

    `routes` must list every message in `outboxes`.
    """
    senders = {receiver: sorted(sizes) for receiver, sizes in reverse_routes(routes).items()}
    receivers = list(senders)
    partition_count = len(states[0])
    receiver_states = [[state[receiver] for receiver in receivers] for state in states]
    if sum(map(len, routes.values())) > _MAX_SPARSE_ROUTES * partition_count:
        all_outboxes: list[Future | Messages] = [
            outboxes.get(sender) or {} for sender in range(partition_count)
        ]
        inboxes = shuffle_messages(all_outboxes, partition_count)
        tasks = map_delayed(receive, [inboxes[r] for r in receivers], *receiver_states, **options)
        return dict(zip(receivers, submit_delayed(tasks), strict=True))

    large_routes = [
        (sender, receiver)
        for sender, sizes in routes.items()
        if len(sizes) > 1 and len(sizes) * sum(sizes.values()) > _MAX_UNSPLIT_OUTBOX_SIZE
        for receiver in sizes
    ]
    filtered = map_partitions(
        _filter_outbox, [outboxes[s] for s, _ in large_routes], [r for _, r in large_routes]
    )
    split = dict(zip(large_routes, filtered, strict=True))
    incoming = [[split.get((s, r), outboxes[s]) for s in senders[r]] for r in receivers]
    task = BoundTask(receive, **options)

    def receive_inbox(boxes: list[Messages], origins: list[int], receiver: int, *state: Any) -> Any:
        return task(_build_inbox(boxes, origins, receiver), *state)

    receive_inbox.__name__ = task.__name__
    results = map_partitions(receive_inbox, incoming, senders.values(), receivers, *receiver_states)
    return dict(zip(receivers, results, strict=True))


def reverse_routes(routes: Routes) -> Routes:
    """Return the routes of the replies."""
    reversed_routes: dict[int, dict[int, int]] = defaultdict(dict)
    for sender, sizes in routes.items():
        for receiver, size in sizes.items():
            reversed_routes[receiver][sender] = size
    return reversed_routes
