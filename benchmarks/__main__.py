"""Print each figure beside its threshold. Exit with 1 if one misses it or was not measured."""

import argparse
import importlib
import os
import pkgutil
import subprocess
import sys

from benchmarks import topics
from benchmarks.harness import THREADS

TOPICS = [module.name for module in pkgutil.iter_modules(topics.__path__)]


def format_number(number):
    if number is None:
        return ""
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def print_measurements(topic, measurements):
    """Print a topic's measurements as they arrive. Return True if there are some and all pass."""
    print(f"\n{topic:66} {'measured':>9} {'threshold':>9} {'goal':>9}")
    failures = []
    for row in measurements:
        figures = " ".join(f"{format_number(x):>9}" for x in (row.value, row.threshold, row.goal))
        print(f"  {row.name:64} {figures}  {row.unit}  {row.failure}".rstrip(), flush=True)
        failures.append(row.failure)
    if not failures:
        print("  NOT MEASURED: the topic gave no figure")
    return bool(failures) and not any(failures)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", choices=TOPICS, help="by default, all of them")
    selected = parser.parse_args().topics or TOPICS
    if hasattr(os, "sched_setaffinity"):  # The thresholds are for two threads, peers included.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    if len(selected) == 1:
        module = importlib.import_module(f"benchmarks.topics.{selected[0]}")
        return int(not print_measurements(selected[0], module.run_benchmark()))
    # One process for each topic, so that none inherits another's memory or a stale baseline.
    command = [sys.executable, "-m", "benchmarks"]
    failed = [topic for topic in selected if subprocess.run([*command, topic]).returncode]
    print(f"\nFailed: {', '.join(failed)}" if failed else "\nAll thresholds hold.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
