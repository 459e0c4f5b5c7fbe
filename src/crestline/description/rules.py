"""For each cluster, a few conditions that its rows meet and other clusters' rows do not."""

from collections import Counter

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.description.statistics import Feature, FeatureStatistics

MIN_CONDITIONS = 3  # If that many are remarkable.
MAX_CONDITIONS = 5
MAX_RIVALS = 20  # The most similar clusters, which are the only ones that need telling apart.
MAX_ROWS_PER_CLUSTER = 300
MIN_GAIN = 0.05  # The fraction of one rival's rows that a further condition must exclude.
MARKED_SCORE = 0.5  # In deviations: from here a median is "high" or "low".
MIN_LEVEL_FRACTION = 0.5


def format_range(low: float, high: float) -> str:
    """Return "low to high" with three significant digits, or more if the two need them."""
    magnitude = max(abs(low), abs(high))
    if not 1e-4 <= magnitude < 1e15:
        return f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
    resolution = min(magnitude / 100, (high - low) / 10 or magnitude / 1e5)
    decimals = int(np.clip(-np.floor(np.log10(resolution)), 0, 12))
    separator = "" if 1800 <= low <= high <= 2100 else ","  # Years have none.
    texts = []
    for value in (low, high):
        text = f"{value:z{separator}.{decimals}f}"
        texts.append(text.rstrip("0").rstrip(".") if decimals else text)
    return " to ".join(dict.fromkeys(texts))


def _format_condition(feature: Feature, value: float, low: float, high: float, score: float) -> str:
    if feature.level is not None:
        if value >= MIN_LEVEL_FRACTION:
            return f"{feature.name} ({value:.0%})"
        return f"{feature.column} not {feature.level} ({1 - value:.0%})"
    if abs(score) < MARKED_SCORE:
        return f"{feature.column} {format_range(low, high)}"
    return f"{'high' if score > 0 else 'low'} {feature.column} ({format_range(low, high)})"


def _choose_conditions(
    cluster: int,
    features: list[Feature],
    statistics: FeatureStatistics,
    samples: list[FloatArray],
) -> list[int]:
    """Greedily choose the features whose conditions exclude the most rows of similar clusters."""
    values, lows, highs, scores = (array[cluster] for array in statistics)
    is_level = np.array([feature.level is not None for feature in features])
    columns = np.array([feature.column for feature in features])
    is_majority = values >= MIN_LEVEL_FRACTION
    lows = np.where(is_level, is_majority, lows)
    highs = np.where(is_level, is_majority, highs)
    own_rows = samples[cluster]
    coverage = ((own_rows >= lows) & (own_rows <= highs)).mean(axis=0)
    is_available = coverage >= 0.4
    # "Not X" says little, so it is offered only if the cluster has no usual level.
    is_absence = is_level & ~is_majority
    is_available &= ~(
        is_absence & (np.isin(columns, columns[is_level & is_majority]) | (values > 0.1))
    )
    distances = np.nansum((statistics.scores - scores) ** 2, axis=1)
    rivals = [index for index in np.argsort(distances)[: MAX_RIVALS + 1] if index != cluster]
    if not rivals:
        return np.flatnonzero(is_available & ~is_absence)[:MIN_CONDITIONS].tolist()
    rows = np.vstack([samples[index] for index in rivals])
    # A missing value is no evidence that a row differs.
    is_matched = ~((rows < lows) | (rows > highs))
    remaining = np.concatenate([np.full(len(samples[i]), 1 / len(samples[i])) for i in rivals])
    salience = np.nan_to_num(np.abs(scores)) * np.where(is_absence, 0.5, 1)
    chosen: list[int] = []
    while len(chosen) < MAX_CONDITIONS and is_available.any():
        # A condition that excludes the cluster's own rows as often as others' gains nothing.
        gains = remaining.sum() - remaining @ is_matched / np.maximum(coverage, 0.4)
        is_useful = is_available & (gains >= MIN_GAIN)
        if is_useful.any():
            priorities = np.where(is_useful, gains * (2 + np.minimum(salience, 2)), -1)
        elif len(chosen) < MIN_CONDITIONS:
            priorities = np.where(
                is_available & (salience >= MARKED_SCORE * bool(chosen)), salience, -1
            )
        else:
            break
        best = int(priorities.argmax())
        if priorities[best] < 0:
            break
        chosen.append(best)
        remaining = remaining * is_matched[:, best]
        is_available &= columns != columns[best]
        # Nor is a second column that says the same about every row worth a mention.
        is_available &= ~(
            is_level & (is_matched == is_matched[:, [best]]).all(axis=0) & is_level[best]
        )
    return chosen


def write_rules(
    features: list[Feature],
    statistics: FeatureStatistics,
    matrix: FloatArray,
    groups: list[IntArray],
) -> list[str]:
    """Return one line for each of `groups`, which index `matrix`, of shape (n_rows, n_features)."""
    if not features:
        return [""] * len(groups)
    samples = [matrix[rows[:: -(-len(rows) // MAX_ROWS_PER_CLUSTER)]] for rows in groups]
    # A range that starts at the lowest value of all is not called high, and the reverse.
    is_misleading = np.where(
        statistics.scores > 0,
        statistics.lows <= np.fmin.reduce(statistics.lows, initial=np.inf),
        statistics.highs >= np.fmax.reduce(statistics.highs, initial=-np.inf),
    )
    shown = statistics._replace(scores=np.where(is_misleading, 0, statistics.scores))
    return [
        ", ".join(
            _format_condition(features[index], *(array[cluster, index] for array in shown))
            for index in _choose_conditions(cluster, features, statistics, samples)
        )
        for cluster in range(len(groups))
    ]


def disambiguate_lines(lines: list[str]) -> list[str]:
    """Say so where the columns do not tell some clusters apart."""
    totals = Counter(lines)
    seen: Counter[str] = Counter()
    results = []
    for line in lines:
        seen[line] += 1
        is_shared = line and totals[line] > 1
        results.append(f"{line} ({seen[line]} of {totals[line]} alike)" if is_shared else line)
    return results
