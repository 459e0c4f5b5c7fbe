"""Rows as independent events, which is what a test of significance needs.

The rows at one position may have one cause, and a weight may be a measurement and not a count. So
a position is about one event, whatever its weight. The exception is an *outlier*, whose weight the
other positions' weights do not explain. It is one event for each typical row.
"""

import math
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.methods.hotspots.significance import compute_min_score
from crestline.neighbors.index import Index

_OUTLIER_FRACTION = 0.2  # A position with this fraction of all weight is an outlier in any tail.
_SURPRISAL_PER_EVENT = 3.0  # In nats. An event adds at most ln 9 = 2.2 to a score.
_REFERENCE_FRACTION = 0.05
_MIN_REFERENCE_SIZE = 2_000
_SPACING_NEIGHBOR_COUNT = 8
_TAIL_RANK_RATIO = 4


class Events(NamedTuple):
    """Sums over the events at each of some positions. A typical row has a weight of 1."""

    positions: FloatArray  # (positions, 3)
    weights: FloatArray  # (positions,)
    squared_weights: FloatArray  # (positions,)


def list_weightings(index: Index) -> list[Events]:
    """Return the events at the points of `index`: weighted and, unless all weigh 1, counted.

    Weighted events show a spot of heavier positions. Counted ones show a spot of more positions,
    where one large weight would make the weighted sum too uncertain.
    """
    weights = index.weights
    if (weights == 1).all():
        return [Events(index.points, weights, weights)]
    reference = _select_reference(index)
    surprisals = _compute_surprisals(weights, np.sort(weights[reference]))
    is_outlier = surprisals >= compute_min_score(index.size)
    is_outlier |= weights >= _OUTLIER_FRACTION * weights.sum()
    weighted = Events(index.points, weights, np.where(is_outlier, weights, weights**2))

    # An unusual weight is some evidence of further events. The dispersion that this adds among
    # ordinary positions is divided out.
    row_counts = np.maximum(weights, 1)
    counts = np.minimum(1 + surprisals / _SURPRISAL_PER_EVENT, row_counts)
    ordinary = np.sort(counts[reference])[: len(reference) - _get_tail_size(reference) + 1]
    counts = np.where(is_outlier, row_counts, counts / np.average(ordinary, weights=ordinary**2))
    return [weighted, Events(index.points, counts, counts)]


def _select_reference(index: Index) -> IntArray:
    """Return the most isolated points, whose weights show what is ordinary.

    Where points are dense, rounded coordinates also give independent rows one position.
    """
    if index.size <= _MIN_REFERENCE_SIZE:
        return np.arange(index.size)
    spacings = index.find_neighbors(_SPACING_NEIGHBOR_COUNT).distances[:, -1]
    fraction = max(_REFERENCE_FRACTION, _MIN_REFERENCE_SIZE / index.size)
    return np.flatnonzero(spacings >= np.quantile(spacings, 1 - fraction))


def _get_tail_size(reference: FloatArray | IntArray) -> int:
    """Return how many of the largest weights in `reference` may be those of hot spots."""
    return math.ceil(math.sqrt(len(reference)))


def _compute_surprisals(weights: FloatArray, reference: FloatArray) -> FloatArray:
    """Return -ln P(W ≥ weight), where the sorted `reference` is a sample of W.

    A Pareto tail through two order statistics replaces the sample's largest values.
    """
    rank = _get_tail_size(reference)
    high = _interpolate_order_statistic(reference, rank)
    low = _interpolate_order_statistic(reference, min(_TAIL_RANK_RATIO * rank, len(reference)))
    tail_index = max(math.log(high / low, _TAIL_RANK_RATIO), 1e-9)
    ranks = np.maximum(len(reference) - np.searchsorted(reference, weights), rank)
    return np.log(len(reference) / ranks) + np.log(np.maximum(weights / high, 1)) / tail_index


def _interpolate_order_statistic(values: FloatArray, rank: int) -> float:
    """Return the `rank`-th largest of sorted `values`. Ties are spread as if they were rounded."""
    value = values[-rank]
    tie_count = np.count_nonzero(values == value)
    offset = np.count_nonzero(values >= value) - rank - (tie_count - 1) / 2
    return value + min(value, 1) * offset / tie_count
