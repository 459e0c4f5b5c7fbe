"""The three sets of the containment paper, beside k-means."""

from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.harness import expect_at_most, import_score_tool
from crestline import DensityPeaks


def compute_error_percentage(truth, labels):
    """Return the percentage of rows outside the best one-to-one match of clusters to classes."""
    table = contingency_matrix(truth, labels)
    return 100 * (1 - table[linear_sum_assignment(table, maximize=True)].sum() / len(truth))


def run_benchmark():
    if (score := import_score_tool()) is None:
        yield expect_at_most("the paper's sets", None, 0, unit="% wrong")
        return
    for name in "aggregation", "flame", "spiral":
        data = score.load(f"sipu/{name}")
        truth, rule = data.references[0], {"centers": "containment", "cutoff_quantile": 0.045}
        for title, model, threshold in [
            ("containment", DensityPeaks(**rule), 0),
            ("k-means, given the count", KMeans(truth.max(), n_init=10, random_state=0), None),
            ("containment on counts", DensityPeaks(**rule, density="cutoff"), None),
            ("containment, following γ", DensityPeaks(**rule, follow="gamma"), None),
        ]:
            labels = model.fit_predict(data.points)
            title = f"{name}: {title}, {labels.max() + 1} clusters"
            yield expect_at_most(
                title, compute_error_percentage(truth, labels), threshold, unit="% wrong"
            )
