"""`crestline hotspots`: its rows, its summary, its polygons and its map."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path as Polygon
from support.command import (
    get_error_message,
    read_csv_column,
    read_csv_rows,
    run_command,
    write_file,
)

import crestline
from crestline.estimators.hotspots import find_hotspots

_rng = np.random.default_rng(0)
# A uniform background across the antimeridian, a spot on it, and a smaller spot beside it.
DEGREES = np.vstack(
    [
        _rng.uniform([-17.1, 179.9], [-16.9, 180.1], (1_000, 2)),
        _rng.normal([-17, 180], 0.001, (150, 2)),
        _rng.normal([-16.95, 180.05], 0.001, (60, 2)),
    ]
)
DEGREES[:, 1] = (DEGREES[:, 1] + 180) % 360 - 180
DEGREES = DEGREES.round(6)


def write_positions(degrees=DEGREES, header="name,lat,lon,visits"):
    lines = (f"p{i},{lat},{lon},{1 + i % 2}\n" for i, (lat, lon) in enumerate(degrees))
    return write_file(f"{header}\n{''.join(lines)}", "map.csv")


def test_rows_and_summary_match_the_python_function():
    result = run_command("hotspots", write_positions(), "-o", "rows.csv", "--summary", "spots.csv")
    expected = find_hotspots(DEGREES)
    assert read_csv_rows("rows.csv")[0] == ["name", "lat", "lon", "visits", "cluster"]
    assert read_csv_column("rows.csv") == list(map(str, expected.labels))
    header, *rows = read_csv_rows("spots.csv")
    columns = dict(zip(header, np.array(rows, float).T, strict=True))
    assert columns["size"].tolist() == expected.counts.tolist()
    assert columns["radius_m"] == pytest.approx(expected.radii, abs=0.05)
    assert columns["density_ratio"] == pytest.approx(expected.density_ratios, abs=0.005)
    assert f"Found 2 hot spots with --radius {expected.radius:.0f}." in result.stderr


def test_polygon_across_the_antimeridian_is_split_and_holds_its_rows():
    run_command("hotspots", write_positions(), "-o", "rows.csv", "--summary", "spots.geojson")
    labels = np.array(read_csv_column("rows.csv"), int)
    across, beside = json.loads(Path("spots.geojson").read_text())["features"]
    assert beside["geometry"]["type"] == "Polygon"
    assert across["geometry"]["type"] == "MultiPolygon"
    rings = [np.array(polygon[0]) for polygon in across["geometry"]["coordinates"]]
    assert all(np.abs(ring[:, 0]).max() == 180 and np.ptp(ring[:, 0]) < 0.01 for ring in rings)
    members = DEGREES[labels == 0, ::-1]
    assert (sum(Polygon(ring).contains_points(members) for ring in rings) == 1).all()


def test_geojson_output_can_be_read_as_input():
    run_command("hotspots", write_positions(), "-o", "rows.geojson")
    summary = json.loads(run_command("hotspots", "rows.geojson", "--json").stdout)
    assert summary["labels"] == find_hotspots(DEGREES).labels.tolist()


def test_radius_and_weights_are_used():
    arguments = "--geo", "a,b", "--radius", 150, "--weights", "visits", "--json"
    path = write_positions(header="name,a,b,visits")
    summary = json.loads(run_command("hotspots", path, *arguments).stdout)
    expected = find_hotspots(DEGREES, 150, sample_weight=1 + np.arange(len(DEGREES)) % 2)
    assert summary["radius"] == 150
    assert [spot["weight"] for spot in summary["clusters"]] == expected.weights.tolist()


def test_uniform_points_give_empty_outputs():
    arguments = "-o", "rows.csv", "--summary", "spots.geojson", "--plot", "map.png"
    result = run_command("hotspots", write_positions(DEGREES[:1_000]), *arguments)
    assert "no hot spot" in result.stderr
    assert set(read_csv_column("rows.csv")) == {"-1"}
    assert json.loads(Path("spots.geojson").read_text())["features"] == []
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["in.csv"], "--geo LAT,LON"), (["map.csv", "--geo", "lon,lat"], "latitude comes first")],
)
def test_unusable_columns_are_a_usage_error(arguments, expected):
    write_positions()
    assert expected in get_error_message("hotspots", *arguments, "-o", "rows.csv", status=2)


def test_map_keeps_rows_across_the_antimeridian_together():
    ax = crestline.plot.hotspots(DEGREES, find_hotspots(DEGREES), ax=Figure().add_subplot())
    assert ax.get_xlim() == pytest.approx((179.9, 180.1), abs=0.03)
    assert [text.get_text() for text in ax.texts] == ["0", "1"]
