"""Fitting a `Network` by Adam, with any loss that gives the gradient of the outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crestline.arrays import Float32Array
from crestline.methods.auto_peaks.network import Network

# Returns the inputs of one batch, and a function from its outputs to the loss's gradient.
type BatchSampler = Callable[
    [np.random.Generator], tuple[Float32Array, Callable[[Float32Array], Any]]
]

_LEARNING_RATE = 4e-3


def create_network(
    names: list[str], matrix: Float32Array, layer_sizes: list[int], member_count: int
) -> Network:
    """Return a network with random weights, which standardizes by the columns of `matrix`."""
    rng = np.random.default_rng(0)
    matrix = np.where(np.isnan(matrix).all(axis=0), 0, matrix)  # Some are never defined.
    arrays = [np.nanmedian(matrix, axis=0), np.nanstd(matrix, axis=0) + 1e-3]
    for inputs, outputs in zip([len(names), *layer_sizes], layer_sizes, strict=False):
        arrays.append(rng.normal(0, inputs**-0.5, (member_count, inputs, outputs)))
        arrays.append(np.zeros((member_count, 1, outputs)))
    return Network(np.array(names), *(array.astype(np.float32) for array in arrays))


def fit_network(
    network: Network,
    draw_batch: BatchSampler,
    step_count: int,
    decay: float,
    input_noise: float,
    dropout: float,
) -> None:
    """Update the weights in place. `input_noise` is in standard deviations of the features."""
    rng = np.random.default_rng(0)
    parameters = network[3:]
    means = [np.zeros_like(array) for array in parameters]
    squares = [np.zeros_like(array) for array in parameters]
    noise = input_noise * rng.standard_normal((1 << 15, len(network.means)), np.float32)
    for step in range(1, step_count + 1):
        inputs, compute_gradient = draw_batch(rng)
        start = rng.integers(len(noise) - len(inputs))
        inputs = inputs + noise[start : start + len(inputs)]
        # Each member loses other features, which also keeps the members from growing alike.
        is_kept = rng.random((*network.first_weights.shape[:2], 1)) > dropout
        mask = (is_kept / (1 - dropout)).astype(np.float32)
        masked = network._replace(first_weights=network.first_weights * mask)
        *hidden, outputs = masked.compute_activations(inputs)
        error = np.asarray(compute_gradient(outputs), np.float32)
        gradients: list[Float32Array] = []
        for layer, source in reversed(list(enumerate([inputs, *hidden]))):
            gradients[:0] = source.mT @ error, error.sum(axis=1, keepdims=True)
            if layer:
                error = error @ parameters[2 * layer].mT * (source > 0)
        gradients[0] *= mask
        rate = _LEARNING_RATE * min(step / 100, 1 - step / step_count + 0.01)
        for array, mean, square, gradient in zip(
            parameters, means, squares, gradients, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += max(0.01, 1 / step) * (gradient * gradient - square)
            array -= rate * (mean / (np.sqrt(square) + 1e-8) + decay * array)
