"""The widget's class, in a module of its own because anywidget is optional."""

import copy

import numpy as np
import traitlets
from anywidget import AnyWidget
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from crestline.arrays import IntArray
from crestline.estimators.base import Estimator
from crestline.estimators.seeded_peaks import SeededPeaks
from crestline.persistence.pipeline import ClusterPipeline, Model, split_model
from crestline.visualization.report.assets import bundle_script, bundle_style
from crestline.visualization.report.encoding import JsonObject


class Explorer(AnyWidget):
    """The widget that `crestline.explore` returns.

    The browser sends only the cut's parameters. The labels come from the model's own `recut`.

    Attributes
    ----------
    cut : dict
        The arguments of ``recut`` for the clusters on screen; empty for the fitted clusters.
        ``view.observe(callback, "cut")`` calls `callback` after each change.
    """

    _esm = bundle_script()
    _style = traitlets.Unicode(bundle_style()).tag(sync=True)
    _data = traitlets.Dict().tag(sync=True)
    cut = traitlets.Dict(read_only=True).tag(sync=True)

    def __init__(self, model: Model, data: JsonObject) -> None:
        super().__init__(_data=data)
        # These are copies, so that fitting `model` again does not change the widget.
        transformer, estimator = split_model(model)
        self._transformer_steps = [] if transformer is None else copy.deepcopy(transformer.steps)
        self._step_name = model.steps[-1][0] if isinstance(model, Pipeline) else None
        self._fitted_estimator = self._cached_estimator = copy.copy(estimator)
        self._cached_cut: JsonObject = {}

    @property
    def model(self) -> Model:
        """A fitted model with the clusters on screen; a Pipeline if `explore` was given one."""
        if self._step_name is None:
            return self._get_estimator()
        return ClusterPipeline([*self._transformer_steps, (self._step_name, self._get_estimator())])

    @property
    def labels(self) -> NDArray[np.generic]:
        """Each row's cluster on screen; for `SeededPeaks`, its class."""
        estimator = self._get_estimator()
        return estimator.transduction_ if isinstance(estimator, SeededPeaks) else estimator.labels_

    @property
    def center_indices(self) -> IntArray | None:
        """The row at the centre of each cluster on screen, or None for a method without centres."""
        return getattr(self._get_estimator(), "center_indices_", None)

    def _get_estimator(self) -> Estimator:
        if self._cached_cut != self.cut:
            fitted = self._fitted_estimator
            self._cached_estimator = fitted.recut(**self.cut) if self.cut else fitted
            self._cached_cut = self.cut
        return self._cached_estimator

    def __repr__(self) -> str:
        # The default lists every trait, including the data.
        return f"Explorer({self._fitted_estimator!r}, cut={self.cut})"
