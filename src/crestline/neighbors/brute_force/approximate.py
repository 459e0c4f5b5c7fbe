"""The index that looks for a query's neighbours only in its nearest k-means cells.

Distances are exact, but a neighbour in another cell is missed. Sums within a radius stay exact.
"""

from typing import Literal

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.brute_force.heaps import NO_POINT
from crestline.neighbors.brute_force.norm_index import NormIndex
from crestline.neighbors.coordinates import Matrix
from crestline.neighbors.index import Index, Neighbors

type ApproximateOption = bool | Literal["auto"]

MIN_POINT_COUNT = 20_000  # With fewer, the exact search is as fast.
COMPARED_COUNT = 4_000  # The points that each query is compared with.
MIN_COMPARED_PER_NEIGHBOR = 32
# In units of points² × (columns + 64): a few seconds of exact search on two cores.
_MAX_EXACT_COST = 2e12


def should_approximate(option: ApproximateOption, point_count: int, column_count: int) -> bool:
    is_slow = point_count**2 * (column_count + 64) > _MAX_EXACT_COST
    return point_count >= MIN_POINT_COUNT and (is_slow if option == "auto" else bool(option))


class ApproximateIndex(NormIndex):
    """For dense rows under a norm that sums squared gaps."""

    approximate = True

    def select_points(self, indices: IntArray) -> Index:
        index_type = ApproximateIndex if len(indices) >= MIN_POINT_COUNT else NormIndex
        return index_type(self.points[indices], self.weights[indices], self.metric, self.geometry)

    def estimate_screened_count(self, sample: IntArray, reach: FloatArray) -> float:
        # Gathering the queries of small cells costs several times as much as screening the pairs.
        return 6 * COMPARED_COUNT

    def _find_k_nearest(self, X: Matrix | None, k: int) -> Neighbors:
        compared_count = max(COMPARED_COUNT, MIN_COMPARED_PER_NEIGHBOR * k)
        if 2 * compared_count > self.size:
            return super()._find_k_nearest(X, k)
        distances, indices = self._inverted_file.find_nearest(
            self._prepare_queries(X), k, compared_count
        )
        if len(incomplete := np.flatnonzero(indices[:, -1] == NO_POINT)):
            rows = (self.points if X is None else X)[incomplete]
            distances[incomplete], indices[incomplete] = super()._find_k_nearest(rows, k)
        return Neighbors(distances, indices)
