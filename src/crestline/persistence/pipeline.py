"""Models that are a scikit-learn Pipeline of transformers and a Crestline estimator."""

import copy
from typing import Any, Self

from sklearn.pipeline import Pipeline

from crestline.arrays import FloatArray
from crestline.estimators.base import Estimator

type Model = Estimator | Pipeline


def split_model(model: object) -> tuple[Pipeline | None, Estimator]:
    """Return a model's transformers as one flat Pipeline (None if it has none), and its estimator.

    Raises
    ------
    TypeError
        If `model` is neither a Crestline estimator nor a Pipeline that ends in one.
    """
    *transformer_steps, (_, estimator) = list_steps(model) or [("", None)]
    if not isinstance(estimator, Estimator):
        raise TypeError(
            "model must be a Crestline estimator, or a Pipeline that ends in one; got a "
            f"{type(estimator).__name__}."
        )
    return Pipeline(transformer_steps) if transformer_steps else None, estimator


def list_steps(model: object, name: str = "") -> list[tuple[str, Any]]:
    """Return the (name, step) pairs of `model`, with nested Pipelines flattened."""
    if not isinstance(model, Pipeline):
        return [] if model is None or (name and model == "passthrough") else [(name, model)]
    prefix = f"{name}-" if name else ""
    return [pair for inner, step in model.steps for pair in list_steps(step, prefix + inner)]


class ClusterPipeline(Pipeline):
    """A Pipeline that also has its estimator's public attributes, such as `labels_`.

    `crestline.load` returns one for a model that transforms its input.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not vars(self).get("steps"):
            raise AttributeError(name)
        return getattr(self.steps[-1][1], name)

    def recut(self, **changes: Any) -> Self:
        """Return a pipeline with the same transformers and the estimator's `recut(**changes)`."""
        name, estimator = self.steps[-1]
        pipeline = copy.copy(self)
        pipeline.steps = [*self.steps[:-1], (name, estimator.recut(**changes))]
        return pipeline

    def score_outliers(self, X: Any) -> FloatArray:
        """Transform `X`, and return the estimator's outlier scores, of shape (n_rows,)."""
        transformer = split_model(self)[0]
        return self[-1].score_outliers(X if transformer is None else transformer.transform(X))
