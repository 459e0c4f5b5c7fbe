"""Hot spots: what is found, what is not, and how each spot is described."""

import numpy as np
import pytest
from matplotlib.path import Path
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from sklearn.metrics.pairwise import haversine_distances

from crestline.estimators.hotspots import find_hotspots

METERS_PER_DEGREE = np.array([111_195, 85_180])  # At 40° north.
CENTERS = np.array([[40.04, -73.95], [40.15, -73.9], [40.05, -73.8], [40.16, -73.77]])


def make_uniform(rng, count, size=(0.2, 0.26)):
    return [40, -74] + rng.random((count, 2)) * size


def make_spot(rng, center, count, deviation):
    return center + rng.normal(0, deviation, (count, 2)) / METERS_PER_DEGREE


def make_planted_spots(seed, deviation=100):
    """Return spots of 400, 300, 200 and 100 rows on a background that gets denser eastward."""
    rng = np.random.default_rng(seed)
    background = make_uniform(rng, 8_000)
    background[:, 1] = -74 + 0.26 * rng.beta(2, 1, len(background))
    spots = [make_spot(rng, c, 400 - 100 * i, deviation) for i, c in enumerate(CENTERS)]
    return np.vstack([background, *spots])


def compute_distances(first, second):
    return haversine_distances(np.radians(first), np.radians(second)) * 6_371_008.8


def rotate_positions(degrees, source, target):
    """Rotate the globe so that the position `source` moves to `target`."""
    latitude, longitude = np.radians(np.vstack([source, target, degrees])).T
    ring = np.cos(latitude)
    vectors = np.column_stack(
        [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
    )
    x, y, z = Rotation.align_vectors(vectors[1], vectors[0])[0].apply(vectors[2:]).T
    return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T


@pytest.mark.parametrize("deviation", [10, 100, 300])
def test_planted_spots_on_a_slope_are_found_in_rank_order(deviation):
    spots = find_hotspots(make_planted_spots(deviation, deviation))
    assert len(spots) == len(CENTERS)
    assert compute_distances(spots.centers, CENTERS).diagonal().max() < deviation


def make_road(rng, count, width):
    """Return points spread evenly along 25 km in a random direction."""
    angle = rng.uniform(0, np.pi)
    rotation = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    return [40, -74] + rng.random((count, 2)) * [width, 25_000] @ rotation / METERS_PER_DEGREE


def make_crossroads(rng, count):
    sizes = np.array([[0.0002, 0.26], [0.2, 0.0002]])
    return np.vstack([make_uniform(rng, count, size) - size / 2 for size in sizes])


def repeat_addresses(rng, X):
    return np.repeat(X, rng.geometric(0.2, len(X)), axis=0)


SPOTLESS_MAPS = {
    "sparse": lambda rng: make_uniform(rng, 200),
    "dense": lambda rng: make_uniform(rng, 3_000),
    "rounded": lambda rng: make_uniform(rng, 5_000).round(2),
    "strip": lambda rng: make_road(rng, 1_000, 1_000),
    "road": lambda rng: make_road(rng, 2_000, 20),
    "crossroads": lambda rng: make_crossroads(rng, 1_000),
    "slope to an edge": lambda rng: [40, -74] + 0.2 * rng.beta([1, 2], 1, (3_000, 2)),
    "triangle": lambda rng: rng.dirichlet([1, 1, 1], 2_000) @ CENTERS[:3],
    "repeated addresses": lambda rng: repeat_addresses(rng, make_uniform(rng, 1_000)),
    "addresses on a road": lambda rng: repeat_addresses(rng, make_road(rng, 500, 20)),
}
HEAVY_TAILS = {
    "lognormal": lambda rng, count: rng.lognormal(0, 1.5, count),
    "Pareto": lambda rng, count: 1 + rng.pareto(1.5, count),
}


def count_draws_with_spots(make_points, make_weights=None):
    """Count 20 draws. At a true rate of 2%, more than two of them have a spot once in 140 times."""
    count = 0
    for rng in np.random.default_rng(100).spawn(20):
        X = make_points(rng)
        weights = make_weights and make_weights(rng, len(X))
        count += len(find_hotspots(X, sample_weight=weights, n_jobs=1)) > 0
    return count


@pytest.mark.parametrize("name", SPOTLESS_MAPS)
def test_evenly_spread_points_rarely_have_a_spot(name):
    assert count_draws_with_spots(SPOTLESS_MAPS[name]) <= 2


@pytest.mark.parametrize("name", HEAVY_TAILS)
def test_heavy_tailed_weights_rarely_make_a_spot(name):
    assert count_draws_with_spots(lambda rng: make_uniform(rng, 1_000), HEAVY_TAILS[name]) <= 2


@pytest.mark.parametrize("name", HEAVY_TAILS)
def test_planted_spots_are_found_among_heavy_tailed_weights(name):
    X = make_planted_spots(2)
    weights = HEAVY_TAILS[name](np.random.default_rng(0), len(X))
    spots = find_hotspots(X, sample_weight=weights)
    assert len(spots) == len(CENTERS)
    assert compute_distances(spots.centers, CENTERS).min(axis=0).max() < 100


def test_area_of_heavier_rows_is_a_spot():
    rng = np.random.default_rng(0)
    X = make_uniform(rng, 10_000)
    is_inside = compute_distances(X, CENTERS[:1])[:, 0] < 1_000
    spots = find_hotspots(X, sample_weight=rng.lognormal(0, 0.5, len(X)) * (1 + 3 * is_inside))
    assert len(spots) == 1
    assert compute_distances(spots.centers, CENTERS[:1]) < 200


@pytest.mark.parametrize(
    ("make_counts", "fraction"),
    [
        (lambda rng: np.ones(2_000, int), 0.01),
        (lambda rng: rng.geometric(0.2, 2_000), 0.04),
        (lambda rng: rng.zipf(2, 2_000).clip(max=500), 0.2),
    ],
    ids=["single rows", "repeats", "Zipf repeats"],
)
def test_address_with_a_large_fraction_of_the_rows_is_the_only_spot(make_counts, fraction):
    rng = np.random.default_rng(0)
    counts = make_counts(rng)
    counts[0] = 1 + counts[1:].sum() * fraction / (1 - fraction)
    addresses = make_uniform(rng, len(counts))
    spots = find_hotspots(np.repeat(addresses, counts, axis=0))
    assert len(spots) == 1
    assert compute_distances(spots.centers, addresses[:1]) < 100


def test_dense_sampling_with_compensating_weights_is_not_a_spot():
    rng = np.random.default_rng(0)
    X = np.vstack([make_uniform(rng, 5_000), make_spot(rng, CENTERS[0], 200, 100)])
    weights = np.where(np.arange(len(X)) < 5_000, 1, 0.001)
    assert len(find_hotspots(X, sample_weight=weights)) == 0


def test_spots_at_the_edge_of_the_data_are_found():
    rng = np.random.default_rng(0)
    centers = [[40, -73.9], [40.2, -74]]  # On a side and in a corner.
    X = np.vstack([make_uniform(rng, 5_000), *(make_spot(rng, c, 60, 60) for c in centers)])
    spots = find_hotspots(X)
    assert len(spots) == len(centers)
    assert compute_distances(spots.centers, centers).min(axis=0).max() < 60


def test_busy_road_is_not_a_spot_but_a_stop_on_it_is():
    rng = np.random.default_rng(0)
    road = make_uniform(rng, 20_000, (0.0002, 0.3))
    spots = find_hotspots(np.vstack([road, make_spot(rng, [40, -73.9], 1_000, 30)]), 200)
    assert_allclose(spots.centers, [[40, -73.9]], atol=3e-4)


def test_radius_sets_whether_adjacent_spots_are_separate():
    rng = np.random.default_rng(0)
    pair = [make_spot(rng, [40.1 + north / 111_195, -73.9], 200, 20) for north in (0, 250)]
    X = np.vstack([make_uniform(rng, 3_000), *pair])
    assert find_hotspots(X, 100).counts.tolist() == pytest.approx([200, 200], abs=3)
    assert find_hotspots(X, 500).counts.tolist() == pytest.approx([405], abs=10)


@pytest.mark.parametrize("target", [CENTERS[0], [-17, 180], [90, 0]], ids=["plain", "180°", "pole"])
def test_descriptions_match_great_circle_distances(target):
    X = rotate_positions(make_planted_spots(0), CENTERS[0], target)
    weights = np.random.default_rng(0).choice([0.0, 1.0, 1.0, 2.0], len(X))
    spots = find_hotspots(X, 300, sample_weight=weights)
    assert len(spots) == len(CENTERS)
    assert compute_distances(spots.centers[:1], [target]) < 20
    distances = compute_distances(X, spots.centers)
    assert_array_equal(spots.labels, np.where(distances.min(1) < 300, distances.argmin(1), -1))
    for label, column in enumerate(distances.T):
        is_member = spots.labels == label
        assert spots.counts[label] == is_member.sum()
        assert spots.weights[label] == weights[is_member].sum()
        radius = np.quantile(
            column[is_member], 0.9, weights=weights[is_member], method="inverted_cdf"
        )
        assert_allclose(spots.radii[label], radius, 1e-6)
        assert_allclose(spots.max_radii[label], column[is_member].max(), 1e-6)
        ring_weight = weights[(column >= 300) & (column < 900)].sum()
        assert_allclose(spots.density_ratios[label], 8 * weights[is_member].sum() / ring_weight)
        outline, members = (
            rotate_positions(degrees, spots.centers[label], [0, 0])
            for degrees in (spots.outlines[label], X[is_member])
        )
        assert Path(outline).contains_points(members).all()
        assert compute_distances(outline, [[0, 0]]).max() < 320


def test_result_ignores_row_order_threads_and_the_unit_of_weight():
    X = make_planted_spots(1)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(X))
    weights = rng.integers(1, 4, len(X))
    expected = find_hotspots(X, sample_weight=weights, n_jobs=1)
    spots = find_hotspots(X[order], sample_weight=weights[order] / 1024, n_jobs=3)
    assert_array_equal(spots.labels, expected.labels[order])
    assert_array_equal(spots.centers, expected.centers)
    assert_array_equal(
        find_hotspots(X, spots.radius, sample_weight=weights).labels, expected.labels
    )


def test_repeated_position_is_a_spot_with_an_area():
    X = np.vstack([make_uniform(np.random.default_rng(0), 500), np.tile(CENTERS[0], (50, 1))])
    spots = find_hotspots(X, 100)
    assert spots.counts.tolist() == [50]
    assert spots.radii[0] < 1e-6
    assert np.ptp(spots.outlines[0], axis=0).min() > 0


def test_each_of_a_few_repeated_positions_is_a_spot():
    X = np.repeat(CENTERS, [40, 30, 20, 1], axis=0)
    assert find_hotspots(X).counts.tolist() == [40, 30, 20]


@pytest.mark.parametrize("X", [[[1, 2]], [[1, 2]] * 2, [[0, 0], [0, 180]], [[90, 0], [-90, 0]]])
def test_tiny_input_gives_an_empty_result(X):
    spots = find_hotspots(X)
    assert spots.labels.tolist() == [-1] * len(X)
    assert spots.outlines.shape == (0, 24, 2)


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        ([[1, 2, 3]], {}, "two columns"),
        ([[1, 2], [120, 30]], {}, "row 1.*swapped"),
        ([[1, 2], [np.nan, 30]], {}, "NaN"),
        ([[1, 2]], {"radius": 0}, "radius"),
        ([[1, 2]], {"radius": 1e-9}, "radius must be at least"),
        ([[1, 2]], {"radius": 1e7}, "radius"),
        ([[1, 2]], {"sample_weight": [-1]}, "sample_weight"),
    ],
)
def test_invalid_input_is_named_in_the_error(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        find_hotspots(X, **arguments)


def test_new_york_pickups_give_the_airports_and_places_in_manhattan(shared):
    X = np.loadtxt(shared / "data/tables/maps/uber_new_york.csv", delimiter=",", skiprows=1)
    spots = find_hotspots(X)
    top = spots.centers[:30]
    airports = [[40.6446, -73.7822], [40.7733, -73.8718]]
    assert compute_distances(top, airports).min(axis=0).max() < 1_000
    manhattan = Path(
        [
            [40.7, -74.02],
            [40.71, -73.977],
            [40.74, -73.97],
            [40.8, -73.93],
            [40.82, -73.96],
            [40.755, -74.015],
        ]
    )
    assert manhattan.contains_points(top).sum() >= 10
    assert spots.radii[:30].max() < 1_000
