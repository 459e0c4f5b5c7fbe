"""Minimum-cost graph coloring: classes for groups, some pairs of which must differ."""

import time

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from crestline.arrays import FloatArray, IntArray

_SOLVER_TIMEOUT = 20.0  # In seconds. The problem is NP-hard.
_MINIMIZATION_TIMEOUT = 3.0
_INFEASIBLE_STATUS = 2


class ColoringError(Exception):
    """No coloring satisfies the conflicts at `pair_indices`, or none was found in time."""

    def __init__(self, pair_indices: IntArray, is_proven: bool) -> None:
        super().__init__(pair_indices, is_proven)
        self.pair_indices = pair_indices
        self.is_proven = is_proven


def color_groups(costs: FloatArray, conflicts: IntArray) -> IntArray:
    """Choose a column of `costs` for each row, such that each pair of rows in `conflicts` differs.

    An infinite cost forbids a choice. The solver receives only the conflicts that an intermediate
    coloring has violated, which are usually few.
    """
    colors = costs.argmin(axis=1)
    is_active = np.zeros(len(conflicts), bool)
    while (is_violated := colors[conflicts[:, 0]] == colors[conflicts[:, 1]]).any():
        # Repairing a conflict is likely to violate those next to it.
        is_active |= np.isin(conflicts, conflicts[is_violated]).any(axis=1)
        active = np.flatnonzero(is_active)
        graph = csr_array((np.ones(len(active)), tuple(conflicts[active].T)), (len(costs),) * 2)
        components = connected_components(graph, directed=False)[1][conflicts[:, 0]]
        active = active[np.isin(components[active], components[is_violated])]
        groups, solution = _solve_coloring(costs, conflicts, active, _SOLVER_TIMEOUT)
        if solution is None:
            raise ColoringError(active, is_proven=True)
        colors[groups] = solution
    return colors


def minimize_contradiction(costs: FloatArray, conflicts: IntArray, indices: IntArray) -> IntArray:
    """Remove ever shorter runs from infeasible conflicts, as long as they stay infeasible."""
    costs = np.where(np.isfinite(costs), 0.0, np.inf)
    deadline = time.monotonic() + _MINIMIZATION_TIMEOUT
    run_length = len(indices)
    while run_length > 1:
        run_length = (run_length + 1) // 2
        start = 0
        while start < len(indices) and (timeout := deadline - time.monotonic()) > 0:
            remaining = np.delete(indices, slice(start, start + run_length))
            try:
                if (
                    len(remaining)
                    and _solve_coloring(costs, conflicts, remaining, timeout)[1] is None
                ):
                    indices = remaining
                else:
                    start += run_length
            except ColoringError:
                return indices
    return indices


def _solve_coloring(
    costs: FloatArray, conflicts: IntArray, indices: IntArray, timeout: float
) -> tuple[IntArray, IntArray | None]:
    """Return the groups of `conflicts[indices]` and their colors, or None if infeasible."""
    groups, endpoints = np.unique(conflicts[indices], return_inverse=True)
    endpoints = endpoints.reshape(-1, 2)
    costs = costs[groups]
    # A group of degree d always finds one of its d + 1 cheapest colors free.
    ranks = np.argsort(np.argsort(costs, axis=1, kind="stable"), axis=1)
    is_candidate = (ranks <= np.bincount(endpoints.ravel())[:, None]) & np.isfinite(costs)
    owners, colors = np.nonzero(is_candidate)
    variables = np.cumsum(is_candidate).reshape(is_candidate.shape) - 1
    count = len(owners)
    assignments = csr_array((np.ones(count), (owners, np.arange(count))))
    pairs, shared = np.nonzero(is_candidate[endpoints[:, 0]] & is_candidate[endpoints[:, 1]])
    exclusive = variables[endpoints[pairs], shared[:, None]].ravel()
    exclusions = csr_array(
        (np.ones(len(exclusive)), exclusive, 2 * np.arange(len(pairs) + 1)), (len(pairs), count)
    )
    result = milp(
        (costs - costs.min(axis=1, keepdims=True))[is_candidate],
        constraints=[LinearConstraint(assignments, 1, 1), LinearConstraint(exclusions, 0, 1)],
        integrality=np.ones(count),
        bounds=Bounds(0, 1),
        options={"time_limit": timeout, "mip_rel_gap": 0.1},
    )
    if result.x is None and result.status != _INFEASIBLE_STATUS:
        raise ColoringError(indices, is_proven=False)
    return groups, None if result.x is None else colors[result.x > 0.5]
