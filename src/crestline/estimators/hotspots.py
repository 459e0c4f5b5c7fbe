"""The public function that finds hot spots on a map."""

import numpy as np
from scipy.sparse import issparse

from crestline.errors import DataError, ParameterError
from crestline.estimators.validation.inputs import (
    ArrayInput,
    is_dask_collection,
    validate_rows,
    validate_weights,
)
from crestline.estimators.validation.parameters import check_n_jobs, check_number
from crestline.kernels.parallel import parallel_config
from crestline.methods.hotspots.detection import MAX_RADIUS, MIN_RADIUS
from crestline.methods.hotspots.driver import Hotspots, detect_hotspots
from crestline.neighbors.metrics import parse_metric


def find_hotspots(
    X: ArrayInput,
    radius: float | None = None,
    *,
    sample_weight: ArrayInput | None = None,
    n_jobs: int | None = -1,
) -> Hotspots:
    """Find compact places that are much denser than their own surroundings.

    Parameters
    ----------
    X : array-like of shape (n_rows, 2)
        Latitude and longitude, in degrees.
    radius : float, optional
        The size of a spot, in metres: from 0.01 to 1,000,000. By default it is chosen from `X`.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts. Only the ratios between weights matter.
    n_jobs : int, default=-1
        The number of threads; -1 uses all cores.

    Returns
    -------
    Hotspots
        Each row's label, and each spot's center, count, radius, density ratio and outline.

    Examples
    --------
    >>> import numpy as np
    >>> import crestline
    >>> rng = np.random.default_rng(0)
    >>> town = rng.uniform([48.8, 2.3], [48.9, 2.4], (2000, 2))
    >>> station = rng.normal([48.844, 2.374], 0.0005, (100, 2))
    >>> crestline.find_hotspots(np.vstack([town, station])).centers.round(3).tolist()
    [[48.844, 2.374]]
    """
    check_number("radius", radius, maximum=MAX_RADIUS)
    check_n_jobs(n_jobs)
    if radius is not None and radius < MIN_RADIUS:
        raise ParameterError(
            t"{'radius':parameter} must be at least {MIN_RADIUS} metres; got {radius}."
        )
    if is_dask_collection(X) or issparse(X):
        raise DataError("find_hotspots needs X as a dense array or a table in memory.")
    degrees = np.asarray(validate_rows(X, parse_metric("geographic")), np.float64)
    weights = validate_weights(sample_weight, len(degrees))
    with parallel_config(n_jobs):
        return detect_hotspots(degrees, weights, radius)
