import sys

import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import crestline
from crestline import DensityPeaks

pytest.importorskip("anywidget")


def test_widget_recuts_a_pipeline_and_ignores_a_later_fit(blobs):
    pipeline = make_pipeline(StandardScaler(), DensityPeaks(5)).fit(blobs)
    view = crestline.explore(pipeline)
    fitted_labels = pipeline[-1].labels_.copy()
    expected = pipeline[-1].recut(n_clusters=3).labels_
    pipeline.fit(blobs[:50] * 7)
    assert_array_equal(view.labels, fitted_labels)
    view.set_state({"cut": {"n_clusters": 3}})
    assert_array_equal(view.labels, expected)
    assert_array_equal(view.model.predict(blobs), expected)
    assert len(repr(view)) < 100


def test_missing_anywidget_error_names_the_extra(model, monkeypatch):
    monkeypatch.delitem(sys.modules, "crestline.visualization.report.explorer", raising=False)
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(ImportError, match="`notebook` extra"):
        crestline.explore(model)
