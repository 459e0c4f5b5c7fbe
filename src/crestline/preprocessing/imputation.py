"""A Gaussian mixture that estimates a row's missing values from the values that it has."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from crestline.arrays import FloatArray, IntArray
from crestline.preprocessing.sampling import HashArray, draw_uniform
from crestline.preprocessing.scaling import compute_standard_scaling

MAX_COMPONENTS = 24
MIN_ROWS_PER_COMPONENT = 12
ITERATION_COUNT = 12
MIN_VARIANCE = 1e-4  # Relative to the square of the column's scale.
_COMPONENT_STREAM = 1 << 30
_OFFSET_STREAM = _COMPONENT_STREAM + 1


@dataclass(frozen=True)
class Mixture:
    """Gaussian components that share one diagonal covariance."""

    means: FloatArray  # Shape (n_components, n_features).
    deviations: FloatArray  # Shape (n_features,).
    priors: FloatArray  # Shape (n_components,).

    def compute_log_joint(self, matrix: FloatArray) -> FloatArray:
        """Return the log joint probabilities of the observed values, up to a constant per row.

        `matrix` has NaN for missing values. The result has shape (n_rows, n_components).
        """
        origin = self.priors @ self.means
        means = (self.means - origin) / self.deviations
        rows = np.nan_to_num((matrix - origin) / self.deviations)
        return np.log(self.priors) + rows @ means.T - 0.5 * (~np.isnan(matrix) @ (means**2).T)

    def impute_rows(self, matrix: FloatArray, hashes: HashArray | None) -> FloatArray:
        """Return `matrix` with each NaN replaced.

        Without `hashes`, the replacement is the most probable component's mean. With them it is a
        draw from the conditional distribution, because in few dimensions rows that share one
        imputed value form a dense line, which would be found as a cluster.
        """
        scores = self.compute_log_joint(matrix)
        offsets: FloatArray | float = 0.0
        if hashes is not None:
            scores -= np.log(-np.log(draw_uniform(hashes, _COMPONENT_STREAM, len(self.priors))))
            offsets = self.deviations * ndtri(draw_uniform(hashes, _OFFSET_STREAM, matrix.shape[1]))
        return np.where(np.isnan(matrix), self.means[scores.argmax(axis=1)] + offsets, matrix)


def fit_mixture(matrix: FloatArray, is_scaled: bool = False) -> tuple[Mixture, IntArray]:
    """Run k-means on the observed values, and return the mixture and each row's component.

    `matrix` has shape (n_rows, n_features), rows in pseudorandom order, and NaN for missing values.
    Its columns are standardised first, unless `is_scaled` says that they are comparable already.
    """
    scaling = compute_standard_scaling(matrix)
    if is_scaled:
        scaling = scaling._replace(deviation=np.full(matrix.shape[1], scaling.deviation.max()))
    is_observed = ~np.isnan(matrix)
    values = np.nan_to_num(scaling.apply(matrix))
    component_count = int(np.clip(len(matrix) // MIN_ROWS_PER_COMPONENT, 1, MAX_COMPONENTS))
    # A component that starts from an incomplete row can settle between two clusters.
    candidates = np.flatnonzero(is_observed.sum(axis=1) >= np.median(is_observed.sum(axis=1)))
    means = values[candidates[np.linspace(0, len(candidates) - 1, component_count).astype(int)]]
    for _ in range(ITERATION_COUNT):
        nearest = (is_observed @ (means**2).T - 2 * values @ means.T).argmin(axis=1)
        _, components, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        membership = np.eye(len(sizes))[components].T
        means = membership @ values / np.maximum(membership @ is_observed, 1)
    squared_errors = ((values - means[components]) ** 2 * is_observed).sum(axis=0)
    variances = squared_errors / np.maximum(is_observed.sum(axis=0), 1)
    deviations = np.sqrt(np.maximum(variances, MIN_VARIANCE)) * scaling.deviation
    mixture = Mixture(means * scaling.deviation + scaling.mean, deviations, sizes / sizes.sum())
    return mixture, components
