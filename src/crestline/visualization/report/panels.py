"""For each method, the panel on which the user selects another cut."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from crestline.estimators.auto_peaks import AutoPeaks
from crestline.estimators.base import Estimator
from crestline.estimators.density_peaks import DensityPeaks
from crestline.estimators.direction_centrality import DirectionCentrality
from crestline.estimators.seeded_peaks import SeededPeaks
from crestline.kernels.sorting import argsort_stable, invert_permutation
from crestline.visualization.dendrogram import (
    build_dendrogram,
    choose_leaf_count,
    count_cut_branches,
)
from crestline.visualization.report.encoding import JsonObject, encode_array
from crestline.visualization.report.forest import encode_forest
from crestline.visualization.report.precomputed_cuts import (
    MIN_CUT_COUNT,
    Cut,
    Cutter,
    encode_cuts,
    sort_rows_by_group,
)
from crestline.visualization.result import get_unique_points

# Each position of a slider costs a recut. These limits on rows × cuts keep that to seconds.
MAX_RATIO_RECUT_ROWS = 20_000_000
_MAX_COUNT_RECUT_ROWS = 50_000_000
_REVIEW_ROW_COUNT = 100


class Panel(NamedTuple):
    """A method's part of the page's data."""

    data: JsonObject
    cutter: Cutter
    flag: JsonObject  # What the flagged rows are, and the `recut` option that excludes them.
    inferred_parameters: (
        JsonObject  # What the fit inferred, and a fit with another cut must repeat.
    )


def build_panel(estimator: Estimator) -> Panel:
    with estimator._configure_threads():
        match estimator:
            case DensityPeaks():
                return _build_decision_panel(estimator)
            case AutoPeaks():
                return _build_tree_panel(estimator)
            case SeededPeaks():
                return _build_confidence_panel(estimator)
            case DirectionCentrality():
                return _build_ratio_panel(estimator)
    raise TypeError(f"model must be one of Crestline's estimators; got {type(estimator).__name__}.")


def _describe_flag(name: str, is_excluded: bool | None = None) -> JsonObject:
    """`is_excluded` is None if no option excludes the flagged rows."""
    option = None if is_excluded is None else name
    return {
        "name": name,
        "heading": name.title(),
        "option": option,
        "isExcluded": bool(is_excluded),
    }


def _build_decision_panel(model: DensityPeaks) -> Panel:
    _, inverse_indices, first_rows = get_unique_points(model)
    is_duplicate = np.ones(len(inverse_indices), bool)
    is_duplicate[first_rows] = False
    # The page takes the first dot of a point as the row that represents it.
    drawing_order = argsort_stable(2.0 * inverse_indices + is_duplicate)
    point_labels = model.labels_[None, first_rows]
    cutter = Cutter(encode_forest(model), inverse_indices, drawing_order, point_labels)
    thresholds = None
    if model.min_density is not None or model.min_delta is not None:
        thresholds = {
            name: float(getattr(model, name) or 0) for name in ("min_density", "min_delta")
        }
    data = {"kind": "decision", "thresholds": thresholds}
    return Panel(data, cutter, _describe_flag("halo", model.halo), {})


def _build_tree_panel(model: AutoPeaks) -> Panel:
    fitted_count = count_cut_branches(model)
    dendrogram = build_dendrogram(model, choose_leaf_count(model, fitted_count))
    candidate_counts = model.candidate_n_clusters_
    counts = sorted(
        {*range(1, dendrogram.leaf_count + 1), *candidate_counts} - {fitted_count},
        key=lambda count: (count not in candidate_counts, abs(count - fitted_count)),
    )
    cut_limit = max(_MAX_COUNT_RECUT_ROWS // len(model.labels_), MIN_CUT_COUNT)
    cuts = _iterate_tree_cuts(model, counts[:cut_limit])
    cutter = encode_cuts(cuts, get_unique_points(model).inverse_indices)
    stored_counts = {cut["variants"][0]["count"] for cut in cutter.data["cuts"]}
    data = {
        "kind": "tree",
        "fittedCount": fitted_count,
        "candidateCounts": [count for count in candidate_counts if count in stored_counts],
        "children": encode_array(dendrogram.children),
        "xs": encode_array(dendrogram.x),
        "depths": encode_array(dendrogram.depths),
        "rowCounts": encode_array(dendrogram.row_counts),
        "peakDots": encode_array(invert_permutation(cutter.drawing_order)[dendrogram.peak_rows]),
    }
    return Panel(data, cutter, _describe_flag("noise", model.noise), {})


def _iterate_tree_cuts(model: AutoPeaks, counts: list[int]) -> Iterator[Cut]:
    """Yield the fitted cut, and then each of `counts` that is a cut of the fitted tree."""
    min_count = 1
    for count in [None, *counts]:
        if count is not None and count < min_count:
            continue
        parameters = {} if count is None else {"n_clusters": count}
        try:
            recut = model if count is None else model.recut(**parameters)
        except ValueError:  # There are not `count` clusters of `min_cluster_size`.
            continue
        if count is not None and len(recut.peak_indices_) != len(model.peak_indices_):
            min_count = count + 1  # So few clusters come from another tree.
            continue
        variants = [recut if recut.noise == on else recut.recut(noise=on) for on in (False, True)]
        yield Cut(parameters, [*variants], variants[1].labels_ < 0)


def _build_ratio_panel(model: DirectionCentrality) -> Panel:
    fitted_ratio = float(model.ratio_)

    def get_priority(percent: int) -> tuple[int, ...]:
        """Order the ratios for large data: those beside the fitted one, then round ones."""
        is_adjacent = abs(percent - 100 * fitted_ratio) < 1.5
        return not is_adjacent, percent < 50, percent % 10 > 0, percent % 5 > 0, -percent

    def compute_cut(ratio: float) -> Cut:
        recut = model.recut(ratio=ratio)
        return Cut({"ratio": ratio}, [recut], ~recut.interior_)

    ratios = [p / 100 for p in sorted(range(1, 101), key=get_priority) if p / 100 != fitted_ratio]
    cut_limit = max(MAX_RATIO_RECUT_ROWS // len(model.labels_), MIN_CUT_COUNT)
    cuts = chain([Cut({}, [model], ~model.interior_)], map(compute_cut, ratios[:cut_limit]))
    return Panel(
        {"kind": "ratio", "fittedRatio": fitted_ratio},
        encode_cuts(cuts, get_unique_points(model).inverse_indices),
        _describe_flag("boundary"),
        {"n_neighbors": int(model.n_neighbors_)},
    )


def _build_confidence_panel(model: SeededPeaks) -> Panel:
    row_keys = model.labels_ * 101 + (100 * model.confidence_).astype(int)
    group_keys, row_groups = np.unique(row_keys, return_inverse=True)
    labels, percents = np.divmod(group_keys, 101)
    cutter_data = {
        "groupCount": len(group_keys),
        "count": int(model.n_clusters_),
        "labels": encode_array(labels),
        "percents": encode_array(percents),
    }
    drawing_order = sort_rows_by_group(row_groups, get_unique_points(model).inverse_indices)
    review_rows = np.argsort(model.confidence_, kind="stable")[:_REVIEW_ROW_COUNT]
    review_dots = encode_array(invert_permutation(drawing_order)[review_rows])
    return Panel(
        {"kind": "confidence", "reviewDots": review_dots},
        Cutter(cutter_data, row_groups, drawing_order, labels[None]),
        _describe_flag("unsure"),
        {},
    )
