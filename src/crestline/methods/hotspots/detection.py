"""Finding the centers of hot spots at one radius, and choosing that radius."""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.norms import Euclidean
from crestline.kernels.parallel import parallel_for
from crestline.kernels.sorting import argsort_stable, invert_permutation
from crestline.methods.hotspots.events import Events
from crestline.methods.hotspots.significance import (
    BAND_EDGES,
    RING_AREA,
    RING_RADII,
    WEDGE_COUNT,
    Surroundings,
    compute_min_score,
    compute_scores,
    score_candidates,
)
from crestline.methods.hotspots.sphere import (
    convert_to_chord,
    project_to_surface,
    project_to_tangent_planes,
)
from crestline.neighbors.deduplicate import group_equal_rows
from crestline.neighbors.kd_tree.index import Geometry, KDTreeIndex

MIN_RADIUS = 0.01  # In metres.
MAX_RADIUS = 1_000_000
_CELLS_PER_RADIUS = 6
_MEAN_SHIFT_STEPS = 3
# From 10 m, the precision of a satellite position, to 500 km.
_DEFAULT_RADII = [step * 10.0**exponent for exponent in range(1, 6) for step in (1, 2, 3, 5)]
_SPACING_SAMPLE_SIZE = 10_000


class Peaks(NamedTuple):
    centers: FloatArray  # (peaks, 3)
    scores: FloatArray  # (peaks,): the log-likelihood ratio of the disk against the ring


def build_index(positions: FloatArray, weights: FloatArray) -> KDTreeIndex:
    return KDTreeIndex(positions, weights, Geometry(Euclidean))


def merge_cells(weightings: list[Events], radius: float) -> list[Events]:
    """Merge positions on the grid for `radius`. That bounds the number of positions in a ring."""
    grid_indices = np.floor(weightings[0].positions * (_CELLS_PER_RADIUS / radius))
    labels = group_equal_rows(grid_indices).inverse_indices
    return [
        Events(
            _average_positions(labels, positions, weights),
            np.bincount(labels, weights),
            np.bincount(labels, squared_weights),
        )
        for positions, weights, squared_weights in weightings
    ]


def _average_positions(labels: IntArray, positions: FloatArray, weights: FloatArray) -> FloatArray:
    sums = [np.bincount(labels, column * weights) for column in positions.T]
    return project_to_surface(np.column_stack(sums))


def find_peaks(weightings: list[Events], radius: float, point_count: int) -> Peaks:
    """Return the hot spots at `radius` metres under any of `weightings`, from `merge_cells`."""
    chord = convert_to_chord(radius)
    min_score = compute_min_score(point_count)
    peaks = [_score_local_maxima(cells, chord, min_score) for cells in weightings]
    centers, scores = map(np.concatenate, zip(*peaks, strict=True))
    order = argsort_stable(-scores)[: np.count_nonzero(scores)]
    if len(order) > 1:  # Candidates can converge on one peak.
        index = build_index(centers[order], np.ones(len(order)))
        order = order[index.find_nearest_higher_rank(np.arange(len(order)))[0] > chord]
    return Peaks(centers[order], scores[order])


def _score_local_maxima(cells: Events, chord: float, min_score: float) -> Peaks:
    centers = _find_candidates(cells, chord, min_score)
    if not len(centers):
        return Peaks(centers, np.empty(0))
    tree = KDTree(cells.positions, balanced_tree=False, compact_nodes=False)
    for _ in range(_MEAN_SHIFT_STEPS):
        pairs = KDTree(centers).sparse_distance_matrix(tree, chord, output_type="ndarray")
        members = cells.positions[pairs["j"]], cells.weights[pairs["j"]]
        centers = _average_positions(pairs["i"], *members)
    surroundings = _measure_surroundings(cells, tree, centers, chord)
    return Peaks(centers, score_candidates(surroundings, min_score))


def _find_candidates(cells: Events, chord: float, min_score: float) -> FloatArray:
    """Return the local maxima of the disk's weight that could reach `min_score`."""
    index = build_index(cells.positions, cells.weights)
    disks = index.sum_weights_within(chord)
    # Centering a disk raises its score, so these filters ask for only half of it.
    ranks = invert_permutation(argsort_stable(-disks))
    limits = np.where(disks * math.log(1 + RING_AREA) >= min_score / 2, ranks, -1)
    is_maximum = (index.find_nearest_below(ranks, limits)[0] > chord) & (limits >= 0)
    centers = cells.positions[is_maximum]
    if not len(centers):
        return centers
    disks = disks[is_maximum]
    rings = np.maximum(index.sum_weights_within(RING_RADII * chord, centers) - disks, 0)
    return centers[compute_scores(disks, rings, RING_AREA) >= min_score / 2]


def _measure_surroundings(
    cells: Events, tree: KDTree, centers: FloatArray, chord: float
) -> Surroundings:
    count = len(centers)
    pairs = KDTree(centers).sparse_distance_matrix(tree, RING_RADII * chord, output_type="ndarray")
    disk = pairs[pairs["v"] <= chord]
    ring = pairs[pairs["v"] > chord]
    east, north = project_to_tangent_planes(centers, ring["i"], cells.positions[ring["j"]])
    wedges = np.floor(np.arctan2(north, east) * (WEDGE_COUNT / math.tau)).astype(int) % WEDGE_COUNT
    bands = np.searchsorted(BAND_EDGES[1:-1], ring["v"] / chord)
    shape = count, WEDGE_COUNT, len(BAND_EDGES) - 1
    bins = np.ravel_multi_index((ring["i"], wedges, bands), shape)
    return Surroundings(
        disks=np.bincount(disk["i"], cells.weights[disk["j"]], count),
        disk_squares=np.bincount(disk["i"], cells.squared_weights[disk["j"]], count),
        bins=np.bincount(bins, cells.weights[ring["j"]], math.prod(shape)).reshape(shape),
        ring_squares=np.bincount(ring["i"], cells.squared_weights[ring["j"]], count),
    )


def choose_radius(weightings: list[Events]) -> float:
    """Return the round number of metres at which the hot spots are most numerous and distinct."""
    positions = weightings[0].positions
    radii = _list_plausible_radii(positions)
    levels = list(accumulate(radii, merge_cells, initial=weightings))[1:]
    scores = [np.empty(0)] * len(radii)

    def score_levels(start: int, stop: int) -> None:
        for level in range(start, stop):
            scores[level] = find_peaks(levels[level], radii[level], len(positions)).scores

    parallel_for(score_levels, len(radii), min_chunk=1, max_chunk=1)
    counts = np.array([len(values) for values in scores])
    # The root of a score is in standard deviations, so a few airports do not outweigh the rest.
    totals = np.array([np.sqrt(values).sum() for values in scores])
    totals[counts < counts.max() / 2] = 0  # Otherwise one spot the size of a city would win.
    # Around isolated spots every larger radius scores alike, and the smallest is the most useful.
    return radii[np.argmax(totals >= 0.97 * totals.max())]


def _list_plausible_radii(positions: FloatArray) -> list[float]:
    """Return the radii above the spacing of `positions` whose rings fit within their extent."""
    sample = positions[:: -(-len(positions) // _SPACING_SAMPLE_SIZE)]
    spacing = 0.0
    if len(positions) > 1:
        index = build_index(positions, np.ones(len(positions)))
        spacing = np.median(index.query(sample, 2).distances[:, 1])
    extent = np.quantile(np.linalg.norm(sample - np.median(sample, axis=0), axis=1), 0.99)
    radii = [radius for radius in _DEFAULT_RADII if 2 * spacing <= radius <= extent / RING_RADII]
    return radii or _DEFAULT_RADII[:1]  # Among so few positions, only a repeated one can stand out.
