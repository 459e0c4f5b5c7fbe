"""The quality of the shipped AutoPeaks on generated data that training does not use.

`make train` prints the cross-validated scores on the public sets.
"""

import numpy as np
from scipy.spatial import KDTree
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score, f1_score

from benchmarks import families
from benchmarks.harness import expect_at_least, expect_at_most, make_mixture
from crestline import AutoPeaks

SEEDS = range(100, 105)
# The row count, the number of draws and the column counts. Large wide fits take seconds each.
CLOUD_CASES = [
    (300, 40, [1, 2, 3, 10, 50, 300]),
    (3000, 20, [1, 2, 3, 10, 50, 300]),
    (100_000, 20, [1, 2, 3]),
    (100_000, 2, [10, 300]),
]


def run_benchmark():
    yield from measure_families()
    yield from measure_noise()
    yield from measure_large_data()
    yield from measure_long_clouds()
    yield from measure_clouds()


def fit_tuned_hdbscan(X):
    return HDBSCAN(min_samples=3, min_cluster_size=int(len(X) ** 0.5), copy=True).fit_predict(X)


def score_labels(X, labels, truth):
    """Return the adjusted Rand index off the background, with noise in its nearest cluster."""
    is_clustered = labels >= 0
    if is_clustered.any():
        labels = labels[is_clustered][KDTree(X[is_clustered]).query(X)[1]]
    return adjusted_rand_score(truth[truth > 0], labels[truth > 0])


def score_methods(X, truth):
    model = AutoPeaks().fit(X)
    results = model.labels_, model.recut(n_clusters=truth.max()).labels_, fit_tuned_hdbscan(X)
    return [score_labels(X, labels, truth) for labels in results]


def measure_families():
    means = []
    for family in families.FAMILIES:
        means.append(np.mean([score_methods(*families.draw_set(family, s)) for s in SEEDS], axis=0))
        print(f"    {family.__name__:24} default, count given, HDBSCAN: {means[-1].round(2)}")
    default, count_given, peer = np.mean(means, axis=0)
    yield expect_at_least(f"generated families (tuned HDBSCAN {peer:.3f})", default, peer + 0.03)
    yield expect_at_least("the same, told the count", count_given)


def measure_noise():
    scores = []
    for family in families.BACKGROUND_FAMILIES:
        for seed in SEEDS:
            X, truth = families.draw_set(
                lambda rng, f=family: families.add_background(rng, f(rng), 0.1), seed
            )
            results = AutoPeaks(noise=True).fit_predict(X), fit_tuned_hdbscan(X)
            scores.append([f1_score(truth == 0, labels < 0) for labels in results])
    ours, peer = np.mean(scores, axis=0)
    yield expect_at_least("F1 for a 10% background, against tuned HDBSCAN's", ours, peer)


def is_found(labels, members):
    """Return whether one cluster has the rows `members` and no others, to within 1%."""
    cluster = labels == np.bincount(labels[members]).argmax()
    return np.count_nonzero(cluster != members) <= 0.01 * np.count_nonzero(members)


def measure_large_data():
    rng = np.random.default_rng(100)
    truth = np.arange(1_000_000) // 500
    X = 12 * np.column_stack(np.divmod(truth, 45)) + rng.standard_normal((len(truth), 2))
    labels = AutoPeaks().fit_predict(X)
    found_count = sum(is_found(labels, truth == cluster) for cluster in range(2000))
    yield expect_at_least("clusters of 500 found among 2,000", found_count, 2000)
    X = np.vstack([make_mixture(1_000_000, 2), rng.normal(130, 2, (200, 2))])
    found = is_found(AutoPeaks().fit_predict(X), np.arange(len(X)) >= 1_000_000)
    yield expect_at_least("a cluster of 200 found among a million", int(found), 1)
    small, large = (AutoPeaks().fit(make_mixture(n, 2)).n_clusters_ for n in (2000, 2_000_000))
    name = f"count at 2,000 rows ({small}) against 2,000,000 ({large})"
    yield expect_at_most(name, abs(small - large), 0, unit="difference")


def measure_single_fraction(name, draw, row_count, sides, draw_count, threshold):
    clouds = (draw((row_count, len(sides))) * sides for _ in range(draw_count))
    fraction = np.mean([AutoPeaks().fit(X).n_clusters_ == 1 for X in clouds])
    title = f"one cluster: {name}, {row_count:,} rows"
    return expect_at_least(title, fraction, threshold, unit=f"of {draw_count}")


def measure_long_clouds():
    rng = np.random.default_rng(100)
    for name, draw in ("10 × 1 Gaussian", rng.standard_normal), ("10 × 1 strip", rng.random):
        for row_count, draw_count in (300, 100), (3000, 40):
            yield measure_single_fraction(name, draw, row_count, [10, 1], draw_count, 0.9)


def measure_clouds():
    rng = np.random.default_rng(100)
    for row_count, draw_count, column_counts in CLOUD_CASES:
        for column_count in column_counts:
            for name, draw in ("Gaussian", rng.standard_normal), ("uniform", rng.random):
                title = f"{column_count}-D {name}"
                sides = np.ones(column_count)
                yield measure_single_fraction(title, draw, row_count, sides, draw_count, 0.95)
