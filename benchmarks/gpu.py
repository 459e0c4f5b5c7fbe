"""Time the GPU backend beside plain PyTorch: `python -m benchmarks.gpu`. It requires a CUDA GPU."""

import sys

import numpy as np
import torch

from benchmarks.__main__ import print_measurements
from benchmarks.embeddings import make_embeddings
from benchmarks.harness import expect_at_least, expect_at_most, measure_time
from crestline import AutoPeaks, DensityPeaks
from crestline.kernels.parallel import get_thread_count
from crestline.neighbors.factory import build_unique_points

NEIGHBOR_COUNT = 24
ROW_COUNT = 1_000_000


def search_with_pytorch(X, block_size=2048):
    """Return each row's nearest rows, by float32 products and `topk` in blocks."""
    points = torch.as_tensor(X, device="cuda")
    half_squares = points.square().sum(1) / 2
    blocks = [
        (block @ points.T).sub_(half_squares).topk(NEIGHBOR_COUNT + 1).indices
        for block in points.split(block_size)
    ]
    return torch.cat(blocks).cpu()


def search_with_crestline(X, device="cuda"):
    return build_unique_points(X, device=device).index.find_neighbors(NEIGHBOR_COUNT)


def compare_with_cpu(X):
    size = f"{len(X):,} rows"
    is_equal = np.array_equal(search_with_crestline(X), search_with_crestline(X, "cpu"))
    yield expect_at_least(f"neighbours equal the CPU's, {size}", float(is_equal), 1)
    for name, model in [
        ("AutoPeaks", AutoPeaks(approximate=False)),
        ("DensityPeaks", DensityPeaks(200)),
        ("DensityPeaks, cutoff density", DensityPeaks(200, density="cutoff")),
    ]:
        labels = []
        for device in "cpu", "cuda":
            model.set_params(device=device).fit(X[:5000])  # Compiles the kernels.
            seconds = measure_time(lambda model=model: model.fit(X), repeats=1)
            yield expect_at_most(f"{name}, {size}, {device}", seconds, unit="s")
            labels.append(model.labels_)
        yield expect_at_least("  fraction of equal labels", np.mean(np.equal(*labels)), 1)


def run_benchmark():
    X = make_embeddings(ROW_COUNT)
    yield from compare_with_cpu(X[:100_000])
    seconds = measure_time(lambda: search_with_crestline(X), repeats=2)
    yield expect_at_most(f"exact neighbours, {len(X):,} rows", seconds, unit="s")
    search_with_pytorch(X[:10_000])
    peer_seconds = measure_time(lambda: search_with_pytorch(X), repeats=1)
    yield expect_at_most("  PyTorch float32 product and topk", peer_seconds, unit="s")
    yield expect_at_least("  against PyTorch", peer_seconds / seconds, 4, 10, "times as fast")
    seconds = measure_time(lambda: AutoPeaks(device="cuda").fit(X), repeats=2)
    yield expect_at_most(f"AutoPeaks(device='cuda'), {len(X):,} rows", seconds, 15, 5, "s")


if __name__ == "__main__":
    title = f"{torch.cuda.get_device_name()}, {get_thread_count()} CPU threads"
    sys.exit(int(not print_measurements(title, run_benchmark())))
