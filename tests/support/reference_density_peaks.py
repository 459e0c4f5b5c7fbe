"""A quadratic reference for density peaks, on the full distance matrix `D` of the rows."""

from types import SimpleNamespace

import numpy as np


def compute_tie_ranks(X):
    """Return each row's rank by coordinates, and then by row index."""
    return np.argsort(np.lexsort(np.asarray(X).T[::-1]))


def compute_cutoff(D, quantile=0.02):
    distances = np.sort(D[np.triu(D > 0)])
    return distances[min(round(quantile * len(distances)), len(distances) - 1)]


def is_within_cutoff(D, cutoff):
    return cutoff * (1 - 1e-9) > D


def compute_density(D, tie_ranks, kind, cutoff=None, k=None, weights=None):
    weights = np.ones(len(D)) if weights is None else weights
    if kind != "knn":
        kernel = is_within_cutoff(D, cutoff) if kind == "cutoff" else np.exp(-((D / cutoff) ** 2))
        return kernel @ weights - np.minimum(weights, 1)
    first_rows = np.unique((D == 0).argmax(axis=1))
    totals = (D == 0) @ weights
    nearest = [first_rows[np.lexsort((tie_ranks[first_rows], d[first_rows]))][: k + 1] for d in D]
    return np.array([totals[rows].sum() / D[i, rows[-1]] for i, rows in enumerate(nearest)])


def find_parents(D, order):
    """Return each row's nearest predecessor in `order`; of equally near ones, the earliest."""
    parents = np.full(len(D), -1)
    for rank, row in enumerate(order[1:], 1):
        parents[row] = order[D[row, order[:rank]].argmin()]
    return parents


def build_decision_graph(D, tie_ranks, rho):
    order = np.lexsort((tie_ranks, -rho))
    parent = find_parents(D, order)
    delta = np.where(parent < 0, D.max(axis=1), D[np.arange(len(D)), parent])
    by_gamma = order[np.argsort(-(rho * delta)[order], kind="stable")]
    by_gamma = by_gamma[np.argsort(delta[by_gamma] == 0, kind="stable")]  # Duplicates come last.
    return SimpleNamespace(
        rho=rho, order=order, parent=parent, delta=delta, gamma=rho * delta, by_gamma=by_gamma
    )


def assign_labels(D, tie_ranks, graph, centers, follow="density"):
    order = graph.order if follow == "density" else graph.by_gamma
    parents = find_parents(D, order)
    ranked_centers = [row for row in graph.order if row in centers]
    roots = np.full(len(D), -1)
    for row in order:
        if row in centers:
            roots[row] = row
        elif parents[row] < 0:
            roots[row] = ranked_centers[D[row, ranked_centers].argmin()]
        else:
            roots[row] = roots[parents[row]]
    by_size = sorted(centers, key=lambda c: (-(roots == c).sum(), tie_ranks[roots == c].min()))
    return np.array([by_size.index(center) for center in roots])


def find_halo(D, rho, labels, cutoff):
    is_border_pair = is_within_cutoff(D, cutoff) & (labels[:, None] != labels)
    means = np.where(is_border_pair, (rho[:, None] + rho) / 2, -np.inf).max(axis=1)
    return rho < np.array([means[labels == label].max() for label in labels])


def compute_containment(graph, cutoff):
    contained = np.ones(len(graph.rho))
    for row in graph.order[:0:-1]:
        if is_within_cutoff(graph.delta[row], cutoff):
            contained[graph.parent[row]] += contained[row]
    return np.cumsum(contained[graph.by_gamma]) / len(contained)


def count_centers_by_jump(graph):
    gamma = np.sort(graph.gamma)[::-1]
    window = min(max(int(0.02 * len(gamma)), 10), len(gamma) - 1)
    if window < 3:
        return 1
    bends = {i: abs(gamma[i - 1] - 2 * gamma[i] + gamma[i + 1]) for i in range(1, window)}
    sharpest = max(range(2, window), key=bends.get)
    return sharpest if bends[sharpest] > np.mean(list(bends.values())) else 2
