"""The metric with its global scale, so that all partitions round distances as one index would."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray
from crestline.kernels.norms import Norm
from crestline.neighbors.deduplicate import UniquePoints
from crestline.neighbors.factory import build_index, build_unique_points
from crestline.neighbors.index import Index
from crestline.neighbors.metrics import Metric, get_geometry

# On a sphere or in a periodic box, rows that differ only by rounding are one point. To keep them
# in one cell they are quantized to this many steps, with a shift away from round numbers.
_QUANTIZATION_STEPS = 2.0**36
_QUANTIZATION_SHIFT = 0.318


@dataclass(frozen=True)
class GlobalMetric:
    """A metric, and the largest absolute coordinate of all partitions."""

    metric: Metric
    max_coordinate: float = 0.0

    def embed_rows(self, X: NDArray[Any]) -> NDArray[Any]:
        """Return the rows in the coordinates in which boxes bound the metric."""
        geometry = get_geometry(self.metric, X.shape[1])
        return X if geometry is None else geometry.embed(X)

    def create_norm(self, column_count: int) -> Norm | None:
        geometry = get_geometry(self.metric, column_count)
        return None if geometry is None else geometry.create_norm(self.max_coordinate)

    def compute_cell_keys(self, X: NDArray[Any]) -> NDArray[Any]:
        """Return the values that determine each row's cell. Rows of one point have equal keys."""
        norm = self.create_norm(X.shape[1])
        keys = self.embed_rows(X)
        if norm is not None and norm.spherical:
            return np.floor(keys * _QUANTIZATION_STEPS + _QUANTIZATION_SHIFT)
        if norm is not None and norm.periods is not None:
            for axis in np.flatnonzero(np.isfinite(norm.periods)):
                step = norm.periods[axis] / _QUANTIZATION_STEPS
                steps = np.floor(keys[:, axis] / step + _QUANTIZATION_SHIFT)
                keys[:, axis] = (steps + _QUANTIZATION_STEPS / 2) % _QUANTIZATION_STEPS * step
        return keys

    def build_unique_points(self, X: NDArray[Any], weights: FloatArray) -> UniquePoints:
        """Deduplicate and index rows of positive weight."""
        return build_unique_points(
            X, weights, self.metric.name, self.metric.params, largest=self.max_coordinate
        )

    def build_index(self, points: NDArray[Any], weights: FloatArray | None = None) -> Index:
        """Index `points` in the given order."""
        weights = np.ones(len(points)) if weights is None else weights
        return build_index(points, weights, self.metric, largest=self.max_coordinate)
