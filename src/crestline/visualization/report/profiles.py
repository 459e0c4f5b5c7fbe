"""The sample of rows from which web/profiles.js explains the clusters of any cut."""

import numpy as np

from crestline.arrays import IntArray
from crestline.description.profiles import ClusterProfiles
from crestline.description.rules import Feature
from crestline.kernels.sorting import invert_permutation
from crestline.preprocessing.column_types import ColumnType
from crestline.preprocessing.frames import read_levels
from crestline.preprocessing.numbers import parse_numbers
from crestline.visualization.report.encoding import JsonObject, encode_array, truncate_mantissas
from crestline.visualization.report.precomputed_cuts import Cutter
from crestline.visualization.result import ClusteringResult
from crestline.visualization.table import TableSample, select_heatmap_features

_MAX_CATEGORY_COLUMNS = 50
_MAX_INTEGER_LEVELS = 12  # A column of so few integers is also offered as a category.
_MIN_DESCRIBED_CUTS = 6
_MAX_DESCRIBED_CUTS = 48
_MAX_DESCRIBED_CELLS = 2_000_000
_MAX_DESCRIBED_CLUSTERS = 300  # In the fitted cut, and in all other cuts together.


def encode_sample(result: ClusteringResult, sample: TableSample, cutter: Cutter) -> JsonObject:
    """Encode the sampled rows' features and categories, and the descriptions of likely cuts."""
    data: JsonObject = {
        "dots": encode_array(invert_permutation(cutter.drawing_order)[sample.rows]),
        "weights": encode_array(sample.weights),
        "isComplete": len(sample.rows) == len(result.labels),
        "categories": _encode_categories(sample),
        "locationWeights": None,
        "features": [],
        "descriptions": {},
        "fittedTopics": None,
    }
    if result.is_geographic:
        index, inverse_indices, _ = result.unique_points
        row_weights = (index.weights / np.bincount(inverse_indices))[inverse_indices[sample.rows]]
        data["locationWeights"] = encode_array(sample.weights * row_weights)
    if sample.describer is None:
        return data

    cut_limit = _MAX_DESCRIBED_CELLS // (len(sample.rows) * max(len(sample.separations), 4))
    cut_limit = min(max(cut_limit, _MIN_DESCRIBED_CUTS), _MAX_DESCRIBED_CUTS)
    fitted_labels = result.labels[sample.rows]
    other_cuts = cutter.group_labels[:cut_limit, cutter.row_groups[sample.rows]]
    remaining_count = _MAX_DESCRIBED_CLUSTERS
    for labels in [fitted_labels, *other_cuts]:
        is_fitted = labels is fitted_labels
        labels = np.where(labels < _MAX_DESCRIBED_CLUSTERS, labels, -1)
        keys = _compute_cluster_keys(labels)
        if not is_fitted:
            if len(keys) > remaining_count or data["descriptions"].keys() >= set(keys):
                continue
            remaining_count -= len(keys)
        profiles = sample.describer.describe(labels, sample.weights)
        for key, text, keywords, examples in zip(
            keys, profiles.descriptions, profiles.keywords, profiles.examples, strict=True
        ):
            is_topic = bool(keywords) and text.startswith(keywords[0])
            description = {"text": text, "examples": examples if is_topic else []}
            data["descriptions"].setdefault(key, description)
        if is_fitted:
            sources = [profiles.sources[index] for index in select_heatmap_features(profiles)]
            data["features"] = [_encode_feature(sample, source) for source in sources]
            if any(description["examples"] for description in data["descriptions"].values()):
                data["fittedTopics"] = _encode_topics(profiles, labels)
    return data


def _compute_cluster_keys(labels: IntArray) -> list[str]:
    """Identify each non-empty cluster, in any cut, by three power sums of its members' indices."""
    indices = np.flatnonzero(labels >= 0)
    sums = np.array([np.bincount(labels[indices], indices**power) for power in range(3)], np.int64)
    return [" ".join(map(str, column)) for column in sums.T if column[0]]


def _encode_feature(sample: TableSample, feature: Feature) -> JsonObject:
    """Encode a feature's distinct values, and each row's index into them, or -1 if missing."""
    column = sample.table[feature.column]
    if feature.level is None:
        values = parse_numbers(column)
    else:
        codes, levels = read_levels(column)
        level_code = next(i for i, level in enumerate(levels) if level.startswith(feature.level))
        values = np.where(codes < 0, np.nan, codes == level_code)
    is_observed = np.isfinite(values)
    distinct_values = np.unique(values[is_observed]).astype(np.float64)
    return {
        "name": feature.name,
        "isFraction": feature.level is not None,
        "values": encode_array(truncate_mantissas(distinct_values, 16)),
        "codes": encode_array(np.where(is_observed, np.searchsorted(distinct_values, values), -1)),
    }


def _encode_categories(sample: TableSample) -> list[JsonObject]:
    """Encode the category columns, with those that best separate the clusters first."""
    categories = []
    types = sample.column_types
    for name in sorted(sample.separations, key=lambda name: types[name] is ColumnType.NUMERIC):
        column = sample.table[name]
        if types[name] is ColumnType.NUMERIC:
            values = np.unique(np.nan_to_num(parse_numbers(column)))
            if len(values) > min(_MAX_INTEGER_LEVELS, len(column) / 2) or (values % 1).any():
                continue
        codes, levels = read_levels(column)
        encoded_codes = encode_array(np.where(codes < 0, len(levels), codes))
        categories.append({"name": name, "levels": [*levels, "(missing)"], "codes": encoded_codes})
        if len(categories) == _MAX_CATEGORY_COLUMNS:
            break
    return categories


def _encode_topics(profiles: ClusterProfiles, labels: IntArray) -> JsonObject:
    """Encode the fitted clusters as a category whose levels are their first keywords."""
    levels = [", ".join(keywords[:3]) for keywords in profiles.keywords]
    codes = np.where(labels < 0, len(levels), np.searchsorted(profiles.clusters, labels))
    return {"levels": [*levels, "other texts"], "codes": encode_array(codes)}
