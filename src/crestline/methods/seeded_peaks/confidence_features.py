"""The evidence for whether a supernode's leading class is correct."""

import numpy as np
from scipy.special import entr, logit

from crestline.arrays import FloatArray, IntArray
from crestline.methods.auto_peaks.network import Features
from crestline.methods.seeded_peaks.class_columns import MAX_COLUMN_COUNT
from crestline.methods.seeded_peaks.coarsening import get_edge_sources
from crestline.methods.seeded_peaks.diffusion import classify_by_currents
from crestline.methods.seeded_peaks.multilevel import MultilevelGraph
from crestline.methods.seeded_peaks.probabilities import Seeds
from crestline.methods.seeded_peaks.propagation import (
    HALF_GATE_PROXIMITY,
    Solution,
    find_repeated_classes,
)

_PRIOR_SEED_COUNT = 10  # From this many seeds, cross-validation outweighs the graph's features.
_SKILL_RANGE = 0.005, 0.995


def compute_skill(probabilities: FloatArray | float, class_count: int) -> FloatArray:
    """Rescale probabilities from 0 at chance to 1 at certainty."""
    return np.clip((np.asarray(probabilities) * class_count - 1) / max(class_count - 1, 1), 0, 1)


def compute_log_odds(skills: FloatArray | float) -> FloatArray:
    return logit(np.clip(skills, *_SKILL_RANGE))


def extract_features(
    graph: MultilevelGraph, solution: Solution, seeds: Seeds, user_seed_count: int
) -> Features:
    """Return a value for the whole fit, or one for each supernode, under each name.

    `seeds` are those of `solution`. The first `user_seed_count` are the user's labels.
    """
    class_count = seeds.class_count
    view = graph.views[-1]
    fractions = view.graph.masses / view.graph.masses.sum()
    labels = solution.top.labels[:, 0]
    class_fractions = np.bincount(labels, fractions, class_count)
    sources = get_edge_sources(view.transitions)
    is_same = labels[sources] == labels[view.transitions.indices]
    features: Features = {
        "has mixtures": solution.mixtures is not None,
        "is whitened": graph.whitened is not None,
        "is blended": graph.is_blended,
        "points per class": np.log(np.clip(graph.point_count / class_count, 10, 1000)),
        "dimension": np.log(np.clip(graph.points.dimension, 2, 20)),
        "class count": np.log(np.clip(class_count, 2, 100)),
        "class balance": entr(class_fractions).sum() / np.log(max(class_count, 2)),
        "seeds per class": np.log(np.clip(user_seed_count / class_count, 1, 30)),
        "class size": np.log(np.clip(class_fractions[labels] * class_count, 0.1, 10)),
        "proximity": np.log(np.clip(solution.proximities, HALF_GATE_PROXIMITY, 10)),
    }
    # Each is the probability, by one classifier or several, of each supernode's leading class.
    supports = {
        "confidence": solution.top.compute_confidence(class_count),
        "agreement": _compute_agreement(solution.votes, labels),
        "purity": np.bincount(sources, view.transitions.data * is_same, len(labels)),
    }
    # Each is the probability of each seed's class, by a classifier that hardly depends on it.
    own, best = solution.held_out
    outcomes: Features = {"held-out accuracy": own >= best, "held-out probability": own}
    can_halve = find_repeated_classes(seeds).any()
    if can_halve and class_count <= MAX_COLUMN_COUNT:
        halves = seeds.map_nodes(view.core_nodes).split_in_halves()
        first, second = (
            votes[view.core_nodes]
            for votes in classify_by_currents(view.core, graph.point_count, halves)
        )
        supports["graph halves"] = _compute_agreement([first, second], labels)
        is_in_first = halves[0].weights > halves[1].weights
        predicted = np.where(is_in_first, second[seeds.nodes], first[seeds.nodes])
        outcomes["other half"] = predicted == seeds.labels
    if (mixtures := solution.mixtures) is not None:
        supports["nearest mean"] = _compute_agreement([mixtures.nearest_mean], labels)
        if can_halve:
            supports["halves"] = _compute_agreement(mixtures.half_votes, labels)
        is_leading = mixtures.candidates == labels[:, None]
        is_own = mixtures.candidates[seeds.nodes] == seeds.labels[:, None]
        for name, probabilities in ("centroid", mixtures.centroid), ("gaussian", mixtures.gaussian):
            supports[name] = np.einsum("ij,ij->i", probabilities, is_leading)
            outcomes[f"{name} of seeds"] = (probabilities[seeds.nodes] * is_own).sum(axis=1)
        features["margin"] = np.log1p(mixtures.margins) * (2 * supports["gaussian"] - 1)
        features["mean margin"] = fractions @ np.log1p(mixtures.margins)

    for name, values in supports.items():
        by_class = np.bincount(labels, fractions * values)[labels] / class_fractions[labels]
        for scope, means in ("node", values), ("class", by_class), ("mean", fractions @ values):
            skills = compute_skill(means, class_count)
            features[f"{scope} {name}"] = compute_log_odds(0.02 + 0.97 * skills)
    return features | _summarize_outcomes(outcomes, seeds.select(np.arange(user_seed_count)))


def _compute_agreement(votes: list[IntArray], labels: IntArray) -> FloatArray:
    return np.mean([classes == labels for classes in votes], axis=0)


def _summarize_outcomes(outcomes: Features, user_seeds: Seeds) -> Features:
    """Return how well the user's seeds predict each other. Few seeds give values near 0."""
    tested = np.flatnonzero(find_repeated_classes(user_seeds))
    weight = len(tested) / (len(tested) + _PRIOR_SEED_COUNT)
    features: Features = {"test weight": weight}
    for name, values in outcomes.items():
        skill = compute_skill(values[tested].sum() / max(len(tested), 1), user_seeds.class_count)
        features[name] = weight * compute_log_odds((len(tested) * skill + 1) / (len(tested) + 2))
    return features
