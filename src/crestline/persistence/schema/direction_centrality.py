"""The stored form of `DirectionCentrality`."""

from crestline.estimators.direction_centrality import DirectionCentrality
from crestline.methods.direction_centrality.centrality import CentralityScores
from crestline.methods.direction_centrality.count_curve import CountCurve
from crestline.persistence.fields import EstimatorSchema, Field, RecordSchema
from crestline.persistence.schema.shared import CLUSTERER_FIELDS, FLOATS_BY_POINT, FLOATS_BY_ROW
from crestline.persistence.validators import expect_array, expect_finite, expect_type

_SCORES = RecordSchema(
    "Scores",
    CentralityScores,
    {
        "k": Field("k", expect_type(int)),
        "measure": Field("measure", expect_type(str)),
        "values": Field("values", FLOATS_BY_POINT),
    },
)
_COUNT_CURVE = RecordSchema(
    "Curve",
    CountCurve,
    {
        "ratios": Field("ratios", expect_finite("ratios")),
        "counts": Field("counts", expect_array("integers", "ratios")),
    },
)

SCHEMA = EstimatorSchema(
    "DirectionCentrality",
    DirectionCentrality,
    {
        **CLUSTERER_FIELDS,
        "n_neighbors_": Field("n_neighbors_", expect_type(int)),
        "measure_": Field("measure_", expect_type(str)),
        "ratio_": Field("ratio_", expect_type(float, int)),
        "centrality_": Field("centrality_", FLOATS_BY_ROW),
        "reach_": Field("reach_", FLOATS_BY_ROW),
        "interior_": Field("interior_", expect_array("booleans", "rows")),
        "_scores": Field("_scores", _SCORES),
        "_curve": Field("_curve", _COUNT_CURVE, nullable=True),
    },
)
