"""The stored form of `AutoPeaks`."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from crestline.arrays import IntArray
from crestline.estimators.auto_peaks import AutoPeaks
from crestline.methods.auto_peaks.driver import Basins
from crestline.methods.auto_peaks.graph import estimate_dimension
from crestline.methods.auto_peaks.hierarchy import Hierarchy, compute_border_densities
from crestline.methods.auto_peaks.trees import TreeLayout
from crestline.persistence.fields import EstimatorSchema, Field, RecordSchema
from crestline.persistence.schema.shared import CENTER_FIELDS, FLOATS_BY_ROW
from crestline.persistence.validators import (
    MIN_POSITIVE,
    Dimensions,
    check_condition,
    expect_array,
    expect_finite,
    expect_indices,
    expect_type,
)


def _is_tree(children: IntArray) -> bool:
    """Return whether each merge joins two earlier nodes that no other merge has as children."""
    is_earlier = children < len(children) + 1 + np.arange(len(children))[:, None]
    return bool(is_earlier.all() and len(np.unique(children)) == children.size)


def _is_valid_hierarchy(hierarchy: Hierarchy) -> bool:
    counts = np.append(hierarchy.candidate_counts, hierarchy.cluster_count)
    in_range = 1 <= counts.min() <= counts.max() <= len(hierarchy.children) + 1
    return bool(in_range) and _is_tree(hierarchy.children)


def _contains_own_peaks(labels: IntArray, peaks: IntArray) -> bool:
    return np.array_equal(labels[peaks], np.arange(len(peaks)))


def _check_tree_size(dimensions: Dimensions) -> None:
    is_spanning = dimensions["basins"] == dimensions["merges"] + 1
    check_condition(is_spanning, "state._hierarchy", "does not join all the basins")


def _validate_children(key_path: str, value: Any, dimensions: Dimensions) -> None:
    dimensions.setdefault("nodes", 2 * dimensions["basins"] - 1)
    expect_indices("merges", 2, into="nodes")(key_path, value, dimensions)


def _migrate_format_1(model: Any) -> None:
    """Keep the stored hierarchy, so that every cut of it gives the labels that it gave."""
    stored = model._basins
    graph = stored.graph
    model._basins = Basins(
        labels=stored.of_site,
        densities=stored.density,
        unit=stored.unit,
        neighbor_count=model.n_neighbors_,
        rejected_count=stored.too_few,
        dimension=float(estimate_dimension(graph.sites.sum(), graph.spread.sum())),
        peaks=graph.peak,
        peak_densities=graph.height,
        point_counts=graph.sites,
        weights=graph.mass,
        log_density_sums=graph.level,
    )
    children = model._hierarchy.children
    count = model._hierarchy.natural
    clusters = TreeLayout(children).label_leaves(count)
    border_densities = compute_border_densities(graph.pairs, graph.saddle, clusters)
    counts = np.array([count])
    model._hierarchy = Hierarchy(children, count, counts, len(graph.peak), border_densities)
    model.candidate_n_clusters_ = [count]
    del model._tree


_FORMAT_1_BASIN_GRAPH = RecordSchema(
    "BasinGraph",
    SimpleNamespace,
    {
        "peak": Field("peak", expect_indices("basins", into="points")),
        "height": Field("height", expect_finite("basins", minimum=0)),
        "sites": Field("sites", expect_finite("basins", minimum=1)),
        "mass": Field("mass", expect_finite("basins", minimum=MIN_POSITIVE)),
        "level": Field("level", expect_finite("basins")),
        "spread": Field("spread", expect_finite("basins")),
        "volume": Field("volume", expect_finite("basins", minimum=0)),
        "pairs": Field("pairs", expect_indices("borders", 2, into="basins")),
        "flow": Field("flow", expect_finite("borders", minimum=0)),
        "saddle": Field("saddle", expect_finite("borders", minimum=0)),
    },
)
_FORMAT_1_BASINS = RecordSchema(
    "Basins",
    SimpleNamespace,
    {
        "of_site": Field("of_site", expect_indices("points", into="basins")),
        "density": Field("density", expect_finite("points", minimum=0)),
        "unit": Field("unit", expect_type(float)),
        "k": Field("k", expect_type(int)),
        "too_few": Field("too_few", expect_type(int)),
        "graph": Field("graph", _FORMAT_1_BASIN_GRAPH),
    },
    lambda basins: _contains_own_peaks(basins.of_site, basins.graph.peak),
)
_FORMAT_1_PEAK_TREE = RecordSchema(
    "PeakTree",
    SimpleNamespace,
    {
        "mass": Field("mass", expect_finite("nodes", minimum=MIN_POSITIVE)),
        "children": Field("children", _validate_children),
        "contact": Field("contact", expect_indices("merges", 2, into="basins")),
        "separation": Field("separation", expect_finite("merges")),
        "saddle": Field("saddle", expect_finite("merges", minimum=0)),
        "gap": Field("gap", expect_finite("merges", minimum=0)),
    },
)
_FORMAT_1_HIERARCHY = RecordSchema(
    "Hierarchy",
    SimpleNamespace,
    {
        "children": Field("children", _validate_children),
        "heights": Field("heights", expect_array("float64", "merges")),
        "natural": Field("natural", expect_type(int)),
        "most": Field("most", expect_type(int)),
    },
    lambda tree: _is_tree(tree.children) and 1 <= tree.natural <= len(tree.children) + 1,
)

_BASINS = RecordSchema(
    "Basins",
    Basins,
    {
        "labels": Field("labels", expect_indices("points", into="basins")),
        "densities": Field("densities", expect_finite("points", minimum=0)),
        "unit": Field("unit", expect_type(float)),
        "neighbor_count": Field("neighbor_count", expect_type(int)),
        "rejected_count": Field("rejected_count", expect_type(int)),
        "dimension": Field("dimension", expect_type(float)),
        "peaks": Field("peaks", expect_indices("basins", into="points")),
        "peak_densities": Field("peak_densities", expect_finite("basins", minimum=0)),
        "point_counts": Field("point_counts", expect_finite("basins", minimum=1)),
        "weights": Field("weights", expect_finite("basins", minimum=MIN_POSITIVE)),
        "log_density_sums": Field("log_density_sums", expect_finite("basins")),
    },
    lambda basins: _contains_own_peaks(basins.labels, basins.peaks),
)
_HIERARCHY = RecordSchema(
    "Hierarchy",
    Hierarchy,
    {
        "children": Field("children", _validate_children),
        "cluster_count": Field("cluster_count", expect_type(int)),
        "candidate_counts": Field("candidate_counts", expect_array("integers", "candidates")),
        "max_count": Field("max_count", expect_type(int)),
        "border_densities": Field("border_densities", expect_finite("basins", minimum=0)),
    },
    _is_valid_hierarchy,
)
_ATTRIBUTES = {
    **CENTER_FIELDS,
    "n_neighbors_": Field("n_neighbors_", expect_type(int)),
    "probabilities_": Field("probabilities_", FLOATS_BY_ROW),
    "peak_indices_": Field("peak_indices_", expect_indices("basins", into="rows")),
    "leaves_": Field("leaves_", expect_indices("rows", into="basins")),
    "linkage_": Field("linkage_", expect_array("float64", "merges", 4)),
}

SCHEMA = EstimatorSchema(
    "AutoPeaks",
    AutoPeaks,
    {
        **_ATTRIBUTES,
        "candidate_n_clusters_": Field("candidate_n_clusters_", expect_type(list)),
        "basins": Field("_basins", _BASINS),
        "hierarchy": Field("_hierarchy", _HIERARCHY),
    },
    format_1_fields={
        **_ATTRIBUTES,
        "_basins": Field("_basins", _FORMAT_1_BASINS),
        "_tree": Field("_tree", _FORMAT_1_PEAK_TREE),
        "_hierarchy": Field("_hierarchy", _FORMAT_1_HIERARCHY),
    },
    migrate_format_1=_migrate_format_1,
    check_dimensions=_check_tree_size,
)
