"""Classes that no label names: clear clusters, split and merged as the pairs of rows require."""

from collections.abc import Callable

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.methods.backend import Backend, PointArray
from crestline.methods.seeded_peaks.constraints import Constraints
from crestline.methods.seeded_peaks.multilevel import MultilevelGraph
from crestline.methods.seeded_peaks.probabilities import Seeds
from crestline.methods.seeded_peaks.propagation import solve_supernodes

_ANCHOR_COUNT = 5  # Seeds for each cluster, so that they reach along a thin one.
_MAX_ANCHOR_CANDIDATES = 200_000
_MIN_CONFIDENCE = 0.8  # A pair changes whole classes only if both its rows have this confidence.
_MAX_FAILED_SPLITS = 8
_MAX_SPLITS = 200


def find_unlabeled_clusters(
    backend: Backend, clusters: PointArray, cluster_count: int, seeds: Seeds
) -> IntArray:
    return np.setdiff1d(np.arange(cluster_count), backend.gather_points(seeds.nodes, clusters)[0])


def add_cluster_seeds(
    backend: Backend, clusters: PointArray, cluster_count: int, spacings: PointArray, seeds: Seeds
) -> Seeds:
    """Add a class for each cluster without a seed, with seeds spread over its denser half."""
    unlabeled = find_unlabeled_clusters(backend, clusters, cluster_count, seeds)
    sizes = backend.sum_points(np.bincount, clusters, minlength=cluster_count)
    # Large clusters are represented by the points whose index is a multiple of a stride.
    strides = np.where(sizes * len(unlabeled) > _MAX_ANCHOR_CANDIDATES, sizes // 1000 + 1, 1)

    def select_candidates(labels: IntArray, _: FloatArray, indices: IntArray) -> IntArray:
        return np.flatnonzero(np.isin(labels, unlabeled) & (indices % strides[labels] == 0))

    indices, labels, candidate_spacings, _ = backend.select_points(
        select_candidates, clusters, spacings, backend.point_indices
    )
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    ranks = counts[:, None] * np.arange(_ANCHOR_COUNT) // (2 * _ANCHOR_COUNT)
    anchors = np.lexsort((candidate_spacings, labels))[
        np.unique((np.cumsum(counts) - counts)[:, None] + ranks)
    ]
    return seeds.add_nodes(
        indices[anchors], seeds.class_count + labels[anchors], seeds.class_count + len(counts)
    )


def reconcile_classes(
    graph: MultilevelGraph,
    supernodes: IntArray,
    seeds: Seeds,
    constraints: Constraints,
    known_count: int,
) -> Seeds:
    """Split and merge classes to satisfy more pairs. The first `known_count` are the user's.

    `supernodes` maps the nodes of `seeds` and of `constraints` to the supernodes of `graph`.
    """
    endpoints = supernodes[constraints.nodes]

    def predict_endpoints(seeds: Seeds) -> tuple[IntArray, FloatArray]:
        top = solve_supernodes(graph, seeds.map_nodes(supernodes), core_only=True).top.select(
            endpoints
        )
        return top.labels[:, 0], top.compute_confidence(seeds.class_count)

    core_nodes = graph.views[0].core_nodes[endpoints]
    seeds = _split_classes(predict_endpoints, core_nodes, seeds, constraints, known_count)
    return _merge_classes(*predict_endpoints(seeds), seeds, constraints, known_count)


def _split_classes(
    predict_endpoints: Callable[[Seeds], tuple[IntArray, FloatArray]],
    core_nodes: IntArray,
    seeds: Seeds,
    constraints: Constraints,
    known_count: int,
) -> Seeds:
    """Split classes that hold both rows of a cannot-link, where fewer pairs then fail."""
    is_free = constraints.get_group_labels()[constraints.groups] < 0
    pairs = np.unique(np.sort(constraints.cannot_links, axis=1), axis=0)  # Whatever the row order.
    is_untried = np.not_equal(*core_nodes[pairs].T)
    failure_count = 0
    labels, confidences = predict_endpoints(seeds)
    for _ in range(_MAX_SPLITS):
        priorities = confidences[pairs].min(axis=1) * (is_untried & np.equal(*labels[pairs].T))
        if priorities.max(initial=0) < _MIN_CONFIDENCE or failure_count == _MAX_FAILED_SPLITS:
            break
        is_untried[priorities.argmax()] = False
        pair = pairs[priorities.argmax()]
        kept, moved = pair[np.lexsort((-confidences[pair], is_free[pair]))]
        label = labels[kept]
        trial = seeds.select((seeds.labels != label) | (label < known_count)).add_nodes(
            constraints.nodes[[kept, moved]],
            np.array([label, seeds.class_count]),
            seeds.class_count + 1,
        )
        predictions = predict_endpoints(trial)
        if is_free[moved] and constraints.count_violations(
            predictions[0]
        ) < constraints.count_violations(labels):
            seeds = trial
            labels, confidences = predictions
        else:
            failure_count += 1
    return seeds


def _merge_classes(
    labels: IntArray,
    confidences: FloatArray,
    seeds: Seeds,
    constraints: Constraints,
    known_count: int,
) -> Seeds:
    """Merge classes that the pairs join more than they separate, unless both are the user's."""
    involved, labels = np.unique(labels, return_inverse=True)
    first_new = np.searchsorted(involved, known_count)
    joins, separations = np.zeros((2, len(involved), len(involved)))
    is_confident = confidences[constraints.must_links].min(axis=1) >= _MIN_CONFIDENCE
    np.add.at(joins, tuple(labels[constraints.must_links].T), is_confident)
    np.add.at(separations, tuple(labels[constraints.cannot_links].T), 1)
    joins = joins + joins.T
    separations = separations + separations.T
    targets = np.arange(seeds.class_count)
    while True:
        # Within one class, about as many pairs would cross between two parts as lie in each.
        internal = np.sqrt(joins.diagonal())
        support = np.triu(joins - separations - np.outer(internal, internal) / 4, 1)
        support[:first_new, :first_new] = 0
        kept, removed = divmod(int(support.argmax()), len(involved))
        if support[kept, removed] <= 0:
            break
        for table in joins, joins.T, separations, separations.T:
            table[kept] += table[removed]
            table[removed] = 0
        targets[targets == involved[removed]] = involved[kept]
    remaining, targets = np.unique(targets, return_inverse=True)
    return seeds._replace(labels=targets[seeds.labels], class_count=len(remaining))
