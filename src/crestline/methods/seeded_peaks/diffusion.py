"""Class probabilities from currents that flow from each class through the graph's edges.

Where the merge trees see no clear boundary, the currents put one at the saddle, or else half way
between the classes.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import cg, splu
from scipy.special import softmax

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.parallel import parallel_for
from crestline.methods.seeded_peaks.coarsening import Graph, compute_degrees
from crestline.methods.seeded_peaks.probabilities import Seeds, normalize_probabilities
from crestline.methods.seeded_peaks.tree_inference import TreePosterior

# At a leakage of 1, a current decays within the points that are nearest to its own seed.
_LEAKAGE = 0.01
_MAX_LEAKAGE = 3.0
_SEED_FRACTION = 0.3  # Of each current. The rest starts where the trees are confident.
_CONFIDENT_PROBABILITY = 0.6
_SHARPNESS = 8.0  # The log odds of the leading class at a typical node.
# A larger graph of high degree is far from planar, so its factors would be nearly dense.
_MAX_FACTORED_NODES = 3000
_MAX_FACTORED_DEGREE = 10
_MAX_ITERATIONS = 40


def diffuse_classes(
    graph: Graph, point_count: int, table: FloatArray, posterior: TreePosterior, sizes: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return probabilities, shaped as the seed `table`, and each node's proximity to the seeds.

    `sizes` is the number of classes that share each column. A proximity is about 1 where the
    seeds' currents mix freely, and decays to 0 with graph distance from every seed.
    """
    excess = np.maximum(posterior.probabilities - _CONFIDENT_PROBABILITY, 0)
    # Every class has the same current, however many seeds it has.
    from_seeds = _normalize_columns(table) * sizes
    from_trees = _normalize_columns(graph.masses[:, None] * excess + table) * sizes
    currents = _SEED_FRACTION * from_seeds + (1 - _SEED_FRACTION) * from_trees
    # If each class lies in many regions, only nearby seeds should count.
    leakage = min(_LEAKAGE * (posterior.region_count / sizes.sum()) ** 2, _MAX_LEAKAGE)
    leaks = _compute_leaks(graph, point_count, leakage * np.count_nonzero(table))
    sources = np.column_stack([currents, from_seeds.sum(axis=1)])
    potentials = np.maximum(_solve_potentials(graph.edges, leaks, sources), 1e-300)
    # Far from every seed the fractions tend to be equal, so only their excess is informative.
    excess = normalize_probabilities(potentials[:, :-1]) - 1 / table.shape[1]
    contrast = max(np.average(excess.max(axis=1), weights=graph.masses), 1e-12)
    proximities = potentials[:, -1] * leaks.sum() / sizes.sum()
    return softmax(_SHARPNESS * excess / contrast, axis=1), proximities


def classify_by_currents(graph: Graph, point_count: int, seed_sets: list[Seeds]) -> list[IntArray]:
    """Return each node's class of highest potential, for each of `seed_sets` on its own."""
    tables = [seeds.to_sparse(graph.size).toarray() for seeds in seed_sets]
    leaks = _compute_leaks(graph, point_count, _LEAKAGE * np.count_nonzero(tables[0]))
    potentials = _solve_potentials(graph.edges, leaks, _normalize_columns(np.hstack(tables)))
    return [part.argmax(axis=1) for part in np.hsplit(potentials, len(tables))]


def _compute_leaks(graph: Graph, point_count: int, total_leakage: float) -> FloatArray:
    # In full proportion to the degrees, dense clusters would absorb the currents of sparse ones.
    rate = total_leakage / point_count
    return rate * (graph.capacities.sum() / point_count) ** 2 * graph.capacities


def _normalize_columns(values: FloatArray) -> FloatArray:
    return values / np.maximum(values.sum(axis=0), 1e-300)


def _solve_potentials(edges: csr_array, leaks: FloatArray, currents: FloatArray) -> FloatArray:
    """Solve the resistor network in which each node is grounded by a conductance of `leaks`."""
    node_count = len(leaks)
    degrees = compute_degrees(edges)
    # A leak that is lost in the rounding of the diagonal would make the system singular.
    diagonal = degrees + np.maximum(leaks, 1e-11 * degrees) + (degrees == 0)
    system = diags_array(diagonal) - edges
    if node_count <= _MAX_FACTORED_NODES or edges.nnz <= _MAX_FACTORED_DEGREE * node_count:
        options = {"SymmetricMode": True}
        factors = splu(system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
        return factors.solve(currents)
    potentials = np.empty(currents.shape)
    preconditioner = diags_array(1 / diagonal)

    def solve_column(column: int, _: int) -> None:
        potentials[:, column] = cg(
            system, currents[:, column], rtol=1e-3, maxiter=_MAX_ITERATIONS, M=preconditioner
        )[0]

    parallel_for(solve_column, currents.shape[1], min_chunk=1, max_chunk=1)
    return potentials
