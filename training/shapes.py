"""Generated clusters in few dimensions: drawn shapes, mixtures and featureless clouds."""

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import ortho_group, qmc

from crestline.arrays import FloatArray, IntArray

type Parts = list[FloatArray]  # The points of each cluster.
type Random = np.random.Generator

BLOB_KINDS = "gaussian", "ellipse", "heavy tail", "disc", "box", "skewed"
CURVE_KINDS = "strip", "arc", "ring", "wave", "spiral", "path"


def draw_log_uniform(rng: Random, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_rotation(rng: Random, dimension: int) -> FloatArray:
    return ortho_group.rvs(dimension, random_state=rng) if dimension > 1 else np.ones((1, 1))


def draw_direction(rng: Random, dimension: int) -> FloatArray:
    direction = rng.normal(size=dimension)
    return direction / np.linalg.norm(direction)


def draw_sizes(rng: Random, row_count: int, cluster_count: int, min_size: int = 12) -> IntArray:
    shares = rng.lognormal(0, rng.choice([0, 0, 0.3, 0.7, 1.2]), cluster_count)
    return np.maximum(row_count * shares / shares.sum(), min_size).astype(int)


def draw_unit_cube(rng: Random, count: int, sides: FloatArray, is_even: bool) -> FloatArray:
    """Fill the unit cube, at random or as evenly as a person draws, for a box with `sides`."""
    if not is_even:
        return rng.random((count, len(sides)))
    if rng.random() < 0.5 or len(sides) > 3:
        return qmc.Halton(len(sides), rng=rng).random(count)
    steps = np.maximum(np.round(sides * (count / sides.prod()) ** (1 / len(sides))), 1)
    cells = np.indices(steps.astype(int)).reshape(len(sides), -1).T
    return (cells + 0.5 + rng.normal(0, rng.uniform(0.02, 0.3), cells.shape)) / steps


def draw_blob(rng: Random, kind: str, count: int, dimension: int, is_even: bool) -> FloatArray:
    """Return a convex cluster with a radius of about 1."""
    scales = np.exp(rng.uniform(-1.2, 0.5, dimension))
    normal = rng.normal(0, 0.42, (count, dimension))
    match kind:
        case "gaussian":
            return normal
        case "ellipse":
            return normal * scales
        case "heavy tail":
            degrees = rng.uniform(3, 7)
            return normal / np.sqrt(rng.chisquare(degrees, (count, 1)) / degrees)
        case "skewed":
            shape = rng.uniform(1.5, 6)
            return 0.42 * (rng.gamma(shape, size=normal.shape) - shape) / np.sqrt(shape)
        case "disc" if dimension <= 3:
            cube = 2 * draw_unit_cube(rng, round(count * 1.38**dimension / 1.4), scales**0, is_even)
            return (cube - 1)[np.linalg.norm(cube - 1, axis=1) < 1] * scales**0.4
    return (2 * draw_unit_cube(rng, count, scales, is_even) - 1) * scales


def trace_curve(rng: Random, kind: str) -> FloatArray:
    """Return 200 vertices of a plane curve, as complex numbers."""
    time = np.linspace(0, 1, 200)
    match kind:
        case "strip":
            return rng.uniform(2, 4) * time + 0j
        case "arc":
            return np.exp(1j * rng.uniform(2, 5.3) * time)
        case "ring":
            return np.exp(2j * np.pi * time)
        case "wave":
            return 3 * time + 0.4j * np.sin(rng.uniform(3, 13) * time)
        case "spiral":
            return (0.3 + 1.3 * time) * np.exp(1j * rng.uniform(6, 12) * time)
    return np.cumsum(0.02 * np.exp(1j * np.cumsum(rng.normal(rng.normal(0, 0.01), 0.13, 200))))


def thicken_curve(
    rng: Random, curve: FloatArray, count: int, dimension: int, width: float, is_even: bool
) -> FloatArray:
    """Return points in a band along `curve`, with a standard deviation of `width` across it."""
    length = np.abs(np.diff(curve)).sum()
    along, across = draw_unit_cube(rng, count, np.array([length, 3.5 * width]), is_even).T
    if not is_even and rng.random() < 0.35:
        along = rng.beta(*rng.uniform(0.7, 2.5, 2), len(along))
    points = rng.normal(0, width, (len(along), dimension))
    vertices = np.linspace(0, 1, len(curve))
    positions = np.interp(along, vertices, curve)
    if is_even or rng.random() < 0.35:
        tangents = np.interp(along, vertices, np.gradient(curve))
        positions += 3.5j * width * (across - 0.5) * tangents / np.abs(tangents)
        points[:, :2] = 0
    points[:, :2] += np.column_stack([positions.real, positions.imag])
    return points


def make_interleaved(rng: Random, sizes: IntArray, is_even: bool) -> Parts:
    """Return curves one unit apart that wind round or beside each other."""
    time = np.linspace(0, 1, 200)
    span = rng.uniform(3, 10)
    frequency = rng.uniform(0, 8)
    inner_radius = rng.choice([0.01, 0.7])
    width = draw_log_uniform(rng, 0.01, 0.2)
    kind = rng.integers(4)
    parts = []
    for label, count in enumerate(sizes):
        turn = np.exp(1j * (span * time + 2 * np.pi * label / len(sizes)))
        moon = np.cos(np.pi * time) + label + 0.4 * (label // 2)
        curve = [
            (label + inner_radius) * np.exp(2j * np.pi * time),
            (1.5 + span * time) * len(sizes) / (2 * np.pi) * turn,
            span * time + 1j * (label + 0.4 * np.sin(frequency * time)),
            1.6 * (moon + 1j * (-1) ** label * (np.sin(np.pi * time) - 0.25)),
        ][kind]
        parts.append(thicken_curve(rng, curve, max(count, 70), 2, width, is_even))
    return parts


def make_packed_shapes(rng: Random, sizes: IntArray, dimension: int, is_even: bool) -> Parts:
    """Return shapes that are each moved outward until few points overlap the earlier ones."""
    kinds = rng.choice(BLOB_KINDS + CURVE_KINDS * (rng.random() < 0.65), rng.integers(1, 6))
    max_overlap = rng.choice([0, 0, 0.005, 0.015, 0.04, 0.08])
    scale_deviation = rng.choice([0, 0.3, 0.7])
    size_exponent = rng.choice([0, 1 / dimension])
    extra_gap = rng.choice([0, 0, 0.1, 0.4, 2])
    width = draw_log_uniform(rng, 0.02, 0.22)
    parts: Parts = []
    for count in sizes:
        kind = rng.choice(kinds if count >= 60 else BLOB_KINDS)
        if kind in BLOB_KINDS:
            part = draw_blob(rng, kind, count, dimension, is_even)
        else:
            part = thicken_curve(rng, trace_curve(rng, kind), count, dimension, width, is_even)
        part = (part - part.mean(axis=0)) @ draw_rotation(rng, dimension)
        part *= rng.lognormal(0, scale_deviation) * (count / sizes.mean()) ** size_exponent
        if parts:
            direction = draw_direction(rng, dimension)
            part += parts[rng.integers(len(parts))].mean(axis=0)
            distance = _find_clear_distance(rng, part, np.vstack(parts), direction, max_overlap)
            part += direction * (distance + extra_gap * rng.exponential())
        parts.append(part)
    return parts


def _find_clear_distance(
    rng: Random, part: FloatArray, placed: FloatArray, direction: FloatArray, max_overlap: float
) -> float:
    stride = len(part) // 250 + 1
    probes = rng.permutation(part)[::stride]
    tree = KDTree(placed[:: min(stride, len(placed) // 1000 + 1)])
    spacing = np.quantile(KDTree(probes).query(probes, min(4, len(probes)))[0][:, -1], 0.75)
    distance = 0.0
    while True:
        nearest = tree.query(probes + distance * direction, distance_upper_bound=spacing)[0]
        overlap_count = np.isfinite(nearest).sum()
        if overlap_count <= max_overlap * min(len(probes), 2 * tree.n):
            return distance
        distance += max(spacing, 0.05) * (0.5 + 4 * overlap_count / len(probes))


def place_centers(rng: Random, count: int, dimension: int, separation: float) -> FloatArray:
    """Return centers at least `separation` apart: on a grid, in a chain, or in a clump."""
    if dimension > 1 and count >= 4 and rng.random() < 0.25:
        side = int(np.ceil(np.sqrt(count)))
        cells = np.indices((side, side)).reshape(2, -1).T[:count]
        return np.pad(cells * separation * 1.1, ((0, 0), (0, dimension - 2)))
    if dimension > 1 and count >= 4 and rng.random() < 0.2:
        headings = np.sin(np.arange(count) * rng.uniform(0.02, 0.5) + rng.uniform(0, 6))
        chain = np.cumsum(np.exp(1.3j * headings) * separation * rng.uniform(1.1, 1.6, count))
        return np.pad(np.column_stack([chain.real, chain.imag]), ((0, 0), (0, dimension - 2)))
    centers = np.zeros((1, dimension))
    slack = rng.choice([1.2, 1.5, 3])
    while len(centers) < count:
        step = draw_direction(rng, dimension) * separation * rng.uniform(1, slack)
        center = centers[rng.integers(len(centers))] + step
        if np.linalg.norm(centers - center, axis=1).min() >= separation:
            centers = np.vstack([centers, center])
    return centers


def make_mixture(rng: Random, sizes: IntArray, dimension: int) -> Parts:
    """Return blobs whose centers are at least 2.6 standard deviations apart."""
    separation = 0.42 * (
        draw_log_uniform(rng, 2.6, 6) if rng.random() < 0.8 else rng.uniform(6, 12)
    )
    kind = rng.choice(["gaussian", "gaussian", "ellipse", "heavy tail", "skewed", "box"])
    separation *= 1.4 if kind == "box" else 1
    deviation = rng.choice([0, 0, 0.2, 0.4])
    parts = []
    for center, count in zip(
        place_centers(rng, len(sizes), dimension, separation), sizes, strict=True
    ):
        blob = draw_blob(rng, kind, count, dimension, False) @ draw_rotation(rng, dimension)
        parts.append(center + blob * rng.lognormal(-deviation, deviation))
    return parts


def make_single_cloud(rng: Random, count: int, dimension: int) -> FloatArray:
    """Return one cloud with no clusters in it, of any proportions."""
    shape = count, dimension
    kind = rng.choice(5, p=[0.42, 0.36, 0.08, 0.07, 0.07])
    points = rng.random(shape) if kind == 1 else rng.normal(size=shape)
    if kind == 2:
        points /= np.sqrt(rng.chisquare(rng.uniform(3, 8), (count, 1)))
    elif kind == 3:
        points = rng.gamma(rng.uniform(1, 5), size=shape)
    elif kind == 4 and dimension > 1:  # A ball, or the sphere of unit vectors.
        radii = rng.random((count, 1)) ** (rng.integers(2) / dimension)
        points *= radii / np.linalg.norm(points, axis=1, keepdims=True)
    match rng.integers(5):
        case 0 | 1:
            points[:, 0] *= draw_log_uniform(rng, 2, 40)
        case 2:
            points *= np.arange(1, dimension + 1) ** -rng.uniform(0.2, 1.2)
    return points


def warp_points(rng: Random, points: FloatArray) -> FloatArray:
    """Apply a smooth map that bends the shapes and varies their density."""
    frequencies = rng.normal(0, rng.choice([0.7, 2]), (points.shape[1], 6))
    amplitudes = rng.normal(0, 0.17, (6, points.shape[1]))
    amplitudes /= np.linalg.norm(frequencies, axis=0)[:, None]
    return points + np.sin(points @ frequencies + rng.uniform(0, 2 * np.pi, 6)) @ amplitudes
