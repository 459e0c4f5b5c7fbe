"""Inputs and options whose labels release 0.1.0 recorded in `data/recorded_labels.npz`."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist


def make_inputs():
    """Return `(X, estimator parameters, fit arguments, classes)` by name."""
    rng = np.random.default_rng(7)
    classes = rng.integers(0, 4, 600)
    plane = np.array([[0, 0], [6, 1], [2, 7], [9, 8]])[classes] + rng.normal(size=(600, 2))
    wide = rng.normal(size=(4, 40))[classes] + rng.normal(size=(600, 40))
    weights = {"sample_weight": rng.integers(0, 4, 600)}
    periodic = {"metric": "periodic", "metric_params": {"box": [14, 14]}}
    large_classes = rng.integers(0, 6, 25_000)
    large = rng.uniform(0, 30, (6, 3))[large_classes] + rng.normal(size=(25_000, 3))
    return {
        "plane": (plane, {}, {}, classes),
        "weighted": (plane, {}, weights, classes),
        "rounded": (plane.round(), {}, {}, classes),
        "manhattan": (plane, {"metric": "manhattan"}, {}, classes),
        "periodic": (plane, periodic, {}, classes),
        "geographic": (plane + np.array([40, 170]), {"metric": "geographic"}, {}, classes),
        "precomputed": (cdist(plane, plane), {"metric": "precomputed"}, {}, classes),
        "wide": (wide.astype(np.float32), {}, {}, classes),
        "cosine": (wide, {"metric": "cosine"}, {}, classes),
        "sparse": (csr_array(np.maximum(wide, 0)), {}, {}, classes),
        "large": (large, {}, {}, large_classes),
    }


OPTIONS = {
    "AutoPeaks": [{}, {"n_clusters": 7}, {"noise": True, "min_cluster_size": 20}],
    "DensityPeaks": [
        {},
        {"n_clusters": 5, "density": "cutoff", "halo": True},
        {"centers": "containment"},
        {"centers": "jump", "density": "knn", "follow": "gamma"},
    ],
    "DirectionCentrality": [
        {},
        {"n_neighbors": 20, "ratio": 0.7, "linking": "greedy"},
        {"n_neighbors": 15, "ratio": 0.8, "denoise": "lof"},
    ],
    "SeededPeaks": [{}, {"discover": True}],
}


def compute_labels(estimator_class):
    """Yield the key and the labels of each case that applies to `estimator_class`."""
    class_name = estimator_class.__name__
    for name, (X, parameters, arguments, classes) in make_inputs().items():
        if class_name == "DirectionCentrality" and name in ("weighted", "precomputed"):
            continue
        y = np.where((np.arange(len(classes)) < 30) & (classes > 0), classes, -1)
        for index, options in enumerate(OPTIONS[class_name]):
            model = estimator_class(**options, **parameters).fit(X, y, **arguments)
            yield f"{class_name}-{name}-{index}", model.labels_.astype(np.int16)
