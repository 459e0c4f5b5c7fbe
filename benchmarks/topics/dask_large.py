"""40,000,000 rows from Parquet, on two small workers. It takes minutes, and 10 GB of disk."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.dataframe as dd
import pandas as pd

from benchmarks.harness import expect_at_most, read_process_memory
from benchmarks.topics.dask import (
    create_cutoff_model,
    make_chunk,
    read_counters,
    report_costs,
    start_two_workers,
)
from crestline import AutoPeaks

FILE_COUNT = 40
FILE_ROWS = 1_000_000
ROW_COUNT = FILE_COUNT * FILE_ROWS


def fit_and_write(name, model, input_directory):
    """Run in a new process, which holds the client and the scheduler."""
    with start_two_workers(memory_limit="1.5GB") as client, tempfile.TemporaryDirectory() as output:
        workers = set(client.nthreads())
        initial = read_counters(client)
        start = time.perf_counter()
        frame = dd.read_parquet(input_directory)
        frame.assign(cluster=model.fit(frame).labels_).to_parquet(output)
        seconds = time.perf_counter() - start
        counters = read_counters(client) - initial
        labeled_count = (dd.read_parquet(output, columns=["cluster"]).cluster >= 0).sum().compute()
        worker_memory = max(client.run(read_process_memory).values())
        title = f"{name}, {ROW_COUNT:,} × 2 ({model.n_clusters_} clusters)"
        return [
            expect_at_most(title, seconds, unit="s"),
            expect_at_most("  rows with no label", ROW_COUNT - labeled_count, 0, unit=""),
            expect_at_most("  workers lost", len(workers - set(client.nthreads())), 0, unit=""),
            expect_at_most("  a worker's memory", worker_memory, 1500, unit="MB"),
            expect_at_most("  the client's memory", read_process_memory(), 700, unit="MB"),
            *report_costs("  in all", counters, ROW_COUNT, len(model._backend.index.sizes)),
        ]


def run_benchmark():
    with tempfile.TemporaryDirectory() as directory:
        for number in range(FILE_COUNT):
            frame = pd.DataFrame(make_chunk(FILE_ROWS, number), columns=["x", "y"])
            frame.to_parquet(Path(directory, f"{number:02}.parquet"))
        for name, model in (
            ("cutoff density", create_cutoff_model(ROW_COUNT)),
            ("AutoPeaks", AutoPeaks()),
        ):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
                yield from executor.submit(fit_and_write, name, model, directory).result()
