import gc
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from support.dask import assert_same_attributes, create_dask_array, fit_on_both_backends
from support.samples import make_three_groups

import crestline
from crestline import AutoPeaks, DensityPeaks, DirectionCentrality

X, GROUP = make_three_groups(300)
FRAME = pd.DataFrame(X, columns=["x", "y"], index=np.arange(len(X))[::-1])


def create_model(**options):
    return DensityPeaks(3, density="cutoff", **options)


def test_labels_align_with_a_frame_that_has_an_empty_partition(client):
    frame = dd.from_pandas(FRAME, 5, sort=False)
    frame = frame[~frame.x.isin(X[100:200, 0])]  # One partition is then empty.
    model = create_model().fit(frame)
    rows = frame.compute()
    assert_same_attributes(model, create_model().fit(rows))
    labeled = frame.assign(cluster=model.labels_).compute()
    np.testing.assert_array_equal(labeled.cluster, create_model().fit_predict(rows))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["y", "x"]])


def test_integer_array_with_column_chunks_and_unknown_lengths_is_clustered(synchronous_client):
    pixels = np.round(5 * X + 50).astype(np.uint8)
    distributed = da.from_array(pixels, (70, 1))
    distributed = distributed[distributed[:, 0] > 0]  # The chunks' lengths are then unknown.
    labels = create_model().fit_predict(distributed)
    gc.collect()  # The labels remain valid without their model.
    assert isinstance(labels, da.Array) and labels.chunks[0] == (70, 70, 70, 70, 20)
    np.testing.assert_array_equal(labels, create_model().fit_predict(pixels))


def compute_weighted_distance(first, second):
    return abs(first[0] - second[0]) + 2 * abs(first[1] - second[1])


@pytest.mark.parametrize(
    ("metric", "params", "rows"),
    [
        ("minkowski", {"p": 2.5}, X),
        # Multiples of a row are one point under cosine, as are rows a period apart.
        ("cosine", None, np.vstack([X, 3 * X, 0.7 * X])),
        (
            "periodic",
            {"box": [20, None]},
            np.round(np.vstack([X / [2, 1], X / [2, 1] + [20, 0]]), 1),
        ),
        ("geographic", None, np.round(X * [3, 9] + [0, 175], 1)),
        ("canberra", None, X),
        (compute_weighted_distance, None, X[:80]),
    ],
    ids=["minkowski", "cosine", "periodic", "geographic", "scipy", "function"],
)
def test_metric_gives_the_local_result(synchronous_client, metric, params, rows):
    fit_on_both_backends(create_model(metric=metric, metric_params=params), rows, partition_count=3)


def test_geographic_directions_give_the_local_result(synchronous_client):
    model = DirectionCentrality(n_neighbors=10, ratio=0.7, metric="geographic")
    fit_on_both_backends(model, X * [3, 9] + [0, 175])


def test_prediction_is_independent_of_the_backend_and_input_type(synchronous_client):
    distributed, local = fit_on_both_backends(create_model(halo=True), X)
    new_rows = np.vstack([X[:50], [[1e9, -1e9]], np.random.default_rng(0).uniform(-9, 30, (99, 2))])
    expected = local.predict(new_rows)
    assert expected[50] == -1
    np.testing.assert_array_equal(
        distributed.score_outliers(new_rows), local.score_outliers(new_rows)
    )
    assert isinstance(distributed.predict(new_rows), np.ndarray)
    for actual in (
        distributed.predict(new_rows),
        distributed.predict(create_dask_array(new_rows)),
        local.predict(create_dask_array(new_rows)),
    ):
        np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(distributed.predict(new_rows[:1]), expected[:1])
    assert (
        isinstance(distributed.fit(X).labels_, np.ndarray)
        and distributed.predict(new_rows[:1]) == expected[0]
    )


def test_a_local_model_needs_no_cluster_for_dask_rows():
    model = AutoPeaks().fit(FRAME)
    probabilities = model.predict_proba(dd.from_pandas(FRAME, 3, sort=False))
    np.testing.assert_array_equal(
        probabilities.compute(scheduler="sync"), model.predict_proba(FRAME)
    )


def test_errors_report_global_row_indices(synchronous_client):
    invalid = FRAME.copy()
    weights = np.ones(len(X))
    invalid.iloc[[250, 120], 1] = np.nan
    weights[222] = -1
    with pytest.raises(ValueError, match=r'NaN in row 120, column 1 \("y"\)'):
        create_model().fit(dd.from_pandas(invalid, 3, sort=False))
    with pytest.raises(ValueError, match=r"[Rr]ow 130"):
        create_model(metric="cosine").fit(da.from_array(X * (np.arange(300) != 130)[:, None], 100))
    for sample_weight, message in [
        (weights, "row 222 has -1"),
        (0 * weights, "Every sample_weight is zero"),
        (weights[1:], "each of the 300 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            create_model().fit(
                create_dask_array(X), sample_weight=create_dask_array(sample_weight, 2)
            )
    with pytest.raises(ValueError, match="no rows"):
        create_model().fit(create_dask_array(X)[:0])
    with dask.config.set({"crestline.part-rows": 0}), pytest.raises(ValueError, match="part-rows"):
        create_model().fit(create_dask_array(X))


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (create_model(approximate=True), create_dask_array(X), "approximate=True cannot"),
        (create_model(device="cuda"), create_dask_array(X), 'device="cuda" cannot'),
        (create_model(metric="precomputed"), create_dask_array(X), 'metric="precomputed" cannot'),
        (
            create_model(metric="mahalanobis"),
            create_dask_array(X),
            r"requires metric_params\['VI'\]",
        ),
        (DirectionCentrality(linking="greedy"), create_dask_array(X), 'linking="greedy" cannot'),
        (create_model(), create_dask_array(X).map_blocks(csr_array), "csr_array chunks cannot"),
        (create_model(), create_dask_array(X)[:, 0], r"X\[:, None\]"),
    ],
)
def test_unsupported_options_raise_before_a_cluster_is_needed(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.fit(rows)


def test_fit_without_a_client_raises_an_error():
    with pytest.raises(RuntimeError, match=r"no dask\.distributed client is active"):
        create_model().fit(create_dask_array(X))


def test_operations_that_need_local_data_raise_an_error(synchronous_client, tmp_path):
    model = create_model().fit(create_dask_array(X))
    for operation in (
        lambda: crestline.save(model, tmp_path / "model"),
        lambda: crestline.report(model, tmp_path / "page.html"),
        lambda: crestline.plot.overview(model),
    ):
        with pytest.raises((TypeError, ValueError), match=r"fitted on (a )?Dask"):
            operation()
    with pytest.raises(AttributeError, match="containment_ has an entry for each"):
        model.containment_  # noqa: B018
    with pytest.raises(ValueError, match="suggest does not accept a Dask"):
        crestline.suggest(create_dask_array(X), 3)
    assert not list(tmp_path.iterdir())


def test_local_fit_does_not_import_dask():
    program = """
import sys, crestline.cli.app, crestline.cli.commands.cluster
from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks
DensityPeaks(2).fit([[0], [1], [5]]).predict([[2]])
assert not {"dask", "distributed"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
