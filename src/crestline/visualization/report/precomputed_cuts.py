"""Cuts that are computed in advance, so that the page needs none of a method's rules.

Rows that every cut labels alike form one group, and only groups are stored. See
web/precomputed-cutter.js.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from crestline.arrays import BoolArray, IntArray
from crestline.estimators.base import Clusterer
from crestline.kernels.sorting import argsort_stable, invert_permutation
from crestline.visualization.report.encoding import JsonObject, encode_array

MIN_CUT_COUNT = 6
_MAX_CODE_COUNT = 6_000_000  # In the worst case, a cut stores a code for every row.


class Cut(NamedTuple):
    """The result of one `recut`."""

    parameters: JsonObject  # Empty for the fitted cut.
    variants: list[Clusterer]  # One model, or one with the flagged rows and one without.
    is_flagged: BoolArray  # Shape (n_rows,): noise or boundary rows.


class Cutter(NamedTuple):
    """The data with which the page converts `recut` parameters to labels."""

    data: JsonObject
    row_groups: IntArray  # Shape (n_rows,).
    drawing_order: IntArray  # The rows, sorted by group.
    group_labels: IntArray  # Shape (n_cuts, n_groups): the labels known in advance, fitted first.


def sort_rows_by_group(row_groups: IntArray, inverse_indices: IntArray) -> IntArray:
    """Return the drawing order. Within a group, the order of the points compresses best."""
    return argsort_stable(row_groups * float(len(row_groups)) + inverse_indices)


def encode_cuts(cuts: Iterable[Cut], inverse_indices: IntArray) -> Cutter:
    """Encode as many of `cuts` as the size limit allows, starting with the fitted one."""
    row_groups = np.zeros(len(inverse_indices), np.int32)
    group_rows = np.zeros(1, np.intp)  # One row of each group.
    entries: list[JsonObject] = []
    row_codes: list[IntArray] = []
    for parameters, variants, is_flagged in cuts:
        entries.append({"parameters": parameters, "variants": []})
        for model in variants:
            count = int(model.n_clusters_)
            centers = getattr(model, "center_indices_", None)
            variant = {"index": len(row_codes), "count": count, "centerDots": centers}
            entries[-1]["variants"].append(variant)
            shifted_labels = (model.labels_ + 1).astype(np.min_scalar_type(2 * count + 1))
            row_codes.append(2 * shifted_labels + is_flagged)
            group_rows = _split_groups(row_groups, group_rows, row_codes[-1])
        if len(entries) >= MIN_CUT_COUNT and len(row_codes) * len(group_rows) >= _MAX_CODE_COUNT:
            break

    # With the groups sorted by the coarsest cut first, the codes form long runs.
    codes = np.array([values[group_rows] for values in row_codes])
    group_order = np.lexsort(codes[np.argsort(codes.max(axis=1))[::-1]])
    codes = codes[:, group_order]
    row_groups = invert_permutation(group_order)[row_groups]
    drawing_order = sort_rows_by_group(row_groups, inverse_indices)
    row_dots = invert_permutation(drawing_order)
    for variant in (variant for entry in entries for variant in entry["variants"]):
        if variant["centerDots"] is not None:
            variant["centerDots"] = encode_array(row_dots[variant["centerDots"]])
    data = {"groupCount": len(group_rows), "cuts": entries, "codes": encode_array(codes)}
    return Cutter(data, row_groups, drawing_order, (codes >> 1).astype(np.int32) - 1)


def _split_groups(row_groups: IntArray, group_rows: IntArray, codes: IntArray) -> IntArray:
    """Move rows whose code differs from their group's to new groups; return a row of each group."""
    moved_rows = np.flatnonzero(codes != codes[group_rows][row_groups])
    keys = row_groups[moved_rows].astype(np.int64) << 32 | codes[moved_rows]
    _, first_indices, new_groups = np.unique(keys, return_index=True, return_inverse=True)
    row_groups[moved_rows] = len(group_rows) + new_groups
    return np.append(group_rows, moved_rows[first_indices])
