"""The encodings of single columns: unscaled numbers, robustly scaled numbers and categories.

Each has `read_values`, which parses an Arrow column, and `encode_values`, which maps the result
to a block of shape (n_rows, n_outputs). Missing numbers stay NaN, to be imputed afterwards.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from crestline.arrays import FloatArray, IntArray
from crestline.errors import DataError
from crestline.preprocessing.frames import is_vector_type, read_levels, read_numbers
from crestline.preprocessing.sampling import HashArray, draw_uniform
from crestline.preprocessing.scaling import Scaling

MIN_SKEWNESS = 1.0  # A column that is more skewed than this is compressed...
TARGET_SKEWNESS = 0.5  # ...until it is less skewed than this.
LINEAR_RANGE = 2.0  # In deviations. Values farther from the mean are compressed.
MAX_LEVELS = 30
MIN_LEVEL_FRACTION = 0.01


@dataclass(frozen=True)
class LinearEncoding:
    """Numbers or vectors, unchanged or standardised. The arrays have shape (width,)."""

    name: str
    mean: FloatArray
    deviation: FloatArray

    @property
    def is_identity(self) -> bool:
        return bool((self.mean == 0).all() and (self.deviation == 1).all())

    def get_output_names(self) -> list[str]:
        width = len(self.mean)
        return [self.name] if width == 1 else [f"{self.name}[{index}]" for index in range(width)]

    def read_values(self, column: pa.ChunkedArray) -> FloatArray:
        matrix = read_numbers(column, self.name)
        if matrix.shape[1] == len(self.mean):
            return matrix
        if np.isnan(matrix).all():
            return np.full((len(matrix), len(self.mean)), np.nan)
        raise DataError(
            f"Column {self.name!r} has {matrix.shape[1]} numbers in each row, "
            f"but had {len(self.mean)} when fitted."
        )

    def encode_values(
        self, values: FloatArray, hashes: HashArray | None, stream: int
    ) -> FloatArray:
        return values if self.is_identity else Scaling(self.mean, self.deviation).apply(values)


@dataclass(frozen=True)
class RobustEncoding:
    """Numbers that are dequantised, unskewed, standardised, bounded and weighted, in that order."""

    name: str
    step: float = 0.0  # The width of the rounding interval; 0 for no dequantisation.
    log_scale: float = 0.0  # The value above which compression is logarithmic; 0 for none.
    mean: float = 0.0
    deviation: float = 1.0
    weight: float = 1.0

    def get_output_names(self) -> list[str]:
        return [self.name]

    def read_values(self, column: pa.ChunkedArray) -> FloatArray:
        if is_vector_type(column.type):
            raise DataError(f"Column {self.name!r} holds lists, but held numbers when fitted.")
        return read_numbers(column, self.name).astype(np.float64, copy=False)

    def encode_values(
        self, values: FloatArray, hashes: HashArray | None, stream: int
    ) -> FloatArray:
        if self.step and hashes is not None:
            values = values + self.step * (draw_uniform(hashes, stream) - 0.5)
        if self.log_scale:
            values = np.arcsinh(values / self.log_scale)
        scores = (values - self.mean) / self.deviation
        bounded = np.clip(scores, -LINEAR_RANGE, LINEAR_RANGE)
        # Unlike clipping, this does not pile the tail up into a density peak.
        return self.weight * (bounded + np.arcsinh(2 * (scores - bounded)) / 2)


@dataclass(frozen=True)
class CategoryEncoding:
    """Indicators, scaled so that two different levels are `weight` apart.

    Rare and unseen levels have no indicator. A missing cell gets the levels' frequencies.
    """

    name: str
    levels: list[str]
    frequencies: FloatArray  # Shape (n_levels,), among the cells that are not missing.
    weight: float = 1.0
    noise: float = 0.0  # The deviation of the Gaussian noise on each output, relative to `weight`.

    @property
    def is_flag(self) -> bool:
        return len(self.levels) == 2 and bool(np.isclose(self.frequencies.sum(), 1))

    def get_output_names(self) -> list[str]:
        return [f"{self.name} = {level}" for level in self.levels[self.is_flag :]]

    def read_values(self, column: pa.ChunkedArray) -> FloatArray:
        """Return codes of shape (n_rows, 1): `len(levels)` for any other level, -1 if missing."""
        codes, levels = read_levels(column)
        known = {level: index for index, level in enumerate(self.levels)}
        return np.array([*(known.get(level, len(known)) for level in levels), -1.0])[codes, None]

    def encode_values(
        self, values: FloatArray, hashes: HashArray | None, stream: int
    ) -> FloatArray:
        if self.is_flag:
            outputs = np.array([[0.0], [1.0], self.frequencies[1:], self.frequencies[1:]])
        else:
            level_count = len(self.levels)
            outputs = np.vstack([np.eye(level_count + 1, level_count), self.frequencies]) / 2**0.5
        block = (self.weight * outputs)[values[:, 0].astype(int)]
        if self.noise and hashes is not None:
            block += self.weight * self.noise * ndtri(draw_uniform(hashes, stream, block.shape[1]))
        return block


type ColumnEncoding = LinearEncoding | RobustEncoding | CategoryEncoding


def _winsorize_values(values: FloatArray) -> FloatArray:
    """Clip the outer percentiles, and outliers that are more frequent than that."""
    lowest, low, high, highest = np.quantile(values, [0.01, 0.05, 0.95, 0.99], method="nearest")
    if low < high:
        return np.clip(values, max(lowest, 2 * low - high), min(highest, 2 * high - low))
    return np.clip(values, lowest, highest) if lowest < highest else values


def _compute_skewness(values: FloatArray) -> float:
    offsets = values - values.mean()
    offsets /= np.abs(offsets).max()
    return float(np.mean(offsets**3) / np.mean(offsets**2) ** 1.5)


def _choose_log_scale(values: FloatArray) -> float:
    """Return the scale of the mildest arcsinh compression that makes amounts symmetric, or 0."""
    is_amount = np.mean(values < 0) <= 0.25 and values.max() > 0
    if not is_amount or _compute_skewness(values) <= MIN_SKEWNESS:
        return 0.0
    # A scale below the small amounts would only open a gap between them and zero.
    smallest, median = np.quantile(values[values > 0], [0.1, 0.5])
    scale = 8 * float(median)
    while scale / 2 > smallest and _compute_skewness(np.arcsinh(values / scale)) > TARGET_SKEWNESS:
        scale /= 2
    return scale


def fit_robust_encoding(name: str, values: FloatArray) -> RobustEncoding:
    """Fit to `values`, of shape (n_rows,), which have no NaN and are not all equal."""
    gaps = np.diff(np.unique(values))
    encoding = RobustEncoding(name, step=float(np.quantile(gaps, 0.5, method="lower")))
    values = _winsorize_values(values)
    log_scale = _choose_log_scale(values)
    if log_scale:
        values = np.arcsinh(values / log_scale)
    magnitude = np.abs(values).max()  # Squares of 1e160 would overflow.
    deviation = float(np.std(values / magnitude) * magnitude)
    return replace(encoding, log_scale=log_scale, mean=float(values.mean()), deviation=deviation)


def fit_category_encoding(name: str, codes: IntArray, levels: list[str]) -> CategoryEncoding:
    """Fit to the result of `read_levels`, keeping the most frequent levels."""
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
    if len(levels) > 2:
        kept = kept[counts[kept] >= MIN_LEVEL_FRACTION * counts.sum()]
    return CategoryEncoding(name, [levels[index] for index in kept], counts[kept] / counts.sum())
