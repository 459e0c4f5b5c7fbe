"""`crestline cluster --geo`."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics.pairwise import haversine_distances
from support.command import (
    GROUPS,
    POINTS,
    format_lines,
    get_error_message,
    get_json_summary,
    is_same_partition,
    read_csv_rows,
    run_command,
    write_file,
)

# Three towns: one on the antimeridian, one far north, and one in the south-west.
TOWNS = np.array([[-16.8, 180], [69.6, 18.9], [-33.4, -70.6]])
DEGREES = TOWNS[GROUPS] + np.random.default_rng(0).normal(0, 0.01, (90, 2))
DEGREES[:, 1] = (DEGREES[:, 1] + 180) % 360 - 180
DEGREES = DEGREES.round(6)


@pytest.fixture(autouse=True)
def write_towns(enter_temporary_directory):
    write_file("cost,lon,lat\n" + format_lines("{i}.5,{y},{x}", DEGREES), "in.csv")


def compute_meters(position, positions):
    return 6_371_009 * haversine_distances(np.radians([position]), np.radians(positions))[0]


def get_position(cluster):
    return [cluster["center"]["latitude"], cluster["center"]["longitude"]]


@pytest.mark.parametrize("method", ["auto", "peaks", "cdc"])
def test_summary_gives_each_position_and_radius(method):
    arguments = ["in.csv", "--geo", "lat,lon", "--method", method, "--clusters", 3, "--summary"]
    labels = np.array(get_json_summary(*arguments, "clusters.geojson")["labels"])
    assert is_same_partition(labels, GROUPS)
    features = json.loads(Path("clusters.geojson").read_text())["features"]
    for feature in features:
        position = feature["geometry"]["coordinates"][::-1]
        properties = feature["properties"]
        distances = np.sort(compute_meters(position, DEGREES[labels == properties["cluster"]]))
        assert compute_meters(position, TOWNS).min() < 1000
        assert properties["size"] == 30
        radii = [properties["radius_m"], properties["max_radius_m"]]
        assert radii == pytest.approx(distances[[26, 29]], abs=0.1)
    get_json_summary(*arguments, "clusters.csv")
    header, *rows = read_csv_rows("clusters.csv")
    assert header == list(features[0]["properties"])
    latitudes = [float(row[header.index("latitude")]) for row in rows]
    assert latitudes == [feature["properties"]["latitude"] for feature in features]


def test_region_is_located_near_most_of_its_rows_and_not_at_its_peak():
    generator = np.random.default_rng(0)
    city = generator.normal([40.7, -73.9], 0.01, (400, 2))
    airport = generator.normal([40.9, -73.9], 0.0001, (100, 2))
    np.save("pickups.npy", np.vstack([city, airport]))
    summary = get_json_summary("pickups.npy", "--geo", "1,2", "--method", "peaks", "--clusters", 1)
    assert summary["clusters"][0]["peak_row"] > 400
    assert np.median(compute_meters(get_position(summary["clusters"][0]), city)) < 1500
    assert "crestline hotspots" in " ".join(summary["notes"])


def test_lengths_are_in_meters():
    summary = get_json_summary("in.csv", "--geo", "3,2", "--cutoff", 800, "--min-delta", 9000)
    assert summary["n_clusters"] == 3


def test_hemisphere_letters_give_the_same_positions():
    rows = (
        f"{abs(lat)}°{'NS'[int(lat < 0)]},{abs(lon)} {'EW'[int(lon < 0)]}\n" for lat, lon in DEGREES
    )
    summary = get_json_summary(write_file("lat,lon\n" + "".join(rows)), "--geo", "lat,lon")
    expected = get_json_summary("in.csv", "--geo", "3,2")
    assert get_position(summary["clusters"][0]) == get_position(expected["clusters"][0])


@pytest.mark.parametrize("latitude", ["-{x} S", "{x} s", "{x}°S", "-{x} deg"])
def test_spellings_of_south_are_negative(latitude):
    path = write_file("a,b\n" + format_lines(latitude + ",{y}"))
    assert all(get_position(c)[0] < 0 for c in get_json_summary(path, "--geo", "a,b")["clusters"])


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        ("lon,lat\n" + format_lines("{x},{y}"), 2, "--geo lat,lon"),
        ("lng,b\n" + format_lines("{x},{y}"), 2, "latitude comes first"),
        ("a,b\n" + format_lines("{x} E,{y} N"), 2, "latitude comes first"),
        ("a,b\n" + format_lines("{x},{y} O"), 1, '"3.239 O"'),
        (format_lines("{y},{x}", DEGREES), 1, "swapped"),
        (format_lines("{x},{y}", POINTS + 5e5), 1, "--columns"),
    ],
    ids=["names", "one name", "letters", "ambiguous letter", "range", "projection"],
)
def test_invalid_coordinates_are_rejected(content, status, message):
    path = write_file(content)
    assert message in get_error_message("cluster", path, "--geo", "1,2", status=status)


def test_geo_needs_two_columns():
    assert "two columns" in get_error_message("cluster", "in.csv", "--geo", "lat", status=2)


def test_coordinate_names_suggest_the_geo_option():
    assert "--geo lat,lon" in run_command("cluster", "in.csv").stderr


def test_x_as_the_latitude_gets_a_warning():
    path = write_file("X,Y\n" + format_lines("{x},{y}"))
    assert "--geo Y,X" in get_json_summary(path, "--geo", "X,Y")["warnings"][0]
    assert not get_json_summary(path, "--geo", "Y,X")["warnings"]


def test_predict_measures_across_the_antimeridian():
    labels = get_json_summary("in.csv", "--geo", "lat,lon", "--save", "model")["labels"]
    result = run_command("predict", "model", "-", "--json", input="lat,lon\n-16.8,-179.9\n")
    assert json.loads(result.stdout)["labels"] == labels[:1]


def test_largest_cluster_in_hubei_is_wuhan(shared):
    summary = get_json_summary(shared / "data/files/hubei-20000.csv", "--geo", "1,2")
    assert compute_meters([30.58, 114.29], [get_position(summary["clusters"][0])]) < 25_000
