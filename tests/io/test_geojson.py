import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.command import POINTS, write_file
from support.reading import read_features

from crestline.io.table import TableError
from crestline.io.writers import write_table
from crestline.io.writers.geojson import make_point, make_polygon


def write_collection(geometries, properties):
    features = [{"type": "Feature", "geometry": g, "properties": properties} for g in geometries]
    return write_file(json.dumps({"type": "FeatureCollection", "features": features}), "in.geojson")


def compute_signed_area(ring):
    x, y = np.array(ring).T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def test_points_and_properties_survive_a_round_trip():
    geometries = [None, *(make_point(*point) for point in POINTS)]
    properties = {"name": "Café", "card": 10**25, "tags": ["a"]}
    path = write_collection(geometries, properties)
    source, features = read_features(path, columns=["latitude,longitude"])
    assert_array_equal(features.get_matrix(), POINTS)
    coordinates = tuple(np.vstack([[np.nan, np.nan], POINTS]).T)
    added = {"cluster": features.expand_to_rows(pa.array([7] * 90))}
    write_table(source, Path("out.geojson"), added, coordinates=coordinates)
    written = json.loads(Path("out.geojson").read_text("utf-8"))["features"]
    assert [feature["geometry"] for feature in written] == geometries
    assert written[1]["properties"].items() >= (properties | {"cluster": 7}).items()
    assert written[0]["properties"]["cluster"] is None


def test_geometry_other_than_a_point_is_refused():
    line = {"type": "LineString", "coordinates": [[0, 0], [1, 1]]}
    with pytest.raises(TableError, match="feature 2 is not a Point"):
        read_features(write_collection([make_point(1, 2), line], None))


@pytest.mark.parametrize(("longitude", "expected"), [(350.1, -9.9), (-181, 179), (180, 180)])
def test_longitude_is_wrapped(longitude, expected):
    assert make_point(5, longitude)["coordinates"] == [expected, 5]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("west", "east", "expected_areas"),
    [(10, 14, [8]), (179, -177, [2, 6]), (179, 183, [2, 6]), (176, 180, [8]), (200, 204, [8])],
)
def test_polygon_is_counterclockwise_and_cut_at_the_antimeridian(west, east, expected_areas, step):
    geometry = make_polygon([0, 0, 2, 2][::step], [west, east, east, west][::step])
    is_multiple = geometry["type"] == "MultiPolygon"
    rings = (
        [part[0] for part in geometry["coordinates"]] if is_multiple else geometry["coordinates"]
    )
    assert sorted(map(compute_signed_area, rings)) == expected_areas
    assert all(ring[0] == ring[-1] and np.abs(ring).max() <= 180 for ring in rings)


def test_polygon_around_a_pole_covers_it():
    geometry = make_polygon([80] * 4, [0, 90, 180, 270])
    assert sum(compute_signed_area(part[0]) for part in geometry["coordinates"]) == 3600


def test_fewer_than_three_vertices_give_a_point_or_line():
    assert make_polygon([1, 1], [2, 2]) == make_point(1, 2)
    assert make_polygon([1, 3], [2, 4]) == {"type": "LineString", "coordinates": [[2, 1], [4, 3]]}
    parts = make_polygon([0, 2], [179, -179])["coordinates"]
    assert sorted(parts) == [[[-180, 1], [-179, 2]], [[179, 0], [180, 1]]]
