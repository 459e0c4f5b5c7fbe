"""Train AutoPeaks' networks, print cross-validated and fitted scores, and write the weights."""

import argparse
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from crestline.kernels.parallel import parallel_config
from crestline.methods.auto_peaks.network import WEIGHTS_FILE, Networks
from training.cases import Case, create_dataset_cases, create_scene_cases
from training.datasets import read_datasets
from training.evaluation import estimate_agreement, print_scores, score_case
from training.examples import make_merge_examples, make_partition_examples
from training.losses import train_merge_network, train_partition_network

FOLD_COUNT = 6
SCENES_PER_FILE = 100
# Relative to a generated scene. A whole public set counts three times as much as a subset of it.
CASE_WEIGHTS = {"shapes": 1.2, "wide": 2.0, "tables": 2.0, "wide layout": 1.0, "cloud": 1.8}
# Only public sets show which granularity people mean, so they count more in the choice of one.
PUBLIC_PARTITION_FACTOR = 2
# For narrow and for wide data, where the choice is less certain than the training sets suggest.
TEMPERATURES = 0.04, 0.08


def run_tasks(title: str, tasks: Iterable[Callable[[], Any]]) -> list[Any]:
    """Run each task on one thread of a worker process."""

    def run_task(task: Callable[[], Any]) -> Any:
        with parallel_config(1):
            return task()

    print(title, flush=True)
    return Parallel(os.process_cpu_count(), batch_size=1)(delayed(run_task)(t) for t in tasks)


def map_cases(title: str, function: Callable[[Case], Any], paths: list[Path]) -> list[Any]:
    """Apply `function` to each case in these files."""

    def process_file(path: Path) -> list[Any]:
        return [function(case) for case in pickle.loads(path.read_bytes())]

    results = run_tasks(title, [partial(process_file, path) for path in paths])
    return [result for file_results in results for result in file_results]


def write_cases(path: Path, create_cases: Callable[[], list[Case]]) -> None:
    if not path.exists():
        path.with_suffix(".part").write_bytes(pickle.dumps(create_cases()))
        path.with_suffix(".part").rename(path)


def train_networks(data: Path, scene_count: int, cache: Path) -> Networks:
    """Return the networks trained on everything. Those for each fold only serve to score them."""
    datasets = list(read_datasets(data))
    if not datasets:
        raise SystemExit(f"{data} has no labelled sets; training/README.md gives its layout.")
    sources = list(dict.fromkeys(dataset.source for dataset in datasets))
    # Scenes belong to no fold, and index the final networks.
    folds = {"": -1} | {source: index % FOLD_COUNT for index, source in enumerate(sources)}
    creators = {f"{d.collection}-{d.name}": partial(create_dataset_cases, d) for d in datasets}
    for start in range(0, scene_count, SCENES_PER_FILE):
        seeds = range(start, start + SCENES_PER_FILE)
        creators[f"scenes-{start}"] = partial(create_scene_cases, seeds)
    paths = [cache / f"{name}.pickle" for name in creators]
    run_tasks(
        "Analyzing", [partial(write_cases, cache / f"{n}.pickle", f) for n, f in creators.items()]
    )

    def describe_case(case: Case) -> Any:
        weight = CASE_WEIGHTS.get(case.kind, 1) * (3 if case.is_whole else 1)
        return make_merge_examples(case), weight, folds[case.source], case.analysis.graph.is_wide

    examples, weights, case_folds, is_wide = zip(
        *map_cases("Merge features", describe_case, paths), strict=True
    )
    fold_weights = [np.not_equal(case_folds, fold) * weights for fold in range(FOLD_COUNT + 1)]
    merge = run_tasks(
        "Merge networks", [partial(train_merge_network, examples, w) for w in fold_weights]
    )
    # The partition network learns from the merge network's mistakes on sets that it has not seen.
    examples = map_cases(
        "Partition features",
        lambda case: make_partition_examples(case, merge[folds[case.source]]),
        paths,
    )
    factors = np.where(np.equal(case_folds, -1), 1, PUBLIC_PARTITION_FACTOR)
    tasks = [
        partial(
            train_partition_network,
            examples,
            w * factors * np.equal(is_wide, for_wide),
            temperature,
        )
        for w in fold_weights
        for for_wide, temperature in enumerate(TEMPERATURES)
    ]
    partition = run_tasks("Partition networks", tasks)
    networks = list(map(Networks, merge, partition[::2], partition[1::2], strict=True))

    def score_whole_set(case: Case) -> Any:
        chosen = networks[folds[case.source]], networks[-1]
        return case.is_whole and (case.kind, [score_case(case, each) for each in chosen])

    print_scores(
        [row for row in map_cases("Scoring", score_whole_set, paths[: len(datasets)]) if row]
    )
    tasks = [
        partial(estimate_agreement, dataset.points, networks[folds[dataset.source]])
        for dataset in datasets
        if dataset.collection == "shapes"
    ]
    agreement = np.mean(run_tasks("Resampling", tasks))
    print(f"Cross-validated agreement of two 90% samples of the shapes: {agreement:.3f}")
    return networks[-1]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of labelled public sets")
    parser.add_argument("--scenes", type=int, default=3600, help="the number of generated sets")
    parser.add_argument(
        "--cache",
        type=Path,
        help="a private directory that keeps the analyzed sets (5 GB) between runs; "
        "empty it after a change to the graph, the tree or the generators",
    )
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        cache = arguments.cache or Path(temporary)
        cache.mkdir(parents=True, exist_ok=True)
        networks = train_networks(arguments.data, arguments.scenes, cache)
    np.savez_compressed(arguments.output, **networks.to_arrays())


if __name__ == "__main__":
    main()
