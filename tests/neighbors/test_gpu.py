"""The GPU backend: on a GPU if there is one, and otherwise on PyTorch's CPU device."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.index_checks import (
    assert_index_matches_tree,
    compute_all_distances,
    generate_ill_conditioned_rows,
)
from support.metric_cases import CASES

from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks
from crestline.neighbors.brute_force.norm_index import NormIndex
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.kd_tree.index import KDTreeIndex
from crestline.neighbors.metrics import get_geometry, parse_metric

torch = pytest.importorskip("torch")

from crestline.neighbors import factory  # noqa: E402
from crestline.neighbors.gpu import bounds, index  # noqa: E402

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
X, LABELS = CASES["wide float32"].make_rows(600)


@pytest.fixture(autouse=True, scope="module")
def use_small_device():
    """Make a few hundred rows span several shards, tiles and batches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index.CudaIndex, "device", DEVICE)
        patch.setattr(factory, "resolve_device", lambda device: device)
        for module in bounds, index:
            patch.setattr(module, "get_available_bytes", lambda device: 400_000)
        yield


@settings(max_examples=25)
@given(generate_ill_conditioned_rows(), st.sampled_from(["euclidean", "sqeuclidean", "cosine"]))
def test_searches_give_the_bits_of_the_tree(X, name):
    metric = parse_metric(name)
    unique = build_unique_points(X, None, name).index
    arguments = unique.points, unique.weights
    geometry = get_geometry(metric, X.shape[1])
    tree = KDTreeIndex(*arguments, geometry)
    assert_index_matches_tree(index.CudaIndex(*arguments, metric, geometry), tree)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_bounds_are_below_the_squared_distances_and_tight(dtype):
    # Rows of one sign and of unlike sizes make rounding errors add up, and some subnormal.
    random = np.random.default_rng(0)
    rows = random.random((300, 200)) * 10 ** random.uniform(-5, 0, (300, 1))
    cpu_index = build_unique_points(np.vstack([rows, -rows, rows + 1])).index
    indices = np.arange(cpu_index.size)
    products = bounds.DeviceProducts(cpu_index.space, cpu_index.coordinates, indices, dtype, DEVICE)
    squares = products.space.to_squared(compute_all_distances(cpu_index))
    limits = np.full(cpu_index.size, cpu_index.size)
    actual = np.full(squares.shape, np.nan)
    for tile in products.iterate_tiles(cpu_index.coordinates, indices, limits):
        width = tile.points.stop - tile.points.start
        actual[tile.queries, tile.points] = tile.lower_bounds[:, :width].cpu().numpy()
    assert (actual * (1 - 2 * products.unit_roundoff) <= squares * (1 + 1e-12)).all()
    is_near = squares[np.median(squares, axis=1).argmin()] < 40**2  # Distant rows are clipped.
    assert is_near.mean() > 0.4
    assert (squares - actual)[np.ix_(is_near, is_near)].max() < 4 * products.relative_error * 80**2


def test_ordinary_rows_are_not_scanned_on_the_cpu(monkeypatch):
    monkeypatch.setattr(NormIndex, "_create_scan", lambda *_: pytest.fail("scanned on the CPU"))
    gpu_index = build_unique_points(X, device="cuda").index
    radius = float(np.median(gpu_index.find_neighbors(20).distances))
    distances = compute_all_distances(gpu_index)
    rank = np.arange(gpu_index.size)
    expected = np.where(rank < rank[:, None], distances, np.inf).min(axis=1)
    assert_array_equal(gpu_index.find_nearest_higher_rank(rank)[0], expected)
    assert_array_equal(gpu_index.sum_weights_within(radius), (distances < radius).sum(axis=1))
    expected = np.exp(-((distances / radius) ** 2)).sum(axis=1)
    assert_allclose(gpu_index.sum_gaussian_weights(radius, 1e-9), expected, rtol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        AutoPeaks(metric="cosine"),
        DensityPeaks(6),
        DensityPeaks(6, density="cutoff"),
        DirectionCentrality(n_neighbors=10, ratio=0.3),
        SeededPeaks(),
    ],
    ids=["auto", "gaussian", "cutoff", "cdc", "seeded"],
)
def test_labels_equal_those_of_the_cpu(model, monkeypatch):
    y = np.where(np.arange(len(X)) < 30, np.arange(len(X)) % 4, -1)
    expected = model.set_params(device="cpu").fit(X, y).labels_
    calls = []
    iterate_tiles = bounds.DeviceProducts.iterate_tiles
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        bounds.DeviceProducts,
        "iterate_tiles",
        lambda *arguments: calls.append(arguments) or iterate_tiles(*arguments),
    )
    assert_array_equal(model.set_params(device="cuda").fit(X, y).labels_, expected)
    assert calls
    assert not model.approximate_
    assert_array_equal(model.predict(X), expected)


def test_pickled_index_needs_no_gpu():
    gpu_index = build_unique_points(X, device="cuda").index
    restored = pickle.loads(pickle.dumps(gpu_index))
    assert type(gpu_index) is index.CudaIndex
    assert type(restored) is NormIndex
    assert_array_equal(restored.query(X[:9], 3), gpu_index.query(X[:9], 3))
