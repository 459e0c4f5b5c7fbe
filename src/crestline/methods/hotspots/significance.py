"""The tests that a candidate must pass to be a hot spot.

A *disk* is the area within the radius of a center, and its *ring* extends from there to three
radii. A hot spot's disk is:

1. denser than the *support* within its ring, by more than chance would give anywhere on the map.
   The support is the part that can hold points: beside a road or a coast, the rest is just empty;
2. a peak: the density drops in every direction. This rejects ridges and the ends of roads.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from crestline.arrays import BoolArray, FloatArray

RING_RADII = 3
RING_AREA = RING_RADII**2 - 1  # In disks.
WEDGE_COUNT = 32
BAND_EDGES = np.linspace(1, RING_RADII, 4)  # In radii.
# How many times as dense a disk must be: as its ring or a sector, its support, and a gap.
MIN_DENSITY_RATIO = 2.0
_MIN_SUPPORT_RATIO = 1.5
_MIN_GAP_RATIO = 2.5
_FALSE_ALARM_MARGIN = 4.5
_MIN_SECTOR_SCORE = 5.0  # For a sector to be denser than the rest of its ring.
_MIN_DROP_SCORE = 7.0  # For a disk to be denser than such a sector.
_PRIOR_PAIR_COUNT = 2


class Surroundings(NamedTuple):
    """Sums over the events around each candidate."""

    disks: FloatArray  # (candidates,): the weight
    disk_squares: FloatArray  # (candidates,): the squared weights
    bins: FloatArray  # (candidates, wedges, bands): the ring's weight by direction and distance
    ring_squares: FloatArray  # (candidates,)


def compute_min_score(point_count: int) -> float:
    """Return the score that chance rarely reaches among `point_count` distinct positions."""
    return math.log(point_count) + _FALSE_ALARM_MARGIN


def compute_scores(
    disk: FloatArray, other: FloatArray, other_area: FloatArray | float
) -> FloatArray:
    """Return the Poisson log-likelihood ratio that a disk is denser than `other_area` disks."""
    expected = (disk + other) / (1 + other_area)
    scores = rel_entr(disk, expected) + rel_entr(other, expected * other_area)
    return np.where(disk > expected, scores, 0)


def score_candidates(surroundings: Surroundings, min_score: float) -> FloatArray:
    """Return each disk's score against its whole ring, or 0 if it fails a test."""
    disks, disk_squares, bins, ring_squares = surroundings
    areas = _estimate_support_areas(bins.sum(axis=2), ring_squares)
    rings = bins.sum(axis=(1, 2))
    # In this unit, sums vary as counts do. The disk's own events are included, so that a single
    # heavy one counts as one, however light the ring's are.
    units = (disk_squares + ring_squares) / (disks + rings)
    disks = disks / units
    rings = rings / units
    is_spot = disks >= rings * np.maximum(MIN_DENSITY_RATIO / RING_AREA, _MIN_SUPPORT_RATIO / areas)
    is_spot &= compute_scores(disks, rings, areas) >= min_score
    is_spot &= _has_drop_in_every_direction(disks, bins / units[:, None, None])
    return np.where(is_spot, compute_scores(disks, rings, RING_AREA), 0)


def _estimate_support_areas(wedges: FloatArray, ring_squares: FloatArray) -> FloatArray:
    """Return each ring's support in disks, from the probability that two events share a wedge.

    It is at least that of roads through the disk. A prior of a few pairs in one wedge keeps it
    there until the ring has enough events to show a plane.
    """
    rings = wedges.sum(axis=1)
    units = np.divide(ring_squares, rings, out=np.ones(len(rings)), where=rings > 0)
    pairs = (rings**2 - ring_squares) / 2
    wedge_pairs = (np.sum(wedges**2, axis=1) - ring_squares) / 2 + _PRIOR_PAIR_COUNT * units**2
    return np.clip(RING_AREA / WEDGE_COUNT * pairs / wedge_pairs, RING_RADII - 1, RING_AREA)


def _has_drop_in_every_direction(disks: FloatArray, bins: FloatArray) -> BoolArray:
    """Compare each disk with every 45° sector of its ring, which is as large in area.

    On a road, a sector also holds as much length as the disk. The sectors overlap, so that one of
    them holds the road's whole width.
    """
    bands = np.sum([np.roll(bins, shift, 1) for shift in range(WEDGE_COUNT // RING_AREA)], axis=0)
    sectors = bands.sum(axis=2)
    # A sector that is no denser than the others is covered by the test against the support.
    other_sectors = np.maximum(bins.sum(axis=(1, 2))[:, None] - sectors, 0)
    is_dense = compute_scores(sectors, other_sectors, RING_AREA - 1) >= _MIN_SECTOR_SCORE
    has_drop = _is_less_dense(sectors, disks[:, None], 1, MIN_DENSITY_RATIO)
    # Another spot can fill a sector, but then an inner band separates the two. A band's area
    # relative to the disk's is that on a plane, or on a road if less.
    areas = np.minimum(np.diff(BAND_EDGES**2) / RING_AREA, np.diff(BAND_EDGES) / 2)
    is_gap = _is_less_dense(bands, disks[:, None, None], areas, _MIN_GAP_RATIO)
    return (has_drop | is_gap[..., :-1].any(axis=2) | ~is_dense).all(axis=1)


def _is_less_dense(
    parts: FloatArray, disks: FloatArray, areas: FloatArray | float, min_ratio: float
) -> BoolArray:
    """Return whether `parts` of a ring, with `areas` in disks, are clearly below `disks`."""
    is_significant = compute_scores(disks, parts, areas) >= _MIN_DROP_SCORE
    return is_significant & (min_ratio * parts <= areas * disks)
