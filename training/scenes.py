"""Random labelled data sets of every kind that AutoPeaks should handle."""

import numpy as np
from scipy.spatial import KDTree
from sklearn.decomposition import PCA

from crestline.arrays import FloatArray, IntArray
from training import shapes
from training.layouts import make_layout
from training.shapes import Parts, Random, draw_log_uniform, draw_sizes

type Scene = tuple[FloatArray, IntArray]  # Points, and labels from 1.


def join_parts(parts: Parts) -> Scene:
    return np.vstack(parts), np.repeat(np.arange(1, len(parts) + 1), [len(p) for p in parts])


def draw_row_count(rng: Random, minimum: int, maximum: int) -> int:
    """Return a size that is small in most draws, since those are quick to process."""
    upper = maximum if rng.random() < 0.13 else min(maximum, 4000)
    return round(draw_log_uniform(rng, minimum, max(upper, 1.5 * minimum)))


def draw_wide_row_count(rng: Random, minimum: int, dimension: int) -> int:
    """Return a size that, in a few draws, is large enough for wide data to have basins."""
    if dimension <= 32 and rng.random() < 0.1:
        return round(draw_log_uniform(rng, 15_000, 40_000))
    return draw_row_count(rng, minimum, 5000)


def make_shape_scene(rng: Random) -> Scene:
    dimension = rng.choice([2, 2, 2, 2, 2, 2, 3, 3, 4])
    cluster_count = 1 if rng.random() < 0.06 else int(2 + 22 * rng.random() ** 3)
    row_count = draw_row_count(rng, max(120, 30 * cluster_count), 120_000)
    sizes = draw_sizes(rng, row_count, cluster_count)
    is_even = rng.random() < 0.3
    if 1 < cluster_count < 6 and rng.random() < 0.25:
        parts = shapes.make_interleaved(rng, sizes, is_even)
    else:
        parts = shapes.make_packed_shapes(rng, sizes, dimension, is_even)
    points, labels = join_parts(parts)
    return shapes.warp_points(rng, points) if rng.random() < 0.35 else points, labels


def make_mixture_scene(rng: Random) -> Scene:
    dimension = rng.choice([1, 2, 2, 2, 2, 2, 3, 3, 4, 5, 7, 10])
    cluster_count = int(2 + (4 if dimension == 1 else 40) * rng.random() ** 4)
    if dimension in (2, 3) and rng.random() < 0.16:
        cluster_count = round(draw_log_uniform(rng, 25, 400))
    row_count = draw_row_count(rng, max(60, 25 * cluster_count), 300_000 // dimension**1.5 * 3)
    if cluster_count >= 25:
        row_count = round(min(cluster_count * draw_log_uniform(rng, 25, 1500), 200_000))
    return join_parts(
        shapes.make_mixture(rng, draw_sizes(rng, row_count, cluster_count), dimension)
    )


def make_large_mixture_scene(rng: Random) -> Scene:
    """Return so many rows for each cluster that even a shallow valley is beyond doubt."""
    sizes = draw_sizes(rng, round(draw_log_uniform(rng, 2e4, 4e5)), rng.integers(2, 25))
    return join_parts(shapes.make_mixture(rng, sizes, rng.choice([2, 2, 2, 3])))


def make_cloud_scene(rng: Random) -> Scene:
    dimension = rng.choice([1, 1, 2, 2, 2, 2, 3, 3, 4, 5, 6, 8, 12, 20, 35, 64, 128, 300])
    row_count = draw_row_count(rng, 40, 300_000 if dimension < 4 else 25_000)
    if dimension < 4 and rng.random() < 0.12:
        row_count = round(draw_log_uniform(rng, 4000, 200_000))
    return join_parts([shapes.make_single_cloud(rng, row_count, dimension)])


def make_embedding_scene(rng: Random) -> Scene:
    """Return classes that each vary within a few directions of a space of many columns."""
    dimension = round(draw_log_uniform(rng, 10, 200))
    cluster_count = round(draw_log_uniform(rng, 2, 80))
    row_count = round(draw_log_uniform(rng, max(150, 25 * cluster_count), 4000))
    rank = round(draw_log_uniform(rng, 2, 25))
    separation = draw_log_uniform(rng, 3, 12) / np.sqrt(2 * dimension)
    variation = draw_log_uniform(rng, 0.3, 2.5) * separation
    lumpiness = rng.choice([0, 0, 0.5, 0.8])
    relatedness = rng.choice([0, 0.7, 1.5])
    families = rng.normal(size=(max(cluster_count // 4, 2), dimension))
    shared_axes = rng.normal(size=(rank, dimension)) * rng.choice([0, 1, 2])
    parts = []
    for count in draw_sizes(rng, row_count, cluster_count, min_size=6):
        latent = rng.normal(size=(count, rank))
        lumps = rng.normal(size=(rng.integers(2, 3 + count // 12), rank))
        latent = lumpiness * rng.choice(lumps, count) + np.sqrt(1 - lumpiness**2) * latent
        bend = np.sin(latent @ rng.normal(0, 1 / np.sqrt(rank), (rank, rank)))
        axes = rng.normal(size=(2, rank, dimension))
        offsets = (latent @ (axes[0] + shared_axes) + bend @ axes[1]) / np.sqrt(2 * rank)
        center = rng.normal(size=dimension) + relatedness * rng.choice(families)
        noise = rng.normal(size=(count, dimension)) * rng.lognormal(0, 0.2, (count, 1))
        parts.append(separation * center + variation * offsets + noise * rng.lognormal(-0.3, 0.2))
    points, labels = join_parts(parts)
    points *= (1 + np.arange(dimension) / 8) ** -rng.choice([0, 0.25, 0.5])
    if rng.random() < 0.4:
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points, labels


def make_blob_scene(rng: Random) -> Scene:
    """Return plain Gaussian clusters in many columns, some of them very small or tight."""
    dimension = round(draw_log_uniform(rng, 4, 128))
    cluster_count = round(draw_log_uniform(rng, 2, 25))
    row_count = draw_wide_row_count(rng, max(40, 15 * cluster_count), dimension)
    separation = draw_log_uniform(rng, 5, 60) / np.sqrt(2 * dimension)
    scales = rng.lognormal(0, rng.choice([0, 0, 0.4]), cluster_count)
    scales[0] *= 1e-3 if rng.random() < 0.25 else 1
    sizes = draw_sizes(rng, row_count, cluster_count, min_size=8)
    return join_parts(
        [
            separation * rng.normal(size=dimension) + rng.normal(0, scale, (count, dimension))
            for count, scale in zip(sizes, scales, strict=True)
        ]
    )


def make_table_scene(rng: Random) -> Scene:
    """Return a latent class model with correlated measurements and indicator columns."""
    cluster_count = int(2 + 8 * rng.random() ** 2.5)
    sizes = draw_sizes(rng, draw_wide_row_count(rng, 40 * cluster_count, 30), cluster_count)
    labels = np.repeat(np.arange(cluster_count), sizes)
    variety_count = rng.choice([1, 1, 1, 2, 4, 8])  # Of each class, with levels of its own.
    varieties = labels * variety_count + rng.integers(variety_count, size=len(labels))
    numeric_count = rng.choice([0, 2, 3, 4, 6, 9, 15, 25])
    category_count = rng.choice([0, 0, 1, 2, 4, 8]) if numeric_count else rng.integers(5, 22)
    columns = []
    if numeric_count:
        centers = shapes.place_centers(rng, cluster_count, numeric_count, rng.uniform(2.4, 5))
        noise = shapes.draw_blob(
            rng, rng.choice(["gaussian", "skewed"]), len(labels), numeric_count, False
        )
        values = centers[labels] + noise / 0.42 * rng.lognormal(0, 0.25, centers.shape)[labels]
        factors = rng.normal(0, rng.choice([0, 0.5, 1]), (rng.integers(1, 3), numeric_count))
        values += rng.normal(size=(len(labels), len(factors))) @ factors
        values /= values.std(axis=0)
        is_rating = rng.random(numeric_count) < rng.choice([0, 0, 0.2, 1]) * (numeric_count > 6)
        steps = rng.uniform(0.4, 1.5, numeric_count)
        columns.append(np.where(is_rating, steps * np.round(values / steps), values))
    concentration = draw_log_uniform(rng, 0.15, 1)
    for _ in range(category_count):
        level_count = rng.integers(2, 6)
        probabilities = rng.dirichlet(np.full(level_count, concentration), cluster_count)
        probabilities = probabilities.repeat(variety_count, axis=0)
        if variety_count > 1 and rng.random() < 0.6:
            probabilities = rng.multinomial(1, probabilities)
        is_related = rng.random() < 0.8
        cumulative = probabilities.cumsum(axis=1)[varieties * is_related]
        levels = (rng.random((len(labels), 1)) > cumulative[:, :-1]).sum(axis=1)
        columns.append(np.eye(level_count)[levels] * (1 if is_related else 0.3))
    return np.hstack(columns), labels + 1


def make_histogram_scene(rng: Random) -> Scene:
    """Return many rows on a fine grid, so that their weights and not their spacing show density."""
    sizes = draw_sizes(rng, round(draw_log_uniform(rng, 2e4, 2e5)), rng.choice([1, 2, 2, 3, 5]))
    points, labels = join_parts(shapes.make_mixture(rng, sizes, 2))
    return np.round(points / draw_log_uniform(rng, 0.04, 0.12)), labels


def make_curve_scene(rng: Random) -> Scene:
    """Return thin curves, along which chance leaves gaps, or one strip of any proportions."""
    if rng.random() < 0.5:
        sides = [draw_log_uniform(rng, 3, 60), *np.ones(rng.choice([1, 1, 2]))]
        shape = draw_row_count(rng, 100, 50_000), len(sides)
        return join_parts(
            [sides * (rng.random(shape) if rng.random() < 0.6 else rng.normal(size=shape))]
        )
    sizes = draw_sizes(rng, round(draw_log_uniform(rng, 600, 200_000)), rng.integers(1, 5), 150)
    width = draw_log_uniform(rng, 3e-4, 0.02)
    curves = [shapes.trace_curve(rng, rng.choice(shapes.CURVE_KINDS[:5])) for _ in sizes]
    parts = [
        shapes.thicken_curve(rng, c, n, 2, width, False) for c, n in zip(curves, sizes, strict=True)
    ]
    return join_parts([part + np.array([0, 3.6 * index]) for index, part in enumerate(parts)])


def make_layout_scene(rng: Random) -> Scene:
    points, labels = make_embedding_scene(rng)
    return make_layout(
        rng, PCA(min(points.shape[1], 30), random_state=0).fit_transform(points)
    ), labels


def add_contamination(rng: Random, scene: Scene) -> Scene:
    """Sometimes add background points, strays or a small remote cluster, or round the values."""
    points, labels = scene
    low = points.min(axis=0)
    high = points.max(axis=0)
    extra = np.empty((0, points.shape[1]))
    draw = rng.random()
    if draw < 0.13 and labels.max() > 1:
        extra = rng.uniform(low, high, (int(len(points) * rng.uniform(0.02, 0.25)), len(low)))
    elif draw < 0.25:
        extra = rng.normal((low + high) / 2, high - low, (rng.integers(1, 5), len(low)))
    elif draw < 0.31 and len(points) > 1000:
        radius = np.linalg.norm(high - low)
        center = (low + high) / 2 + radius * shapes.draw_direction(rng, len(low))
        small = rng.normal(center, radius / 100, (round(draw_log_uniform(rng, 8, 200)), len(low)))
        return np.vstack([points, small]), np.append(labels, np.full(len(small), labels.max() + 1))
    elif draw < 0.38 and len(low) <= 4:
        spread = np.median([points[labels == label].std(axis=0).min() for label in set(labels)])
        step = max(spread, 1e-9) * draw_log_uniform(rng, 0.08, 0.9)
        return np.round(points / step), labels
    elif draw < 0.44 and len(low) <= 3:  # Pixel coordinates, which are more even than chance.
        spacings = KDTree(points).query(points[:: len(points) // 200 + 1], 2)[0][:, 1]
        step = max(np.median(spacings), 1e-9) * rng.uniform(0.5, 2)
        return np.round(points / step), labels
    # A point that belongs to no cluster should join the nearest one, not form a cluster.
    stride = len(points) // 5000 + 1
    nearest = KDTree(points[::stride]).query(extra)[1]
    return np.vstack([points, extra]), np.append(labels, labels[::stride][nearest])


GENERATORS = {
    make_shape_scene: 0.29,
    make_mixture_scene: 0.165,
    make_large_mixture_scene: 0.025,
    make_cloud_scene: 0.22,
    make_curve_scene: 0.06,
    make_histogram_scene: 0.02,
    make_embedding_scene: 0.07,
    make_layout_scene: 0.025,
    make_blob_scene: 0.035,
    make_table_scene: 0.09,
}


def make_scene(seed: int) -> tuple[str, Scene]:
    """Return the name of a randomly chosen generator, and a scene from it."""
    rng = np.random.default_rng(seed)
    generator = list(GENERATORS)[rng.choice(len(GENERATORS), p=list(GENERATORS.values()))]
    scene = generator(rng)
    if scene[0].shape[1] <= 10 and generator is not make_histogram_scene:
        scene = add_contamination(rng, scene)
    return generator.__name__.split("_")[1], scene
