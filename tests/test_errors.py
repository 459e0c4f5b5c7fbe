import pickle

import numpy as np
import pytest

from crestline import DensityPeaks
from crestline.errors import DataError, ParameterError


def test_format_translates_only_marked_names_and_rows():
    value = "cutoff in row 3 {x}"
    error = ParameterError(t"{'cutoff':parameter}={value!r} at {0.25:.1f}, rows {3:row}, {8:row}")
    expected = "CUTOFF='cutoff in row 3 {x}' at 0.2, rows 4, 9"
    assert error.format(str.upper, lambda row: row + 1) == expected


def test_shifted_rows_and_fields_survive_pickling():
    error = DataError(t"{'y':parameter} is invalid in row {np.int64(2):row}.")
    error.shift_rows(100)
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), restored.parameter, restored.row) == (DataError, "y", 102)
    assert str(restored) == "y is invalid in row 102."


@pytest.mark.parametrize(
    ("options", "value", "parameter", "row"),
    [({"cutoff": -1}, 1, "cutoff", None), ({}, np.nan, None, 2)],
)
def test_estimators_set_the_fields(options, value, parameter, row):
    with pytest.raises(ValueError, match=r"cutoff|NaN") as raised:
        DensityPeaks(**options).fit([[0], [5], [value]])
    assert (raised.value.parameter, raised.value.row) == (parameter, row)
