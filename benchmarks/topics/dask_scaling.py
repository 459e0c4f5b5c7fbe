"""The traffic and the work on Dask as the number of partitions grows."""

import dask

from benchmarks.topics.dask import (
    create_cutoff_model,
    fit_and_persist,
    make_persisted_mixture,
    read_counters,
    report_costs,
    start_two_workers,
)
from crestline import AutoPeaks

SCALING_PARTITION_COUNTS = 4, 16, 32
SCALING_PARTITION_ROWS = 100_000


def measure_scaling(client):
    for name, create_model in [
        ("cutoff density", create_cutoff_model),
        ("AutoPeaks", lambda _: AutoPeaks()),
    ]:
        fit_and_persist(create_model(1e6), make_persisted_mixture(4, 10_000))  # Loads the kernels.
        for count in SCALING_PARTITION_COUNTS:
            X = make_persisted_mixture(count, SCALING_PARTITION_ROWS)
            initial = read_counters(client)
            with dask.config.set({"crestline.part-rows": SCALING_PARTITION_ROWS}):
                fit_and_persist(create_model(len(X)), X)
            counters = read_counters(client) - initial
            yield from report_costs(f"{name}, {count} partitions", counters, len(X), count)


def run_benchmark():
    with start_two_workers() as client:
        yield from measure_scaling(client)
