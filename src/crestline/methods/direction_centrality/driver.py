"""Direction-centrality clustering on any backend."""

from typing import NamedTuple

import numpy as np

from crestline.methods.backend import Backend, PointArray, sample_indices
from crestline.methods.conditioning import condition_points
from crestline.methods.direction_centrality import corrections
from crestline.methods.direction_centrality.boundaries import (
    SCORE_TOLERANCE,
    BoundaryClusters,
    compute_quantile_index,
)
from crestline.methods.direction_centrality.centrality import CentralityScores, compute_centrality
from crestline.methods.direction_centrality.count_curve import RatioSweep
from crestline.methods.direction_centrality.denoising import NOISE_SCORES
from crestline.methods.direction_centrality.selection import (
    SAMPLE_SIZE,
    list_neighbor_counts,
    make_consecutive,
    select_sweep_and_ratio,
)
from crestline.methods.direction_centrality.separation import SeparationGraph
from crestline.methods.labels import renumber_clusters
from crestline.methods.local_backend import LocalBackend

_MIN_POINTS_FOR_SAMPLING = 4 * SAMPLE_SIZE
_MIN_VALIDITY_GAIN = 0.2  # Separating two of three equal clusters gains about 0.45.


class Options(NamedTuple):
    """The parameters of `DirectionCentrality` that the driver reads."""

    n_clusters: int | None
    n_neighbors: int | None
    ratio: float | None
    measure: str
    linking: str
    denoise: str | None
    noise_ratio: float


class Result(NamedTuple):
    scores: CentralityScores  # Of the original points, for the selected neighbor count.
    ratio: float
    centrality: PointArray  # The scores that defined the clusters.
    clusters: BoundaryClusters  # Numbered by descending weight.


def find_clusters(
    backend: Backend, options: Options, scores: CentralityScores | None = None
) -> Result:
    """Cluster the points, reusing `scores` if they are given.

    With `options.ratio` this is the published method. Without it the points are conditioned first,
    and the clusters are corrected afterwards.
    """
    if options.ratio is not None:
        return _select_clusters(backend, options, scores)
    points = condition_points(backend, options.n_clusters or 1)
    if points.is_identity:
        return _find_corrected_clusters(backend, options, scores)
    derived = _find_corrected_clusters(points.backend, options, None)
    if scores is None:
        (scores,) = _score_candidates(backend, options._replace(n_neighbors=derived.scores.k))
    labels, count, interior, reach = derived.clusters
    labels = renumber_clusters(backend, points.lift(labels), count)[0]
    clusters = BoundaryClusters(labels, count, points.lift(interior), points.lift(reach))
    return Result(scores, derived.ratio, points.lift(derived.centrality), clusters)


def _find_corrected_clusters(
    backend: Backend, options: Options, scores: CentralityScores | None
) -> Result:
    repeated = corrections.find_repeated_points(backend)
    n_clusters = options.n_clusters
    if n_clusters is not None and len(repeated):
        is_small = backend.point_count <= corrections.MAX_POINTS_WITHOUT_INTERIOR
        if n_clusters == len(repeated) if is_small else n_clusters > len(repeated):
            options = options._replace(n_clusters=max(n_clusters - len(repeated), 1))
        else:
            repeated = repeated[:0]
    result = _select_clusters(backend, options, scores)
    labels, count, *_ = result.clusters
    if n_clusters is None:
        labels, count = corrections.merge_fragments(backend, labels, count)
        if improved := _cluster_sample(backend, options, result.scores, labels):
            result = improved
            labels, count, *_ = result.clusters
    if len(repeated):
        labels, count = corrections.split_off_points(backend, labels, count, repeated)
    if n_clusters is not None and not len(repeated):
        return result
    labels = renumber_clusters(backend, labels, count)[0]
    # A cluster that consisted of repeated points is now empty, and so comes last.
    count = int(max(backend.collect_points(np.max, labels))) + 1
    if n_clusters not in (None, count):
        return _select_clusters(backend, options._replace(n_clusters=n_clusters), scores)
    return result._replace(clusters=result.clusters._replace(labels=labels, cluster_count=count))


def _cluster_sample(
    backend: Backend, options: Options, scores: CentralityScores, labels: PointArray
) -> Result | None:
    """Cluster a sample of large data, and return the result if it is clearly better than `labels`.

    In a dense sample of a smooth distribution, `k` neighbors span too little distance to show a
    density gradient, so a valley has no boundary points. In a sparser sample it has.
    """
    is_automatic = options.n_neighbors is None and options.denoise is None
    if not is_automatic or backend.point_count < _MIN_POINTS_FOR_SAMPLING:
        return None
    indices = sample_indices(backend.point_count, SAMPLE_SIZE)
    sample = LocalBackend.from_index(backend.gather_index(indices))
    result = _select_clusters(sample, options._replace(n_neighbors=scores.k), None)
    sample_labels, count, interior, reach = result.clusters
    sample_labels, count = corrections.merge_fragments(sample, sample_labels, count)
    graph = SeparationGraph(sample.index)
    current, candidate = (
        graph.measure_separation(make_consecutive(own)).compute_information()
        for own in (backend.gather_points(indices, labels)[0], sample_labels)
    )
    # Clusters that are too many for the sample to show have a negative score there.
    if candidate < max(current, 0) + _MIN_VALIDITY_GAIN:
        return None
    nearest = backend.map_points(np.ravel, backend.query_sample(indices, 1)[1])
    labels, interior, reach, centrality = (
        backend.map_points(values.take, nearest)
        for values in (sample_labels, interior, reach, result.centrality)
    )
    return Result(
        scores, result.ratio, centrality, BoundaryClusters(labels, count, interior, reach)
    )


def _score_candidates(backend: Backend, options: Options) -> list[CentralityScores]:
    """Return the centrality scores for each neighbor count that the options allow."""
    counts = list_neighbor_counts(backend.point_count, options.n_clusters)
    if options.n_neighbors is not None:
        counts = [int(options.n_neighbors)]
    if options.denoise is None or backend.point_count == 1:
        return compute_centrality(backend, options.measure, counts)
    counts = [min(k, backend.point_count - 1) for k in counts]
    return [_score_without_noise(backend, k, options.denoise, options) for k in counts]


def _score_without_noise(
    backend: Backend, k: int, denoise: str, options: Options
) -> CentralityScores:
    """Exclude at most `noise_ratio` of the points, and score the others among themselves."""

    def score_subset(subset: Backend) -> tuple[str, PointArray]:
        (scores,) = compute_centrality(subset, options.measure, [k])
        return scores.measure, scores.values

    noise_scores = NOISE_SCORES[denoise](backend, k)
    rank = compute_quantile_index(1 - float(options.noise_ratio), backend.point_count)
    limit = backend.select_order_statistics(noise_scores, [rank])[0] + SCORE_TOLERANCE
    is_kept = backend.map_points(lambda scores: scores <= limit, noise_scores)
    return CentralityScores(k, *backend.map_subset(is_kept, score_subset))


def _select_clusters(backend: Backend, options: Options, scores: CentralityScores | None) -> Result:
    """Select the scores and the ratio, unless they are given, and link the points."""
    candidates = _score_candidates(backend, options) if scores is None else [scores]
    greedy = options.linking == "greedy"
    sweeps = [RatioSweep(backend, candidate.values, greedy) for candidate in candidates]
    position, ratio = select_sweep_and_ratio(sweeps, options.ratio, options.n_clusters)
    clusters = sweeps[position].cut_at_ratio(ratio)
    labels = renumber_clusters(backend, clusters.labels, clusters.cluster_count)[0]
    scores = candidates[position]
    return Result(scores, ratio, scores.values, clusters._replace(labels=labels))
