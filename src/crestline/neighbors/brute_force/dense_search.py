"""The k nearest points among dense rows: approximately from the nearest cells, or exactly.

The exact search starts from a narrow approximate one. Its distances are tight upper bounds, so the
pass over all pairs that follows can rule out nearly all of them from their 8-bit codes.
"""

import math

import numpy as np

from crestline.arrays import IntArray
from crestline.kernels.brute_force.heaps import Heaps, create_heaps
from crestline.kernels.parallel import parallel_for
from crestline.neighbors.brute_force.cells import (
    Cells,
    choose_cell_size,
    compute_center_distances,
    group_by_label,
    train_centers,
)
from crestline.neighbors.brute_force.quantized_search import (
    MAX_BLOCK_SIZE,
    CandidateSearch,
    NeighborSearch,
    compute_median_row,
    convert_heaps_to_neighbors,
    find_nearest_centers,
    run_tasks,
    split_blocks,
)
from crestline.neighbors.brute_force.scaled_space import ROUNDING_MARGIN, ScaledSpace
from crestline.neighbors.coordinates import Coordinates, split_range
from crestline.neighbors.index import Neighbors

_VALUES_PER_TASK = 1 << 23  # Queries times columns. A task is then short enough for Ctrl-C.
_TITLE = "Finding neighbours"


def _split_queries(queries: Coordinates, count: int) -> list[slice]:
    return split_range(count, _VALUES_PER_TASK // (queries.shape[1] + 64) + 1)


class InvertedFile:
    """Small k-means cells. A point is in the cell that it ranks first, and so finds itself."""

    def __init__(self, space: ScaledSpace, points: Coordinates, min_cell_size: int) -> None:
        self._space = space
        self._points = points
        cell_size = choose_cell_size(len(points), min_cell_size)
        self._centers = train_centers(space, points, np.arange(len(points)), cell_size)
        self._members: list[IntArray] = []  # The first search assigns the points.

    def _rank_cells(self, rows: Coordinates, count: int) -> IntArray:
        return find_nearest_centers(self._space, rows, np.arange(len(rows)), self._centers, count)

    def _group_queries(self, queries: Coordinates, compared_count: int) -> list[list[IntArray]]:
        """Return for each cell the queries that rank it first, and then its other visitors."""
        cell_count = len(self._centers)
        # A quarter more than the expected number of cells, in case a query's nearest are small.
        count = min(math.ceil(1.25 * compared_count * cell_count / len(self._points)), cell_count)
        probes = self._rank_cells(queries, count)
        if not self._members:
            ranked = probes if queries is self._points else self._rank_cells(self._points, 1)
            self._members = group_by_label(ranked[:, 0].copy(), cell_count)
        cell_sizes = np.array([*map(len, self._members), 0], np.int32)
        nearest = probes[:, 0].copy()

        def discard_excess(start: int, stop: int) -> None:
            sizes = cell_sizes[probes[start:stop]]
            is_excess = np.cumsum(sizes, axis=1, dtype=np.int32) - sizes >= compared_count
            is_excess[:, 0] = True
            probes[start:stop][is_excess] = cell_count

        parallel_for(discard_excess, len(probes))
        others = group_by_label(probes.ravel(), cell_count + 1)[:-1]
        return [group_by_label(nearest, cell_count), [positions // count for positions in others]]

    def find_nearest(self, queries: Coordinates, k: int, compared_count: int) -> Neighbors:
        """Compare each query with its nearest cells, until they hold `compared_count` points."""
        passes = self._group_queries(queries, compared_count)
        # Estimates misorder near ties, so a few spare candidates are kept.
        candidates = CandidateSearch(self._space, queries, self._points, k + k // 8 + 1)
        # The nearest cell goes first, so that the others displace few of its points.
        for groups in passes:
            tasks = [
                (center, block, group[chunk])
                for center, members, group in zip(self._centers, self._members, groups, strict=True)
                for chunk in _split_queries(queries, len(group))
                for block in split_blocks(members)
            ]
            run_tasks(candidates.offer_block, tasks, _TITLE)
        return candidates.select_nearest(k, np.concatenate(passes[0]))


def search_all_points(
    space: ScaledSpace, queries: Coordinates, points: Coordinates, k: int
) -> Neighbors:
    """Return the exact neighbours of a few queries, in one pass that needs no cells."""
    search = NeighborSearch(space, queries, points, create_heaps(len(queries), k))
    step = -(-len(points) // MAX_BLOCK_SIZE)
    # Points are sorted, so consecutive ones would approach a query and keep displacing each other.
    blocks = [np.arange(start, len(points), step) for start in range(step)]
    origin = compute_median_row(points[blocks[0]])
    run_tasks(search.offer_block, [(origin, block, np.arange(len(queries))) for block in blocks])
    return convert_heaps_to_neighbors(search.heaps)


def search_all_cells(
    space: ScaledSpace, queries: Coordinates, points: Coordinates, cells: Cells, heaps: Heaps
) -> Neighbors:
    """Make the seeded `heaps` exact. If `queries is points`, most pairs are screened only once."""
    search = NeighborSearch(space, queries, points, heaps)
    blocks = [
        (cell, block)
        for cell, members in enumerate(cells.members)
        for block in split_blocks(members)
    ]
    is_symmetric = queries is points
    if is_symmetric:  # Each block meets itself and the blocks before it.
        query_order = np.concatenate(cells.members)
        query_cells = cells.point_to_cell[query_order]
        query_counts = np.cumsum([len(block) for _, block in blocks])
    else:
        query_order = np.arange(len(queries))
        query_cells = find_nearest_centers(space, queries, query_order, cells.centers, 1)[:, 0]
        query_counts = np.full(len(blocks), len(queries))
    query_radii = compute_center_distances(space, queries, query_order, cells.centers, query_cells)
    centers = Coordinates(cells.centers)
    all_cells = np.arange(len(centers))
    center_distances = space.scale * centers.compute_distance_matrix(
        space.euclidean_norm, all_cells, centers, all_cells
    )
    farthest = search.heaps.distances[:, 0]

    def offer_if_in_range(cell: int, block: IntArray, chunk: slice) -> None:
        indices = query_order[chunk]
        reach = np.maximum(farthest[indices], farthest[block].max() if is_symmetric else 0)
        reach = np.sqrt(space.to_squared(reach)) + query_radii[chunk] + cells.radii[cell]
        in_range = center_distances[cell][query_cells[chunk]] <= reach * ROUNDING_MARGIN
        search.offer_block(cells.centers[cell], block, indices[in_range])

    tasks = [
        (cell, block, chunk)
        for (cell, block), count in zip(blocks, query_counts, strict=True)
        for chunk in _split_queries(queries, count)
    ]
    run_tasks(offer_if_in_range, tasks, _TITLE)
    return convert_heaps_to_neighbors(heaps)
