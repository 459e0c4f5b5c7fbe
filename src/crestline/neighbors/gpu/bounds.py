"""Tiles of lower bounds on squared distances, from matrix products on a PyTorch device.

With `η` the relative error of the format, a tile is `(1 - η)(|x|² + |y|²) - 2x·y`, less an absolute
error. Four extra columns hold the squared norms, each as a rounded value and a remainder, so that
one product computes all of it. Rows are streamed in shards, so they need not fit on the device.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from crestline.arrays import IntArray
from crestline.kernels.parallel import parallel_for
from crestline.neighbors.brute_force.scaled_space import ScaledSpace
from crestline.neighbors.coordinates import Coordinates, split_range

GROUP_SIZE = 128  # The width of a tile is a multiple of this.
MAX_TILE_BYTES = 1 << 32
_HOST_MEMORY_BYTES = 1 << 30  # What PyTorch's CPU device may use.
_VALUES_PER_UPLOAD = 1 << 24
_TYPICAL_NORM = 16
_settings_lock = threading.Lock()  # PyTorch's precision settings are process-wide.


class Tile(NamedTuple):
    """Slices are positions in `query_indices` and `point_indices`."""

    queries: slice
    points: slice
    lower_bounds: torch.Tensor  # (queries, points and padding); the next tile overwrites it.
    query_squares: torch.Tensor  # (queries,), at most their squared norms


def get_available_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return _HOST_MEMORY_BYTES
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


@contextmanager
def _accumulate_in_float32() -> Iterator[None]:
    """The error bound requires cuBLAS to sum half-precision products in float32."""
    settings = torch.backends.cuda.matmul
    reduction = settings.allow_fp16_reduced_precision_reduction
    accumulation = settings.allow_fp16_accumulation
    settings.allow_fp16_reduced_precision_reduction = settings.allow_fp16_accumulation = False
    try:
        yield
    finally:
        settings.allow_fp16_reduced_precision_reduction = reduction
        settings.allow_fp16_accumulation = accumulation


class DeviceProducts:
    """Products with the dense rows `points[point_indices]`, in `dtype`: float16 or float64."""

    def __init__(
        self,
        space: ScaledSpace,
        points: Coordinates,
        point_indices: IntArray,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self.points = points
        self._point_indices = point_indices
        self.dtype = dtype
        self.device = device
        sample = points.copy_rows(np.arange(0, len(points), len(points) // 256 + 1), space.scale)
        origin = np.median(sample, axis=0)
        typical_norm = np.median(np.linalg.norm(sample - origin, axis=1)) / _TYPICAL_NORM
        max_exponent = min(1000 - math.frexp(space.scale)[1], 400)
        factor = math.ldexp(1.0, min(-math.frexp(typical_norm)[1], max_exponent))
        self.space = space._replace(scale=space.scale * factor)
        self._origin = origin * factor

        is_half = dtype == torch.float16
        self._staging_dtype = torch.float32 if is_half else torch.float64
        self._max_norm = 100.0 if is_half else 2.0**400  # Squared distances then cannot overflow.
        self._column_count = -(-(points.shape[1] + 4) // 8) * 8
        self.unit_roundoff = torch.finfo(dtype).eps / 2
        # Rounding both factors, and then summing, even if the hardware truncates the sums.
        summation_error = 4 * (self._column_count + 8) * torch.finfo(self._staging_dtype).eps
        self.relative_error = 2.5 * self.unit_roundoff + summation_error
        # Holds even if the hardware flushes subnormal values to zero.
        tiny = torch.finfo(dtype).tiny
        self.absolute_error = 4 * self._column_count * tiny * (tiny / self.unit_roundoff) + 4 * tiny

        # A quarter of the memory for each factor, a sixteenth for a tile, the rest for temporaries.
        available = get_available_bytes(device) // dtype.itemsize
        self._shard_size = max(available // (4 * self._column_count * GROUP_SIZE), 1) * GROUP_SIZE
        self._tile_size = min(available // 16, MAX_TILE_BYTES // dtype.itemsize)
        self.is_resident = len(point_indices) <= self._shard_size  # Points are uploaded only once.

    @cached_property
    def _resident_factor(self) -> torch.Tensor:
        return self._upload_rows(self.points, self._point_indices, is_query=False)

    def _upload_rows(self, rows: Coordinates, indices: IntArray, is_query: bool) -> torch.Tensor:
        """Return one factor of the product, with zero rows up to a multiple of `GROUP_SIZE`."""
        count = rows.shape[1]
        shape = -(-len(indices) // GROUP_SIZE) * GROUP_SIZE, self._column_count
        factor = torch.zeros(shape, dtype=self.dtype, device=self.device)
        norm_column, unit_column = (count, count + 2) if is_query else (count + 2, count)
        for chunk in split_range(len(indices), _VALUES_PER_UPLOAD // count + 1):
            staging = self._stage_rows(rows, indices[chunk])
            values = staging.to(self.device, non_blocking=True).double()
            # Projecting onto a box and a ball shortens distances, so bounds stay lower bounds.
            values = values.clamp(-self._max_norm, self._max_norm)
            values *= (self._max_norm / values.norm(dim=1, keepdim=True)).clamp(max=1)
            squares = values.square().sum(1) * (1 - self.relative_error) - self.absolute_error
            factor[chunk, :count] = values * -2 if is_query else values
            factor[chunk, norm_column] = squares
            factor[chunk, norm_column + 1] = squares - factor[chunk, norm_column]
            factor[chunk, unit_column : unit_column + 2] = 1
        return factor

    def _stage_rows(self, rows: Coordinates, indices: IntArray) -> torch.Tensor:
        """Return centred rows on the host. PyTorch reuses pinned memory only after its transfer."""
        shape = len(indices), rows.shape[1]
        is_cuda = self.device.type == "cuda"
        staging = torch.empty(shape, dtype=self._staging_dtype, pin_memory=is_cuda)
        buffer = staging.numpy()

        def copy_range(start: int, stop: int) -> None:
            rows.copy_rows(indices[start:stop], self.space.scale, self._origin, buffer[start:stop])

        parallel_for(copy_range, len(indices), min_chunk=2 * rows.rows_per_block)
        return staging

    def iterate_tiles(
        self, queries: Coordinates, query_indices: IntArray, limits: IntArray
    ) -> Iterator[Tile]:
        """Yield tiles that cover, for each query, the first `limits[query]` of the points.

        `limits` ascends. Entries at or beyond a query's limit are infinite.
        """
        for points in split_range(int(limits[-1]), self._shard_size):
            right = (
                self._resident_factor
                if self.is_resident
                else self._upload_rows(self.points, self._point_indices[points], is_query=False)
            )
            height = min(max(self._tile_size // len(right), 1), len(query_indices))
            height -= height % GROUP_SIZE if height > GROUP_SIZE else 0
            buffer = torch.empty(height * len(right), dtype=self.dtype, device=self.device)
            for shard in split_range(len(query_indices), self._shard_size):
                left = self._upload_rows(queries, query_indices[shard], is_query=True)
                shard_limits = np.minimum(limits[shard], points.stop) - points.start
                device_limits = torch.as_tensor(shard_limits, device=self.device)
                for rows in split_range(len(shard_limits), height):
                    if (width := int(shard_limits[rows.stop - 1])) <= 0:
                        continue
                    padded_width = -(-width // GROUP_SIZE) * GROUP_SIZE
                    bounds = buffer[: len(left[rows]) * padded_width].view(-1, padded_width)
                    with _settings_lock, _accumulate_in_float32():
                        torch.mm(left[rows], right[:padded_width].T, out=bounds)
                    start = max(int(shard_limits[rows.start]), 0)
                    columns = torch.arange(start, padded_width, device=self.device)
                    bounds[:, start:].masked_fill_(columns >= device_limits[rows, None], math.inf)
                    yield Tile(
                        slice(shard.start + rows.start, shard.start + rows.stop),
                        slice(points.start, points.start + width),
                        bounds,
                        left[rows, queries.shape[1]],
                    )
