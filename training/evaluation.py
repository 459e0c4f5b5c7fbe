"""Scores of trained networks on whole public sets, through the hierarchy that a fit builds."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from crestline.arrays import FloatArray
from crestline.methods.auto_peaks.driver import cut_hierarchy, fit_hierarchy
from crestline.methods.auto_peaks.hierarchy import build_hierarchy
from crestline.methods.auto_peaks.network import Networks
from crestline.methods.auto_peaks.trees import TreeLayout
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.metrics import Metric
from training.cases import Case
from training.examples import score_labels

TASKS = "default", "told the count", "best candidate count"


def score_case(case: Case, networks: Networks) -> list[float]:
    """Return the adjusted Rand index for each of `TASKS`, against the nearest labelling."""
    hierarchy = build_hierarchy(case.analysis, networks)
    layout = TreeLayout(hierarchy.children)
    labellings = case.class_counts
    return [
        score_labels(labellings, layout.label_leaves(hierarchy.cluster_count)),
        max(score_labels([counts], layout.label_leaves(counts.shape[1])) for counts in labellings),
        max(
            score_labels(labellings, layout.label_leaves(count))
            for count in hierarchy.candidate_counts
        ),
    ]


def print_scores(rows: list[tuple[str, list[list[float]]]]) -> None:
    """Print each collection's mean scores, from each set's cross-validated and fitted ones."""
    print(f"Cross-validated (fitted) scores: {', '.join(TASKS)}")
    for collection in dict.fromkeys(kind for kind, _ in rows):
        scores = [set_scores for kind, set_scores in rows if kind == collection]
        means = "  ".join(f"{a:.3f} ({b:.3f})" for a, b in np.mean(scores, axis=0).T)
        print(f"  {collection:8}{len(scores):3} sets  {means}", flush=True)


def estimate_agreement(points: FloatArray, networks: Networks) -> float:
    """Return the index between the default clusters of two 90% samples, on their common rows."""
    rng = np.random.default_rng(0)
    labels = np.full((2, len(points)), -1)
    for sample_labels in labels:
        rows = rng.permutation(len(points))[: round(0.9 * len(points))]
        backend = LocalBackend(build_unique_points(points[rows]), Metric("euclidean", {}))
        basins, hierarchy = fit_hierarchy(backend, networks=networks)
        clusters = cut_hierarchy(basins, hierarchy, hierarchy.cluster_count)
        sample_labels[rows] = backend.expand_to_rows(clusters[basins.labels], np.int64)
    return float(adjusted_rand_score(*labels[:, (labels >= 0).all(axis=0)]))
