"""The stored form of `DensityPeaks`."""

from crestline.estimators.density_peaks import DensityPeaks
from crestline.kernels.sorting import invert_permutation
from crestline.methods.density_peaks.decision_graph import DecisionGraph, Forest
from crestline.methods.local_backend import LocalBackend
from crestline.persistence.fields import EstimatorSchema, Field, Fields, RecordSchema
from crestline.persistence.schema.shared import CENTER_FIELDS, FLOATS_BY_POINT, FLOATS_BY_ROW
from crestline.persistence.validators import (
    expect_array,
    expect_indices,
    expect_permutation,
    expect_type,
)


def _is_topologically_sorted(forest: Forest) -> bool:
    """Return whether the first point is the only root, and each other follows its parent."""
    ranks = invert_permutation(forest.order)
    children = forest.order[1:]
    parents = forest.parent[children]
    follows_parent = (parents >= 0) & (ranks[parents] < ranks[children])
    return bool(forest.parent[forest.order[0]] < 0 and follows_parent.all())


_FOREST = RecordSchema(
    "Forest",
    Forest,
    {
        "order": Field("order", expect_permutation("points")),
        "parent": Field("parent", expect_indices("points", into="points", minimum=-1)),
    },
    _is_topologically_sorted,
)
_DECISION_GRAPH = RecordSchema(
    "DecisionGraph",
    DecisionGraph,
    {
        "density": Field("density", FLOATS_BY_POINT),
        "delta": Field("delta", FLOATS_BY_POINT),
        "gamma": Field("gamma", FLOATS_BY_POINT),
        "forest": Field("forest", _FOREST),
    },
)

_FIELDS: Fields = {
    **CENTER_FIELDS,
    "cutoff_": Field("cutoff_", expect_type(float), required=False),
    "delta_": Field("delta_", FLOATS_BY_ROW),
    "gamma_": Field("gamma_", FLOATS_BY_ROW),
    "parent_": Field("parent_", expect_indices("rows", into="rows", minimum=-1)),
    "halo_": Field("halo_", expect_array("booleans", "rows"), required=False),
    "_graph": Field("_graph", _DECISION_GRAPH),
    "_gamma_forest": Field("_gamma_forest", _FOREST, nullable=True),
    "_saddle_centers": Field(
        "_saddle_centers", expect_indices("saddle centers", into="points"), nullable=True
    ),
}
_FORMAT_1_FIELDS: Fields = {
    **_FIELDS,
    "_idle_rows": Field("_zero_weight_indices", expect_indices("zero-weight rows", into="rows")),
}


def _migrate_format_1(model: DensityPeaks) -> None:
    """Format 2 stores the zero-weight rows with the points."""
    assert isinstance(model._backend, LocalBackend)
    model._backend.zero_weight_indices = model.__dict__.pop("_zero_weight_indices")


SCHEMA = EstimatorSchema("DensityPeaks", DensityPeaks, _FIELDS, _FORMAT_1_FIELDS, _migrate_format_1)
