"""Sorting, tree building and the thread pool."""

import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.samples import generate_tables

from crestline.kernels.kd_tree.build import build_tree, unpack_occupied
from crestline.kernels.parallel import parallel_config, parallel_for
from crestline.kernels.sorting import argsort_labels, argsort_stable
from crestline.neighbors.deduplicate import group_equal_rows


@given(st.lists(st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0, 1 + 2e-16])))
def test_argsort_stable_matches_numpy(values):
    values = np.array(values, float)
    assert_array_equal(argsort_stable(values), np.argsort(values, kind="stable"))


@given(st.lists(st.integers(0, 9)))
def test_argsort_labels_matches_numpy(labels):
    labels = np.array(labels, np.int32)
    assert_array_equal(argsort_labels(labels, 10), np.argsort(labels, kind="stable"))


@given(generate_tables())
def test_equal_rows_group_in_lexicographic_order(X):
    _, first, inverse = np.unique(X + 0.0, axis=0, return_index=True, return_inverse=True)
    groups = group_equal_rows(X)
    assert_array_equal(groups.first_row, first)
    assert_array_equal(groups.inverse_indices, inverse.ravel())


@pytest.mark.parametrize("distribution", ["smooth", "equal", "halving"])
def test_tree_is_shallow_and_holds_each_point_once(distribution):
    X = {
        "smooth": np.random.default_rng(0).random((20_000, 3)),
        "equal": np.ones((20_000, 2)),
        "halving": 0.98 ** np.arange(20_000)[:, None],
    }[distribution]
    tree = build_tree(X, 1.0)
    is_occupied = unpack_occupied(tree.occupied)
    assert_array_equal(np.sort(tree.point_indices[is_occupied]), np.arange(len(X)))
    assert_array_equal([tree.low[0], tree.high[0]], [X.min(axis=0), X.max(axis=0)])
    assert tree.depth < 16


@pytest.mark.parametrize("count", [0, 1, 1_000])
def test_parallel_for_visits_each_index_once(count):
    visits = np.zeros(count, int)
    with parallel_config(3):
        parallel_for(
            lambda start, stop: np.add.at(visits, np.arange(start, stop), 1), count, min_chunk=7
        )
    assert_array_equal(visits, 1)


def test_ctrl_c_stops_all_threads_between_chunks():
    initial_thread_count = threading.active_count()
    interrupted = threading.Event()
    chunk_starts = []

    def process_chunk(start, stop):
        chunk_starts.append(start)
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            signal.raise_signal(signal.SIGINT)
        interrupted.wait()

    with parallel_config(2), pytest.raises(KeyboardInterrupt):
        parallel_for(process_chunk, 10**7, min_chunk=1, max_chunk=1)
    assert len(chunk_starts) < 10**6
    assert threading.active_count() == initial_thread_count
