"""TableEncoder: what it does to each kind of column, and the guarantees that it gives."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import skew
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support.business_tables import (
    STRUCTURE_GENERATORS,
    generate_counts_one_group,
    generate_customers,
    generate_irrelevant_flags,
    generate_missing_values,
    generate_one_outlier,
)

import crestline
from crestline.preprocessing.relevance import is_multimodal
from crestline.preprocessing.sampling import MAX_SAMPLE_ROWS, sample_rows
from crestline.preprocessing.scaling import compute_standard_scaling
from crestline.preprocessing.table_encoder import TableEncoder


def generate_frame(generator, row_count=600, seed=0):
    columns, groups = generator(row_count, np.random.default_rng(seed))
    return pd.DataFrame(columns), groups


def get_treatments(encoder):
    return {summary.name: summary.treatment for summary in encoder.describe_columns()}


CUSTOMERS, GROUPS = generate_frame(generate_customers)
POINTS = np.random.default_rng(1).normal(size=(200, 2)) * [1, 3]


@pytest.fixture(scope="module")
def encoder():
    return TableEncoder().fit(CUSTOMERS)


@pytest.mark.parametrize("row_count", [200, 5000])
@pytest.mark.parametrize("generator", STRUCTURE_GENERATORS, ids=lambda item: item.__name__)
def test_pipeline_finds_the_generated_groups(generator, row_count):
    frame, groups = generate_frame(generator, row_count)
    labels = make_pipeline(TableEncoder(), crestline.AutoPeaks()).fit_predict(frame)
    assert adjusted_rand_score(groups, labels) >= 0.95


def test_summary_accounts_for_every_column(encoder):
    treatments = get_treatments(encoder)
    assert list(treatments) == list(CUSTOMERS)
    assert encoder.used_columns_ == ["age", "income", "plan", "channel", "spend"]
    assert treatments["customer_id"] == "an ID"
    assert treatments["newsletter"] == "unrelated to the other columns"
    assert treatments["Churn"] == "named like a label or an outcome"
    assert treatments["spend"].startswith("log scale")
    assert f"estimated ({CUSTOMERS.age.isna().mean():.0%})" in treatments["age"]
    assert len(encoder.get_feature_names_out()) == encoder.transform(CUSTOMERS).shape[1] == 9


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.astype({"plan": "category", "age": "Int64", "channel": object}),
        lambda frame: pl.from_pandas(frame).cast({"plan": pl.Categorical}),
        lambda frame: frame.set_index(np.arange(len(frame))[::-1] * 3),
    ],
)
def test_result_is_independent_of_the_table_library_and_types(encoder, convert):
    table = convert(CUSTOMERS)
    assert_array_equal(TableEncoder().fit_transform(table), encoder.transform(CUSTOMERS))


def test_numbers_stored_as_text_are_numbers(encoder):
    frame = CUSTOMERS.assign(age=CUSTOMERS.age.astype(str).fillna(" "))
    assert_array_equal(encoder.transform(frame), encoder.transform(CUSTOMERS))
    assert TableEncoder().fit(frame).describe_columns()[1] == encoder.describe_columns()[1]


@pytest.mark.parametrize("row_count", [600, 3 * MAX_SAMPLE_ROWS])
def test_result_is_independent_of_row_order_and_partitioning(row_count):
    frame = generate_frame(generate_customers, row_count)[0]
    expected = TableEncoder().fit_transform(frame)
    order = np.random.default_rng(2).permutation(row_count)
    assert_array_equal(TableEncoder().fit_transform(frame.iloc[order]), expected[order])
    partitions = [pa.Table.from_pandas(frame).take(rows) for rows in np.array_split(order, 2)]
    samples, weights = zip(*map(sample_rows, partitions), strict=True)
    merged = TableEncoder().fit(pa.concat_tables(samples), sample_weight=np.concatenate(weights))
    assert_array_equal(np.vstack(list(map(merged.transform, partitions))), expected[order])


def test_rows_are_transformed_independently_and_by_name(encoder):
    expected = encoder.transform(CUSTOMERS)
    reordered = CUSTOMERS[encoder.used_columns_[::-1]]
    for row in [0, *np.flatnonzero(CUSTOMERS.age.isna())[:3]]:
        assert_array_equal(encoder.transform(reordered.iloc[[row, row]]), expected[[row, row]])
    assert encoder.transform(CUSTOMERS[:0]).shape == (0, expected.shape[1])
    assert_array_equal(encoder.transform(CUSTOMERS.to_numpy()), expected)


def test_weights_count_as_copies():
    counts = np.random.default_rng(3).integers(4, size=len(CUSTOMERS))
    weighted = TableEncoder().fit(CUSTOMERS, sample_weight=counts)
    repeated = TableEncoder().fit(CUSTOMERS.loc[CUSTOMERS.index.repeat(counts)])
    assert weighted.get_state() == repeated.get_state()


def test_counts_beside_a_continuous_column_leave_no_gaps():
    points = TableEncoder().fit_transform(generate_frame(generate_counts_one_group, 5000)[0])
    assert np.diff(np.sort(points[:, 0]))[100:-100].max() < 0.1  # One count is 0.5.


def test_an_outlier_does_not_set_the_scale():
    frame, groups = generate_frame(generate_one_outlier)
    income = TableEncoder().fit_transform(frame)[:, 1]
    assert np.median(income[groups == 2]) - np.median(income[groups == 0]) > 2
    assert income[1:].max() < income[0] < 7


@pytest.mark.parametrize("unit", [1, 1e160, 1e-160])
def test_skewed_amounts_are_compressed_in_any_unit(unit):
    amounts = np.random.default_rng(4).lognormal(3, 1.5, (1000, 2)) * unit
    points = TableEncoder().fit_transform({"food": amounts[:, 0], "fuel": amounts[:, 1]})
    assert np.abs(skew(points)).max() < 0.7
    assert_allclose(points.std(axis=0), 1, atol=0.1)


def test_a_missing_value_is_estimated_from_the_others():
    frame, groups = generate_frame(generate_missing_values)
    age = TableEncoder().fit_transform(frame)[:, 0]
    is_estimated = frame.age.isna() & frame.tenure.notna()
    expected = np.array([age[frame.age.notna() & (groups == group)].mean() for group in range(3)])
    assert np.abs(age - expected[groups])[is_estimated].mean() < 0.25


def test_a_missing_number_is_estimated_from_a_category():
    frame, groups = generate_frame(generate_missing_values, 1500)
    frame = frame[["age", "income"]].assign(plan=np.array(["Basic", "Plus", "Family"])[groups])
    age = TableEncoder().fit_transform(frame)[:, 0]
    centers = np.array([age[frame.age.notna() & (groups == group)].mean() for group in range(3)])
    nearest = np.abs(age[:, None] - centers).argmin(axis=1)
    assert np.mean((nearest == groups)[frame.age.isna()]) > 0.98


def test_unrelated_flags_are_dropped_in_almost_every_draw():
    frames = (generate_frame(generate_irrelevant_flags, 200, seed)[0] for seed in range(30))
    assert (
        sum(TableEncoder().fit(frame).used_columns_ != ["age", "income"] for frame in frames) <= 1
    )


def test_multimodality_needs_a_valley():
    rng = np.random.default_rng(5)
    assert is_multimodal(rng.normal(rng.choice([-1, 1], 200), 0.25))
    for values in (rng.normal(size=4000), rng.uniform(-2, 2, 4000), rng.exponential(size=4000) - 1):
        assert not is_multimodal(values)


@pytest.mark.parametrize("agreement", [0.9, 1.0])
def test_categories_that_agree_keep_full_weight_beside_noise(agreement):
    rng = np.random.default_rng(6)
    frame = pd.DataFrame({"height": rng.normal(size=600), "width": rng.normal(size=600)})
    for name in ("plan", "channel"):
        codes = np.where(rng.random(600) < agreement, GROUPS, rng.integers(3, size=600))
        frame[name] = [f"{name} {code}" for code in codes]
    weights = {item.name: item.weight for item in TableEncoder().fit(frame).describe_columns()}
    assert weights["plan"] == 1
    assert weights["height"] == 0.25


def test_a_renamed_copy_of_a_category_counts_once():
    encoder = TableEncoder().fit(CUSTOMERS.assign(tariff=CUSTOMERS.plan.str.upper()))
    assert get_treatments(encoder)["tariff"] == "a duplicate of plan"


def test_rare_unseen_and_missing_levels():
    colors = ["red"] * 100 + ["green"] * 100 + ["blue"] * 200 + ["pink"]
    encoder = TableEncoder().fit({"color": colors})
    points = encoder.transform({"color": ["red", "blue", "pink", "gold", None, " red "]})
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(1)
    assert_array_equal(points[2], points[3])
    assert_allclose(points[4], encoder.transform({"color": colors}).mean(axis=0))
    assert_array_equal(points[5], points[0])


def test_a_word_among_numbers_is_a_level_or_an_error():
    children = np.array(["0", "1", "2", "3+"])[np.arange(600) % 4]
    assert TableEncoder().fit({"children": children}).describe_columns()[0].kind == "category"
    frame = CUSTOMERS.assign(spend=CUSTOMERS.spend.astype(str).mask(CUSTOMERS.index == 7, "ask"))
    with pytest.raises(ValueError, match="'spend' holds numbers, but has 'ask' in row 7"):
        TableEncoder().fit(frame)


def test_very_many_levels_are_left_out():
    towns = [f"town {code}" for code in np.random.default_rng(7).integers(300, size=600)]
    encoder = TableEncoder(categorical=["town"]).fit(CUSTOMERS.assign(town=towns))
    assert get_treatments(encoder)["town"] == "too many different values"


def test_a_level_is_the_same_in_any_type():
    encoder = TableEncoder(categorical=["store"], scale="none")
    expected = encoder.fit_transform({"store": [7, 8, 9], "open": [True, False, True]})
    for stores in ([7.0, 8.0, 9.0], ["7", "8.0", "9"]):
        table = {"store": stores, "open": ["true", "FALSE", "True"]}
        assert_array_equal(encoder.transform(table), expected)


@pytest.mark.parametrize("names", ["x,y", "lat,lon", "UMAP_1,UMAP_2", "V1,V2"])
def test_coordinates_are_used_alone_and_unchanged(names):
    frame = pd.DataFrame(POINTS, columns=names.split(","))
    encoder = TableEncoder().fit(frame.assign(tissue=np.where(POINTS[:, 0] > 0, "lung", "skin")))
    assert encoder.is_identity_
    assert_array_equal(encoder.transform(frame), POINTS)


def test_vectors_are_used_alone_and_keep_their_precision():
    vectors = POINTS.astype(np.float32)
    table = pa.table({"price": POINTS[:, 0], "vector": [*vectors[:-1], None]})
    encoder = TableEncoder().fit(table)
    assert_array_equal(encoder.transform(table)[:-1], vectors[:-1], strict=True)
    assert np.flatnonzero(encoder.find_unusable_rows(table)).tolist() == [199]
    with pytest.raises(ValueError, match="3 numbers in each row, but had 2"):
        encoder.transform({"vector": [[1.0, 2.0, 3.0]]})


def test_only_a_missing_coordinate_makes_a_row_unusable(encoder):
    frame = pd.DataFrame(POINTS, columns=["x", "y"], copy=True)
    frame.loc[5, "y"] = np.nan
    assert np.flatnonzero(TableEncoder().fit(frame).find_unusable_rows(frame)).tolist() == [5]
    assert not encoder.find_unusable_rows(CUSTOMERS).any()


def test_unnamed_columns_are_scaled_only_if_their_units_differ():
    rng = np.random.default_rng(8)
    components = rng.normal(0, 0.7 ** np.arange(15), (500, 15))
    pixels = (rng.uniform(0, 16, (500, 64)) * np.where(np.arange(64) % 8, 1, 0.07)).round()
    for matrix in (components, pixels, POINTS):
        assert_array_equal(TableEncoder().fit_transform(matrix), matrix)
    assert not TableEncoder().fit(POINTS * [1, 1000]).is_identity_


def test_named_columns_overrule_the_name_rules():
    assert "Churn" in TableEncoder(columns=["age", "income", "Churn"]).fit(CUSTOMERS).used_columns_
    assert TableEncoder(columns=[1, 2]).fit(CUSTOMERS).used_columns_ == ["age", "income"]
    renamed = CUSTOMERS.rename(columns={"plan": "payment type"})
    assert "payment type" in TableEncoder().fit(renamed).used_columns_


@pytest.mark.parametrize("parameter", ["columns", "categorical"])
def test_a_named_unrelated_column_is_used_and_adds_no_clusters(parameter):
    frame, groups = generate_frame(generate_irrelevant_flags)
    encoder = TableEncoder(**{parameter: list(frame) if parameter == "columns" else ["flag_a"]})
    labels = make_pipeline(encoder, crestline.AutoPeaks()).fit_predict(frame)
    assert "flag_a" in encoder.used_columns_
    assert adjusted_rand_score(groups, labels) >= 0.95


def test_scale_standard_and_none():
    frame = CUSTOMERS[["income", "spend"]]
    assert_array_equal(TableEncoder(scale="none").fit_transform(frame), frame)
    expected = (frame - frame.mean()) / frame.std(ddof=0)
    assert_allclose(TableEncoder(scale="standard").fit_transform(frame), expected, atol=1e-12)


@pytest.mark.parametrize("unit", [1, 1e160, 1e-160])
def test_standard_scaling_ignores_row_order_and_unit(unit):
    matrix = POINTS * unit
    scaled = compute_standard_scaling(matrix).apply(matrix)
    assert_array_equal(compute_standard_scaling(matrix[::-1]).apply(matrix), scaled)
    assert_allclose(scaled, (POINTS - POINTS.mean(axis=0)) / POINTS.std(axis=0), atol=1e-12)


def test_standard_scaling_counts_weights_as_copies():
    counts = np.arange(len(POINTS)) % 4
    expected = compute_standard_scaling(np.repeat(POINTS, counts, axis=0))
    assert_allclose(compute_standard_scaling(POINTS, counts.astype(float)), expected)


@pytest.mark.parametrize("row_count", [1, 2, 3, 10, 45])
def test_few_rows_give_finite_points(row_count):
    points = TableEncoder().fit_transform(CUSTOMERS[:row_count])
    assert len(points) == row_count
    assert np.isfinite(points).all()


def test_random_tables_give_finite_points_that_survive_storage():
    rng = np.random.default_rng(9)
    for _ in range(20):
        row_count = int(rng.choice([4, 41, 150]))
        candidates = {
            "amount": rng.lognormal(0, 3, row_count) * (rng.random(row_count) < rng.random()),
            "balance": -rng.exponential(size=row_count),
            "rating": rng.integers(1, rng.integers(3, 7), row_count).astype(float),
            "rare": np.where(rng.random(row_count) < 0.03, rng.normal(size=row_count), 0),
            "color": rng.choice(["red", "green", "blue"], row_count),
        }
        frame = pd.DataFrame(candidates).sample(rng.integers(1, 6), axis=1, random_state=rng)
        frame = frame.mask(rng.random(frame.shape) < rng.choice([0, 0.2, 0.9]))
        frame = frame.assign(depth=np.sqrt(rng.random(row_count)), size=rng.random(row_count))
        encoder = TableEncoder().fit(frame)
        restored = TableEncoder.from_state(json.loads(json.dumps(encoder.get_state())))
        assert np.isfinite(encoder.transform(frame)).all()
        assert_array_equal(restored.transform(frame), encoder.transform(frame))


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("spend", lambda values: values * 100, "values from"),
        ("spend", lambda values: values / 1000, "values from"),
        ("plan", lambda values: values.str.upper(), "100% of the values were rare or absent"),
        ("income", lambda values: values * np.nan, "100% missing, but 0%"),
    ],
)
def test_drift_names_the_changed_column(encoder, column, change, message):
    drifted = encoder.find_drifted_columns(CUSTOMERS.assign(**{column: change(CUSTOMERS[column])}))
    assert list(drifted) == [column]
    assert message in drifted[column]


def test_new_rows_from_the_same_source_are_not_drift(encoder):
    frame, groups = generate_frame(generate_customers, seed=1)
    subsets = [frame, *(frame[groups == group] for group in range(3))]
    for subset in subsets + [frame[row : row + 1] for row in range(20)]:
        assert encoder.find_drifted_columns(subset) == {}


def test_saved_pipeline_predicts_the_fitted_labels(tmp_path):
    pipeline = make_pipeline(TableEncoder(), crestline.AutoPeaks()).fit(CUSTOMERS)
    crestline.save(pipeline, tmp_path / "model.crestline")
    for restored in (
        crestline.load(tmp_path / "model.crestline"),
        pickle.loads(pickle.dumps(pipeline)),
    ):
        assert_array_equal(restored.predict(CUSTOMERS), pipeline[-1].labels_)


def test_damaged_state_is_rejected(encoder):
    state = encoder.get_state()
    paths = [(key,) for key in state if key != "mixture"]
    paths += [("mixture", key) for key in state["mixture"]]
    paths += [("columns", index, key) for index in (0, 2) for key in state["columns"][index]]
    for *parents, key in paths:
        for value in (None, [float("nan")]):
            damaged = container = copy.deepcopy(state)
            for parent in parents:
                container = container[parent]
            container[key] = value
            with pytest.raises(ValueError, match="damaged"):
                TableEncoder.from_state(damaged)


def test_scikit_learn_estimator_checks():
    check_estimator(TableEncoder(), on_skip=None)


def test_scikit_learn_conventions(encoder):
    unfitted = clone(encoder)
    with pytest.raises(NotFittedError):
        unfitted.transform(CUSTOMERS)
    frame = unfitted.set_output(transform="pandas").fit_transform(CUSTOMERS)
    assert list(frame)[:3] == ["age", "income", "plan = Basic"]
    assert unfitted.feature_names_in_.tolist() == list(CUSTOMERS)
    assert not hasattr(unfitted.fit(POINTS), "feature_names_in_")


@pytest.mark.parametrize(
    ("parameters", "table", "message"),
    [
        ({"scale": "robust"}, CUSTOMERS, "scale must be one of"),
        ({"columns": ["incme"]}, CUSTOMERS, "Did you mean 'income'"),
        ({"categorical": "plan"}, CUSTOMERS, "categorical must be a list"),
        ({}, CUSTOMERS[:0], "empty"),
        ({}, CUSTOMERS[["customer_id"]], "customer_id: an ID"),
        ({}, CUSTOMERS[["age", "age"]], "'age' is repeated"),
        ({}, POINTS[:, 0], "Reshape"),
        ({}, pl.from_pandas(CUSTOMERS).lazy(), "lazy"),
        ({}, {"vector": [[1.0, 2.0], [1.0]]}, "1 numbers in row 1, but 2"),
    ],
)
def test_invalid_input_gets_a_message_that_names_the_cause(parameters, table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TableEncoder(**parameters).fit_transform(table)


def test_transform_names_an_absent_column(encoder):
    with pytest.raises(ValueError, match="lacks columns that were fitted: income"):
        encoder.transform(CUSTOMERS.drop(columns="income"))
