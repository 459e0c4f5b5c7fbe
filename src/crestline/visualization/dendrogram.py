"""The top of an `AutoPeaks` model's merge tree, laid out for drawing."""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.estimators.auto_peaks import AutoPeaks
from crestline.methods.labels import follow_pointers

_MIN_LEAF_COUNT = 24
_MAX_LEAF_COUNT = 200


class Dendrogram(NamedTuple):
    """With `m` leaves, merge `t` joins the nodes `children[t]` into node `m + t`.

    Undoing the last `c - 1` merges leaves `c` clusters. The other arrays have shape (2m - 1,).
    """

    children: IntArray
    x: FloatArray  # Leaves are at 0, 1, 2…
    depths: FloatArray  # A node whose split gives `c` clusters is at `c - 0.5`.
    row_counts: IntArray
    peak_rows: IntArray  # The densest row under each node.

    @property
    def leaf_count(self) -> int:
        return len(self.children) + 1


def count_cut_branches(model: AutoPeaks) -> int:
    """Return how many branches the fitted cut crosses, including those that are all noise."""
    return int((model.recut(noise=False) if model.noise else model).n_clusters_)


def choose_leaf_count(model: AutoPeaks, branch_count: int) -> int:
    """Return a number of leaves that shows the cut at `branch_count` and the candidate cuts."""
    candidate_counts = model.candidate_n_clusters_
    return min(max(_MIN_LEAF_COUNT, 2 * branch_count, *candidate_counts), _MAX_LEAF_COUNT)


def build_dendrogram(model: AutoPeaks, max_leaf_count: int) -> Dendrogram:
    """Return the tree down to `max_leaf_count` branches, or to its peaks if they are fewer."""
    peak_count = len(model.peak_indices_)
    leaf_count = min(max_leaf_count, peak_count)
    hidden_count = peak_count - leaf_count
    merges = model.linkage_[:, :2].astype(np.int32)
    parents = np.arange(peak_count + hidden_count, dtype=np.int32)
    parents[merges[:hidden_count]] = parents[peak_count:, None]
    leaf_nodes, peak_to_leaf = np.unique(follow_pointers(parents)[:peak_count], return_inverse=True)
    nodes = np.append(leaf_nodes, np.arange(peak_count + hidden_count, 2 * peak_count))
    children = np.searchsorted(nodes, merges[hidden_count:])

    density_order = np.argsort(-model.density_[model.peak_indices_], kind="stable")
    densest_peaks = density_order[np.unique(peak_to_leaf[density_order], return_index=True)[1]]
    peak_rows = model.peak_indices_[densest_peaks].tolist()
    row_counts = np.bincount(peak_to_leaf[model.leaves_], minlength=leaf_count).tolist()
    leaf_orders = [[leaf] for leaf in range(leaf_count)]
    for pair in children:
        larger, smaller = sorted(pair, key=lambda node: -row_counts[node])
        row_counts.append(row_counts[larger] + row_counts[smaller])
        peak_rows.append(max(peak_rows[larger], peak_rows[smaller], key=model.density_.item))
        leaf_orders.append(leaf_orders[larger] + leaf_orders[smaller])
    x = np.argsort(leaf_orders[-1]).tolist()
    for pair in children:
        # The weights keep a large branch straight where small ones leave it.
        x.append(np.average([x[n] for n in pair], weights=[row_counts[n] for n in pair]))
    depths = np.append(np.full(leaf_count, leaf_count), np.arange(leaf_count - 1, 0, -1)) + 0.5
    return Dendrogram(
        children, np.array(x, float), depths, np.array(row_counts), np.array(peak_rows)
    )
