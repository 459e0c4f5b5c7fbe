"""Wide Gaussian sums on a sphere or in a periodic box, reduced to Euclidean ones.

Only Euclidean sums have a grid that makes them linear in the rows. Pair by pair, the default
cutoff on a million map points would take minutes.
"""

import math
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray
from crestline.kernels.norms import Euclidean
from crestline.neighbors.coordinates import Matrix
from crestline.neighbors.kd_tree.index import Geometry, KDTreeIndex

PAIRS_PER_GRID_SUM = 4_000  # For each point, one gridded sum costs as much as this many pairs.
_PROBE_COUNT = 256
_MIN_GRID_TOLERANCE = 1e-12


class ChordMixture(NamedTuple):
    """`Σ coefficient·exp(-rate·(chord/width)²)`, with the tolerance that each term needs."""

    rates: FloatArray
    coefficients: FloatArray
    tolerance: float


class CurvedIndex(KDTreeIndex):
    """The kd-tree for the norms `GreatCircle` and `Periodic`."""

    def __reduce__(self) -> tuple[object, ...]:
        return CurvedIndex, (self.points, self.weights, self.geometry)

    def sum_gaussian_weights(
        self, width: float, tolerance: float, X: Matrix | None = None
    ) -> FloatArray:
        sums = None
        if self.size > PAIRS_PER_GRID_SUM and self.coordinates.shape[1] <= 3:
            # Beyond this many widths, all the weight adds a hundredth of the tolerance.
            reach = math.sqrt(math.log(100 * max(self.weights.sum(), 1) / tolerance))
            probes = self.points[:: self.size // _PROBE_COUNT + 1]
            fraction = self.sum_weights_within(reach * width, probes).mean() / self.weights.sum()
            if max_sum_count := int(fraction * self.size / PAIRS_PER_GRID_SUM):
                queries = self.coordinates if X is None else self.geometry.embed(X)
                if self.norm.spherical:
                    sums = self._sum_over_chords(width, reach, tolerance, queries, max_sum_count)
                else:
                    sums = self._sum_over_images(width, reach, tolerance, queries)
        return super().sum_gaussian_weights(width, tolerance, X) if sums is None else sums

    def _sum_over_chords(
        self, width: float, reach: float, tolerance: float, queries: FloatArray, max_sum_count: int
    ) -> FloatArray | None:
        angle = 2 * width / self.norm.constants[0]
        if (mixture := fit_chord_mixture(angle, reach, tolerance, max_sum_count)) is None:
            return None
        index = KDTreeIndex(self.coordinates, self.weights, Geometry(Euclidean))
        X = None if queries is self.coordinates else queries
        sums = np.zeros(len(queries))
        for rate, coefficient in zip(mixture.rates, mixture.coefficients, strict=True):
            term_width = angle / math.sqrt(rate)
            sums += coefficient * index.sum_gaussian_weights(term_width, mixture.tolerance, X)
        return sums

    def _sum_over_images(
        self, width: float, reach: float, tolerance: float, queries: FloatArray
    ) -> FloatArray | None:
        """Copy the points near each face of the box to beyond the opposite one."""
        margin = reach * width
        periods = self.norm.constants
        if margin > periods.min() / 2:  # A point would be in range in both directions.
            return None
        points = self.coordinates
        weights = self.weights
        for column in np.flatnonzero(np.isfinite(periods)):
            is_near_face = np.abs(points[:, column]) > periods[column] / 2 - margin
            images = points[is_near_face]
            images[:, column] -= np.copysign(periods[column], images[:, column])
            points = np.vstack([points, images])
            weights = np.append(weights, weights[is_near_face])
        index = KDTreeIndex(points, weights, Geometry(Euclidean))
        return index.sum_gaussian_weights(width, tolerance / 2, queries)


def fit_chord_mixture(
    width: float, reach: float, tolerance: float, max_term_count: int
) -> ChordMixture | None:
    """Approximate a Gaussian of the arc on the unit sphere by Gaussians of the chord.

    Return None if the Gaussian, which matters up to `reach` widths, extends too far for that.
    """
    if reach * width >= 2:
        return None
    squared_chords = np.linspace(0, min(2 * reach**2, 4 / width**2), 1000)  # In squared widths.
    arcs = 2 * np.arcsin(np.minimum(np.sqrt(squared_chords) * width / 2, 1))
    target = np.exp(-((arcs / width) ** 2))
    # An error may be relative to the term, or so small that all the weight cannot reveal it.
    error_scale = target + 50 * math.exp(-(reach**2)) / tolerance
    for term_count in range(1, min(max_term_count, 16) + 1):
        for step in 0.003, 0.01, 0.03, 0.05:
            rates = 1 + step * (np.arange(term_count) - (term_count - 1) // 2)
            terms = np.exp(-np.outer(squared_chords, rates)) / error_scale[:, None]
            coefficients = np.linalg.lstsq(terms, target / error_scale)[0]
            # Coefficients of both signs magnify each term's own error.
            term_tolerance = tolerance / (4 * (terms @ np.abs(coefficients)).max())
            residual = np.abs(terms @ coefficients - target / error_scale).max()
            if residual < tolerance / 4 and term_tolerance > _MIN_GRID_TOLERANCE:
                return ChordMixture(rates, coefficients, term_tolerance)
    return None
