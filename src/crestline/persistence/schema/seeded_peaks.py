"""The stored form of `SeededPeaks`."""

from crestline.estimators.seeded_peaks import SeededPeaks
from crestline.methods.seeded_peaks.column_scaling import ColumnScaling
from crestline.methods.seeded_peaks.probabilities import TopProbabilities
from crestline.persistence.fields import EstimatorSchema, Field, RecordSchema
from crestline.persistence.schema.shared import ESTIMATOR_FIELDS, FLOATS_BY_ROW
from crestline.persistence.validators import (
    MIN_POSITIVE,
    expect_array,
    expect_finite,
    expect_indices,
    expect_type,
)

_COLUMN_SCALING = RecordSchema(
    "Scaling",
    ColumnScaling,
    {
        "low": Field("offsets", expect_finite("columns")),
        "spread": Field("ranges", expect_finite("columns", minimum=MIN_POSITIVE)),
    },
)
_TOP_PROBABILITIES = RecordSchema(
    "Beliefs",
    TopProbabilities,
    {
        "label": Field("labels", expect_indices("points", "top classes", into="clusters")),
        "chance": Field("probabilities", expect_array("floats", "points", "top classes")),
    },
)

_FIELDS = {
    **ESTIMATOR_FIELDS,
    "classes_": Field("classes_", expect_array(None, "clusters")),
    "transduction_": Field("transduction_", expect_array(None, "rows")),
    "confidence_": Field("confidence_", FLOATS_BY_ROW),
    "labelled_": Field("labelled_", expect_indices("labeled rows", into="rows")),
    "contradicted_": Field("contradicted_", expect_indices("contradicted rows", into="rows")),
    "scale_": Field("scale_", expect_finite("columns"), nullable=True),
    "_scaling": Field("_scaling", _COLUMN_SCALING, nullable=True),
    "_beliefs": Field("_top", _TOP_PROBABILITIES),
    "_certain_sites": Field("_certain_points", expect_indices("certain points", into="points")),
}


def _migrate_format_1(model: SeededPeaks) -> None:
    delattr(model, "_certain_rows")  # They are the rows whose confidence is 1.
    model._discounts_outliers = False  # `predict_proba` gives what it gave when it was saved.


SCHEMA = EstimatorSchema(
    "SeededPeaks",
    SeededPeaks,
    {**_FIELDS, "discounts_outliers": Field("_discounts_outliers", expect_type(bool))},
    format_1_fields={
        **_FIELDS,
        "_certain_rows": Field("_certain_rows", expect_indices("certain rows", into="rows")),
    },
    migrate_format_1=_migrate_format_1,
)
