"""Operations on arrays of cluster labels and of parent pointers."""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.sorting import argsort_stable, gather_rows, invert_permutation
from crestline.methods.backend import Backend, PointArray


def renumber_by_weight(
    labels: IntArray, weights: FloatArray, cluster_count: int
) -> tuple[IntArray, IntArray]:
    """Renumber clusters by descending weight, and then by their first entry. A label of -1 stays.

    Returns the new labels, and the previous label of each new cluster.
    """
    totals = np.bincount(labels + 1, weights, cluster_count + 1)[1:]
    order = np.lexsort((_find_first_offsets(labels, cluster_count), -totals))
    return _relabel_clusters(labels, order).astype(np.int64), order


def renumber_clusters(
    backend: Backend, labels: PointArray, cluster_count: int
) -> tuple[PointArray, IntArray]:
    """Apply `renumber_by_weight` to the labels of a backend's points. The new labels are int32."""
    totals = backend.sum_groups(labels, cluster_count, backend.weights)
    first_indices = np.full(cluster_count, backend.point_count)
    if len(np.unique(totals)) < cluster_count:

        def select_first(labels: IntArray) -> IntArray:
            offsets = _find_first_offsets(labels, cluster_count)
            return offsets[offsets < len(labels)]

        indices, clusters = backend.select_points(select_first, labels)
        np.minimum.at(first_indices, clusters, indices)
    order = np.lexsort((first_indices, -totals))
    return backend.map_points(_relabel_clusters, labels, order=order), order


def _find_first_offsets(labels: IntArray, cluster_count: int) -> IntArray:
    """Return the first position of each label, or `len(labels)` for one that does not occur."""
    offsets = np.full(cluster_count + 1, len(labels))
    np.minimum.at(offsets, labels, np.arange(len(labels)))
    return offsets[:-1]


def _relabel_clusters(labels: IntArray, order: IntArray) -> IntArray:
    return gather_rows(np.append(invert_permutation(order), -1).astype(np.int32), labels)


def find_argmax_by_label(labels: IntArray, values: FloatArray, label_count: int) -> IntArray:
    """Return the first position of each label's maximum, or `len(labels)` for an absent label."""
    maxima = np.full(label_count, -np.inf)
    np.maximum.at(maxima, labels, values)
    candidates = np.flatnonzero(values == maxima[labels])
    positions = np.full(label_count, len(labels))
    np.minimum.at(positions, labels[candidates], candidates)
    return positions


def follow_pointers(parents: IntArray) -> IntArray:
    """Return the root of each node, by pointer jumping. A root is its own parent."""
    while not np.array_equal(grandparents := gather_rows(parents, parents), parents):
        parents = grandparents
    return parents


def argsort_descending(*keys: FloatArray) -> IntArray:
    """Return the stable order by descending keys, of which the first is the most significant."""
    order = argsort_stable(-keys[-1])
    for key in keys[-2::-1]:
        order = gather_rows(order, argsort_stable(-gather_rows(key, order)))
    return order


def compute_row_priorities(weights: FloatArray, prefer_light_rows: bool) -> FloatArray:
    """Return each row's key for `select_representatives`. A row of weight 0 comes last."""
    return np.where(weights > 0, np.minimum(weights, 1) if prefer_light_rows else 1, np.inf)


def select_representatives(
    groups: IntArray,
    first_members: IntArray,
    priorities: FloatArray | None,
    rows: IntArray | None = None,
) -> IntArray:
    """Return each group's member of lowest priority value: its first, or else its lowest row."""
    if priorities is None:
        return first_members
    members = np.flatnonzero(priorities < priorities[first_members][groups])
    members = members[np.lexsort((members if rows is None else rows[members], priorities[members]))]
    changed_groups, positions = np.unique(groups[members], return_index=True)
    representatives = first_members.copy()
    representatives[changed_groups] = members[positions]
    return representatives
