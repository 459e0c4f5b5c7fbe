"""Data and estimators for the persistence tests."""

import numpy as np
import pandas as pd
from support.samples import make_three_groups

from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks
from crestline.persistence.schema.shared import dump_points

ROWS, GROUPS = make_three_groups(120, 4)
X = pd.DataFrame(np.vstack([ROWS, ROWS[:6]]) * [1, 1, 50, 1], columns=["a", "größe", "c", "d"])
Y = np.array([*np.array(["oak", "榆", "<b>"])[GROUPS[:20]].tolist(), *[None] * 106], object)
MODELS = {
    "auto": AutoPeaks(),
    "noise": AutoPeaks(np.int64(4), noise=True, metric="minkowski", metric_params={"p": np.inf}),
    "peaks": DensityPeaks(),
    "halo": DensityPeaks(center_indices=np.array([3, 8, 20]), follow="gamma", halo=True),
    "knn": DensityPeaks(3, density="knn", metric="mahalanobis"),
    "cdc": DirectionCentrality(),
    "denoised": DirectionCentrality(n_neighbors=8, ratio=0.7, denoise="lof"),
    "seeded": SeededPeaks(),
    "discovering": SeededPeaks(discover=True, scale="none"),
}


def get_state(model):
    """Return every attribute, lazily computed ones included, with the index as its arrays."""
    public = {name: getattr(model, name) for name in dir(model) if name[0] != "_" == name[-1]}
    state = vars(model) | public | {"_backend": dump_points(model)}
    return {name: value for name, value in state.items() if name not in ("notes_", "_metric")}
