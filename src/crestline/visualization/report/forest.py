"""The data with which web/forest-cutter.js cuts a `DensityPeaks` model at any centers."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crestline.arrays import IntArray
from crestline.estimators.density_peaks import DensityPeaks
from crestline.kernels.sorting import invert_permutation
from crestline.methods.density_peaks.cutoff import compute_search_radius
from crestline.methods.density_peaks.decision_graph import DecisionGraph, sort_by_gamma
from crestline.neighbors.index import Index
from crestline.visualization.report.encoding import (
    THRESHOLD_DIGITS,
    JsonObject,
    encode_array,
    quantize_for_thresholds,
)
from crestline.visualization.result import get_unique_points

MAX_RANKED_POINTS = 1000
# The halo of every cut costs several searches, so the limit depends on the model's `halo`.
MAX_POINTS_WITH_HALO = {False: 20_000, True: 200_000}


def encode_forest(model: DensityPeaks) -> JsonObject:
    """Encode the parent of each unique point, the decision graph and the fitted centers."""
    index, inverse_indices, first_rows = get_unique_points(model)
    graph = model._graph
    root = graph.forest.order[:1]
    fitted_centers = inverse_indices[model.center_indices_]
    points_by_gamma = sort_by_gamma(graph, min(MAX_RANKED_POINTS, index.size))
    # A root that is not a center joins the nearest center, which the page knows among these.
    candidates = np.union1d(points_by_gamma, fitted_centers)
    root_distances = index.compute_distance_matrix(root, candidates)[0]
    distance_order = np.lexsort((candidates, -graph.density[candidates], root_distances))
    data: JsonObject = {
        "groupCount": index.size,
        "parentOffsets": encode_array(model._get_forest().parent - np.arange(index.size)),
        "weights": None if (index.weights == 1).all() else encode_array(index.weights),
        "root": int(root[0]),
        "pointsByGamma": encode_array(points_by_gamma),
        "pointsByRootDistance": encode_array(candidates[distance_order]),
        "fittedCenters": encode_array(fitted_centers),
        "digits": THRESHOLD_DIGITS,
        "borders": None,
        "fittedHalo": None,
    }
    for name, values in (("density", graph.density), ("delta", graph.delta)):
        levels, codes = quantize_for_thresholds(values)
        data[name] = {"levels": encode_array(levels), "codes": encode_array(codes)}
    if index.size <= MAX_POINTS_WITH_HALO[bool(model.halo)]:
        sources, targets = find_border_pairs(index, graph, model.cutoff_)
        arrays = {"sources": sources, "targets": targets, "density": graph.density}
        data["borders"] = {name: encode_array(values) for name, values in arrays.items()}
    elif model.halo:
        data["fittedHalo"] = encode_array(model.halo_[first_rows])
    return data


def find_border_pairs(
    index: Index, graph: DecisionGraph, cutoff: float
) -> tuple[IntArray, IntArray]:
    """Return pairs of points that include the densest border of every possible cluster.

    Connect the points within `cutoff`, and weight each edge by the mean density of its ends. The
    heaviest edge out of any set of points is as heavy as one in the maximum spanning forest, which
    Borůvka's algorithm finds: in each round, every component adds its heaviest outgoing edge.
    """
    order = graph.forest.order
    negated_ranks = -invert_permutation(order).astype(float)  # Unlike a density, it is unique.
    radius = compute_search_radius(cutoff)
    sources = targets = np.empty(0, np.int32)
    component_count = index.size
    components = np.arange(index.size, dtype=np.int32)
    while component_count > 1:
        best_across = index.find_max_across_labels(components, negated_ranks, radius)
        points = np.flatnonzero(np.isfinite(best_across))
        if not len(points):
            break
        partners = order[(-best_across[points]).astype(int)]
        edge_order = np.argsort(-(graph.density[points] + graph.density[partners]))
        best_edges = edge_order[np.unique(components[points[edge_order]], return_index=True)[1]]
        sources = np.append(sources, points[best_edges])
        targets = np.append(targets, partners[best_edges])
        edges = coo_array((np.ones(len(sources)), (sources, targets)), (index.size, index.size))
        component_count, components = connected_components(edges, directed=False)
    return sources, targets
