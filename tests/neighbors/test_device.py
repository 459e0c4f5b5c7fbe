"""The `device` parameter on a machine without a GPU."""

import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest
from numpy.testing import assert_array_equal
from support.samples import make_three_groups

from crestline import DensityPeaks

X, GROUPS = make_three_groups(columns=40)
TORCH_WITHOUT_GPU = SimpleNamespace(
    __spec__=ModuleSpec("torch", None),
    __version__="2.0",
    Tensor=type("Tensor", (), {}),  # SciPy and scikit-learn look it up once torch is imported.
    cuda=SimpleNamespace(is_available=lambda: False),
)


@pytest.mark.parametrize(
    ("torch", "message"), [(None, "'gpu' extra"), (TORCH_WITHOUT_GPU, "PyTorch 2.0 finds none")]
)
def test_cuda_raises_and_auto_falls_back(monkeypatch, torch, message):
    if torch is None:
        monkeypatch.setattr("crestline.neighbors.device.find_spec", lambda name: None)
    else:
        monkeypatch.setitem(sys.modules, "torch", torch)
    with pytest.raises(ValueError, match=message) as raised:
        DensityPeaks(3, device="cuda").fit(X)
    assert raised.value.parameter == "device"
    assert_array_equal(DensityPeaks(3, device="auto").fit_predict(X), GROUPS)


def test_unknown_device_is_named():
    with pytest.raises(ValueError, match=r"device.*'tpu'"):
        DensityPeaks(device="tpu").fit(X)
