"""Finding hot spots, and describing each by the rows that belong to it."""

from dataclasses import dataclass

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.methods.hotspots import detection, sphere
from crestline.methods.hotspots.events import list_weightings
from crestline.methods.hotspots.significance import MIN_DENSITY_RATIO, RING_AREA, RING_RADII
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.index import Index

_OUTLINE_SIDES = 24
_OUTLINE_MARGIN = 0.02  # In radii. It gives a spot of identical positions an area too.
_RADIUS_QUANTILE = 0.9


@dataclass(frozen=True, eq=False)
class Hotspots:
    """The result of `find_hotspots`. Spot 0 has the largest excess over its surroundings.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        Each row's hot spot, or -1.
    radius : float
        The radius that was given or chosen, in metres. No row is farther from its spot's center.
    centers : ndarray of shape (n_spots, 2)
        Latitude and longitude, in degrees.
    counts : ndarray of shape (n_spots,)
        The number of rows.
    weights : ndarray of shape (n_spots,)
        The total weight of those rows.
    radii : ndarray of shape (n_spots,)
        The distance from the center, in metres, that holds 90% of the weight.
    max_radii : ndarray of shape (n_spots,)
        The distance that holds all of it.
    density_ratios : ndarray of shape (n_spots,)
        The density within `radius` of the center, over that from one to three times `radius`.
        An empty ring counts as holding one row of median weight.
    outlines : ndarray of shape (n_spots, 24, 2)
        A convex polygon around the rows: latitudes and longitudes, counterclockwise.
    """

    labels: IntArray
    radius: float
    centers: FloatArray
    counts: IntArray
    weights: FloatArray
    radii: FloatArray
    max_radii: FloatArray
    density_ratios: FloatArray
    outlines: FloatArray

    def __len__(self) -> int:
        return len(self.centers)


def detect_hotspots(
    degrees: FloatArray, weights: FloatArray | None, radius: float | None
) -> Hotspots:
    """Find the hot spots of validated positions, shape (rows, 2), and their optional weights."""
    vectors = sphere.convert_to_vectors(degrees)
    weights = np.ones(len(vectors)) if weights is None else weights
    unit = np.median(weights[weights > 0])  # The result is then independent of the weights' unit.
    index = build_unique_points(vectors, weights / unit).index
    weightings = list_weightings(index)
    radius = float(radius or detection.choose_radius(weightings))
    cells = detection.merge_cells(weightings, radius)
    centers = detection.find_peaks(cells, radius, index.size).centers
    chord = sphere.convert_to_chord(radius)
    ratios = _compute_density_ratios(index, centers, chord)
    is_dense = ratios >= MIN_DENSITY_RATIO  # A spot of counted events may lack the weight.
    centers = centers[is_dense]
    ratios = ratios[is_dense]
    labels = np.full(len(vectors), -1)
    if not len(centers):
        return _describe_spots(vectors, weights, labels, centers, ratios, radius)

    distances, nearest = detection.build_index(centers, ratios).query(vectors, 1)
    is_member = distances[:, 0] < chord
    spots = nearest[is_member, 0]
    totals = np.bincount(spots, weights[is_member], len(centers))
    order = np.argsort(-totals * (1 - 1 / ratios), kind="stable")
    order = order[totals[order] > 0]  # Neighboring spots can take all of a spot's rows.
    ranks = np.full(len(centers), -1)
    ranks[order] = np.arange(len(order))
    labels[is_member] = ranks[spots]
    return _describe_spots(vectors, weights, labels, centers[order], ratios[order], radius)


def _compute_density_ratios(index: Index, centers: FloatArray, chord: float) -> FloatArray:
    if not len(centers):
        return np.empty(0)
    disks = index.sum_weights_within(chord, centers)
    rings = index.sum_weights_within(RING_RADII * chord, centers) - disks
    return RING_AREA * disks / np.maximum(rings, 1)


def _describe_spots(
    vectors: FloatArray,
    weights: FloatArray,
    labels: IntArray,
    centers: FloatArray,
    ratios: FloatArray,
    radius: float,
) -> Hotspots:
    rows = np.flatnonzero(labels >= 0)
    distances = np.linalg.norm(vectors[rows] - centers[labels[rows]], axis=1)
    order = np.lexsort((distances, labels[rows]))
    rows = rows[order]
    distances = sphere.convert_to_arcs(distances[order])
    spots = labels[rows]
    counts = np.bincount(spots, minlength=len(centers))
    ends = np.cumsum(counts)
    totals = np.bincount(spots, weights[rows], len(centers))
    cumulative = np.cumsum(weights[rows])
    quantile_rows = np.searchsorted(
        cumulative, cumulative[ends - 1] - (1 - _RADIUS_QUANTILE) * totals
    )
    offsets = sphere.project_to_tangent_planes(centers, spots, vectors[rows])
    vertices = _compute_outlines(offsets, ends - counts, _OUTLINE_MARGIN * radius)
    return Hotspots(
        labels=labels,
        radius=radius,
        centers=sphere.convert_to_degrees(centers),
        counts=counts,
        weights=totals,
        radii=distances[quantile_rows],
        max_radii=distances[ends - 1],
        density_ratios=ratios,
        outlines=sphere.convert_to_degrees(sphere.lift_from_tangent_planes(centers, vertices)),
    )


def _compute_outlines(offsets: FloatArray, starts: IntArray, margin: float) -> FloatArray:
    """Return the tightest polygons with evenly spaced side normals, widened by `margin`.

    `offsets` has shape (2, points), and each polygon's points begin at one of `starts`. The
    result has shape (polygons, sides, 2).
    """
    step = 2 * np.pi / _OUTLINE_SIDES
    angles = step * np.arange(_OUTLINE_SIDES)
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    supports = np.column_stack(
        [np.maximum.reduceat(normal @ offsets, starts) for normal in normals]
    )
    supports += margin
    # A vertex is where a side meets the next one, this far along the side from its normal.
    shifts = (np.roll(supports, -1, axis=1) - supports * np.cos(step)) / np.sin(step)
    tangents = np.column_stack([-np.sin(angles), np.cos(angles)])
    return supports[..., None] * normals + shifts[..., None] * tangents
