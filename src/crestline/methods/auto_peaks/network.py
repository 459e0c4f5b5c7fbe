"""The small neural networks that score merges and partitions. `make train` fits them."""

import functools
from collections.abc import Mapping
from importlib.resources import files
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import Float32Array, FloatArray

type Features = dict[str, Any]  # For each name, one value per example or one value for all.

WEIGHTS_FILE = files("crestline.methods.auto_peaks") / "weights.npz"
_MAX_DEVIATIONS = 5.0


def stack_features(features: Features, names: list[str]) -> Float32Array:
    """Return a matrix with a column for each of `names`. A missing feature is NaN."""
    row_count = max(np.size(values) for values in features.values())
    matrix = np.empty((len(names), row_count), np.float32)
    for row, name in zip(matrix, names, strict=True):
        row[:] = features.get(name, np.nan)
    return matrix.T


class Network(NamedTuple):
    """An ensemble of perceptrons with two hidden layers. Arrays have one entry per member."""

    feature_names: NDArray[np.str_]
    means: Float32Array
    scales: Float32Array
    first_weights: Float32Array
    first_biases: Float32Array
    second_weights: Float32Array
    second_biases: Float32Array
    output_weights: Float32Array
    output_biases: Float32Array

    def standardize_features(self, matrix: Float32Array) -> Float32Array:
        """Return bounded standard scores, with 0 for NaN."""
        scores = ((matrix - self.means) / self.scales).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        scores[np.isnan(scores)] = 0
        return scores

    def compute_activations(self, inputs: Float32Array) -> list[Float32Array]:
        """Return each layer's output, of shape (n_members, n_examples, n_units)."""
        first = np.maximum(inputs @ self.first_weights + self.first_biases, 0)
        second = np.maximum(first @ self.second_weights + self.second_biases, 0)
        return [first, second, second @ self.output_weights + self.output_biases]

    def predict(self, features: Features) -> FloatArray:
        """Return the members' mean output, of shape (n_examples, n_outputs)."""
        inputs = self.standardize_features(stack_features(features, self.feature_names.tolist()))
        blocks = np.array_split(inputs, len(inputs) // 2048 + 1)  # They stay in the cache.
        outputs = [self.compute_activations(block)[-1].mean(axis=0) for block in blocks]
        return np.concatenate(outputs, dtype=np.float64)


class Networks(NamedTuple):
    merge: Network
    narrow_partition: Network
    wide_partition: Network

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(*(Network(*(arrays[f"{n}.{f}"] for f in Network._fields)) for n in cls._fields))

    def to_arrays(self) -> dict[str, Any]:
        return {
            f"{name}.{field}": array
            for name, network in zip(self._fields, self, strict=True)
            for field, array in network._asdict().items()
        }


@functools.cache
def load_networks() -> Networks:
    """Return the networks that ship with the package."""
    with WEIGHTS_FILE.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return Networks.from_arrays(arrays)
