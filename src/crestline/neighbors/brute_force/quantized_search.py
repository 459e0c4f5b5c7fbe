"""Searches over dense rows that are fed one block of points at a time, from any thread."""

from collections.abc import Callable, Sequence

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.brute_force.estimate_scan import (
    create_candidate_lists,
    estimate_block,
    extract_candidates,
)
from crestline.kernels.brute_force.exact_scan import (
    ExactSearch,
    create_queue,
    rank_candidates,
    scan_block,
)
from crestline.kernels.brute_force.heaps import NO_POINT, Heaps, sort_heaps
from crestline.kernels.brute_force.quantize import (
    Panels,
    Quantizer,
    create_panels,
    create_quantizer,
)
from crestline.kernels.parallel import parallel_for
from crestline.kernels.selection import allocate_candidate_buffers
from crestline.neighbors.brute_force.scaled_space import ScaledSpace
from crestline.neighbors.coordinates import Coordinates, convert_to_indices
from crestline.neighbors.index import Neighbors

MAX_BLOCK_SIZE = 1536  # The codes of a block then stay in the processor's cache.
_QUERIES_PER_CENTER_TASK = 4096


def run_tasks[*Task](
    function: Callable[[*Task], object], tasks: Sequence[tuple[*Task]], title: str | None = None
) -> None:
    """Call `function(*task)` for each task, on several threads."""

    def run_range(start: int, stop: int) -> None:
        for task in tasks[start:stop]:
            function(*task)

    parallel_for(run_range, len(tasks), min_chunk=1, max_chunk=1, title=title)


def split_blocks(indices: IntArray) -> list[IntArray]:
    """Split point indices into nearly equal blocks of at most `MAX_BLOCK_SIZE`."""
    block_count = -(-len(indices) // MAX_BLOCK_SIZE)
    return np.array_split(convert_to_indices(indices), block_count) if block_count else []


def convert_heaps_to_neighbors(heaps: Heaps) -> Neighbors:
    """Sort the heaps in place. A list that is not full ends with infinity and `NO_POINT`."""
    parallel_for(lambda start, stop: sort_heaps(heaps, start, stop), len(heaps.indices))
    return Neighbors(heaps.distances, heaps.indices)


def convert_neighbors_to_heaps(neighbors: Neighbors) -> Heaps:
    """Reverse the lists, since a descending list is a max-heap."""
    distances = neighbors.distances[:, ::-1].copy()
    indices = neighbors.indices[:, ::-1].astype(np.int32, order="C")
    return Heaps(distances, indices, np.zeros(len(indices), np.uint8))


def compute_median_row(rows: FloatArray) -> FloatArray:
    """Return the lower median of each column, which neither overflows nor follows an outlier."""
    return np.quantile(rows[:: len(rows) // 64 + 1], 0.5, axis=0, method="lower")


def _create_quantizer(space: ScaledSpace, center: FloatArray) -> Quantizer:
    with np.errstate(over="ignore"):
        return create_quantizer(space.code_scale, center * space.code_scale)


def _quantize_block(
    space: ScaledSpace, points: Coordinates, center: FloatArray, block: IntArray
) -> tuple[Quantizer, Panels]:
    quantizer = _create_quantizer(space, center)
    return quantizer, create_panels(quantizer, points.rows, block)


class CandidateSearch:
    """Keeps each query's `count` nearest points by estimated distance."""

    def __init__(self, space: ScaledSpace, queries: Coordinates, points: Coordinates, count: int):
        self._space = space
        self._queries = queries
        self._points = points
        self._lists = create_candidate_lists(len(queries), count)

    def offer_block(self, center: FloatArray, block: IntArray, query_indices: IntArray) -> None:
        """Offer the points `block`, which lie around `center`, to the queries `query_indices`."""
        codes = _quantize_block(self._space, self._points, center, block)
        indices = convert_to_indices(query_indices)
        estimate_block(*codes, block, self._queries.rows, indices, self._lists, indices)

    def select_nearest(self, k: int, query_order: IntArray) -> Neighbors:
        """Return the `k` nearest candidates by exact distance, padded with `NO_POINT`.

        Queries that are adjacent in `query_order` should share many candidates.
        """
        shape = len(query_order), k
        out = np.empty(shape), np.empty(shape, np.int32)
        count = self._lists.length

        def rank_range(start: int, stop: int) -> None:
            indices = convert_to_indices(query_order[start:stop])
            rank_candidates(
                self._space.norm,
                self._queries.rows,
                indices,
                self._points.rows,
                extract_candidates(self._lists, indices),
                create_queue(self._points.shape[1], count),
                allocate_candidate_buffers(1, count),
                out,
            )

        parallel_for(rank_range, len(query_order), min_chunk=256)
        return Neighbors(*out)


class NeighborSearch:
    """Keeps each query's nearest points by exact distance, in `heaps`."""

    def __init__(self, space: ScaledSpace, queries: Coordinates, points: Coordinates, heaps: Heaps):
        self.heaps = heaps
        self._space = space
        self._points = points
        self._search = ExactSearch(
            space.norm, space.code_scale, queries.rows, points.rows, heaps, queries is points
        )

    def offer_block(self, center: FloatArray, block: IntArray, query_indices: IntArray) -> None:
        """As in `CandidateSearch`. Queries that are points are also offered to `block`."""
        if len(query_indices):
            codes = _quantize_block(self._space, self._points, center, block)
            queue = create_queue(len(center))
            scan_block(self._search, *codes, block, convert_to_indices(query_indices), queue)


def find_nearest_centers(
    space: ScaledSpace, rows: Coordinates, indices: IntArray, centers: FloatArray, count: int
) -> IntArray:
    """Return the nearest `count` centres to each of the rows `indices`, by estimated distance.

    The result, of shape (len(indices), count), depends on each row alone. Centres too far away
    for an estimate are reported as `len(centers)`, except that the first is always valid.
    """
    origin = compute_median_row(centers)
    center_rows = Coordinates(centers)
    blocks = [
        (_quantize_block(space, center_rows, origin, block)[1], block)
        for block in split_blocks(np.arange(len(centers)))
    ]
    nearest = np.empty((len(indices), count), np.int32)

    def search_range(start: int, stop: int) -> None:
        quantizer = _create_quantizer(space, origin)
        lists = create_candidate_lists(stop - start, count)
        queries = rows.rows, convert_to_indices(indices[start:stop])
        for panels, block in blocks:
            estimate_block(quantizer, panels, block, *queries, lists, np.arange(stop - start))
        nearest[start:stop] = extract_candidates(lists, slice(None))

    parallel_for(search_range, len(indices), max_chunk=_QUERIES_PER_CENTER_TASK)
    nearest[nearest[:, 0] == NO_POINT, 0] = 0
    return np.minimum(nearest, len(centers), out=nearest)
