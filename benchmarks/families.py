"""Generated clustering problems, each a function from a random generator to a list of clusters.

None of them is used to train AutoPeaks.
"""

import numpy as np

TURN = 2 * np.pi


def draw_set(family, seed):
    """Points and their labels from 1. A family marks background rows, label 0, with a dict."""
    parts = family(np.random.default_rng(seed))
    if isinstance(parts, dict):
        parts, first = [parts["background"], *parts["clusters"]], 0
    else:
        first = 1
    return np.vstack(parts), np.repeat(np.arange(len(parts)) + first, [len(p) for p in parts])


def _draw_size(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))


def _convert_polar(radius, angle):
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def _add_noise(rng, points, deviation):
    return points + deviation * rng.standard_normal(points.shape)


def _sample_box(rng, rows, x0, y0, x1, y1):
    return rng.uniform((x0, y0), (x1, y1), (rows, 2))


def _sample_annulus(rng, rows, inner, outer, arc=TURN):
    return _convert_polar(np.sqrt(rng.uniform(inner**2, outer**2, rows)), rng.uniform(0, arc, rows))


def _sample_sphere(rng, rows, columns):
    points = rng.standard_normal((rows, columns))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _draw_rotation(rng, columns):
    return np.linalg.qr(rng.standard_normal((columns, columns)))[0]


def _draw_centers(rng, count, gap, columns=2):
    """Centres packed loosely, no two nearer than `gap`."""
    centers, side = [np.zeros(columns)], gap / 2
    while len(centers) < count:
        center, side = rng.uniform(-side, side, columns), side * 1.01
        if np.linalg.norm(np.array(centers) - center, axis=1).min() >= gap:
            centers.append(center)
    return centers


def add_background(rng, clusters, fraction):
    points = np.vstack(clusters)
    low, high = points.min(axis=0), points.max(axis=0)
    margin, rows = 0.05 * (high - low), int(len(points) * fraction / (1 - fraction))
    background = rng.uniform(low - margin, high + margin, (rows, len(low)))
    return {"clusters": clusters, "background": background}


def make_thin_rings(rng):
    rows, deviation = _draw_size(rng, 300, 1200), rng.uniform(0.02, 0.12)
    radii = range(1, rng.integers(3, 6))
    return [
        _add_noise(rng, _convert_polar(r, rng.uniform(0, TURN, rows)), deviation) for r in radii
    ]


def make_close_bands(rng):
    density, gap = _draw_size(rng, 80, 250), rng.uniform(0.2, 0.35)
    return [_sample_annulus(rng, density * (2 * r + 1), r + gap, r + 1) for r in (1, 2, 3)]


def make_spirals(rng):
    arms, rows, deviation = rng.integers(2, 4), _draw_size(rng, 300, 1500), rng.uniform(0.05, 0.22)
    steps = [np.sqrt(rng.uniform(4, 100, rows)) for _ in range(arms)]
    return [
        _add_noise(rng, _convert_polar(t, t + TURN * a / arms), deviation)
        for a, t in enumerate(steps)
    ]


def make_stripes(rng):
    rows, length, gap = _draw_size(rng, 400, 2500), rng.uniform(8, 30), rng.uniform(4.5, 7)
    return [
        np.column_stack([rng.uniform(0, length * gap, rows), rng.normal(s * gap, 1, rows)])
        for s in range(rng.integers(2, 5))
    ]


def make_crossing_rings(rng):
    rows = _draw_size(rng, 300, 1000)
    return [
        _add_noise(rng, _convert_polar(1, rng.uniform(0, TURN, rows)), 0.04)
        + np.array([1.15 * i, i % 2])
        for i in range(rng.integers(3, 6))
    ]


def make_close_tiles(rng):
    density, gap = _draw_size(rng, 100, 600), rng.uniform(2.2, 4)
    gap /= np.sqrt(density)
    tiles = [(0, 0, 1, 1), (1, 0, 3, 1), (0, 1, 2, 2), (2, 1, 3, 3), (0, 2, 2, 3)]
    return [
        _sample_box(rng, density * (c - a) * (d - b), a, b, c - gap, d - gap)
        for a, b, c, d in tiles
    ]


def make_shapes_in_noise(rng):
    unit = _draw_size(rng, 150, 700)
    along = rng.uniform(0, 9, 2 * unit)
    clusters = [
        _sample_annulus(rng, 2 * unit, 1, 1.5) + np.array([1.5, 1.5]),
        _sample_annulus(rng, unit // 2, 0, 0.55) + np.array([1.5, 1.5]),
        _sample_annulus(rng, 2 * unit, 1, 1.8, TURN / 2) + np.array([5.2, 1]),
        _sample_box(rng, unit, 4.7, 0, 5.7, 1.5),
        _sample_box(rng, unit, 7.4, 0, 8, 3),
        _sample_box(rng, unit, 8.4, 0, 9, 3),
        np.column_stack([along, 3.9 + 0.4 * np.sin(2 * along) + rng.uniform(0, 0.5, 2 * unit)]),
    ]
    return add_background(rng, clusters, rng.uniform(0.05, 0.15))


def make_blobs_in_noise(rng):
    rows = _draw_size(rng, 80, 600)
    clusters = [
        rng.normal(center, rng.uniform(0.6, 1.3), (_draw_size(rng, rows / 2, rows * 2), 2))
        for center in _draw_centers(rng, rng.integers(3, 10), 8)
    ]
    return add_background(rng, clusters, rng.uniform(0.1, 0.3))


def make_small_sets(rng):
    rows, columns = _draw_size(rng, 20, 70), rng.integers(2, 5)
    centers = _draw_centers(rng, rng.integers(2, 6), rng.uniform(4.2, 6), columns)
    return [rng.normal(c, rng.uniform(0.7, 1.1), (rows, columns)) for c in centers]


def make_touching_blobs(rng):
    rows = _draw_size(rng, 80, 400)
    centers = _draw_centers(rng, _draw_size(rng, 2, 25), rng.uniform(3.4, 4.5))
    return [rng.normal(center, 1, (rows, 2)) for center in centers]


def make_uneven_blobs(rng):
    rows = _draw_size(rng, 80, 400)
    return [
        rng.normal(0, np.exp(rng.uniform(-1.3, 0.5, 2)), (_draw_size(rng, rows / 4, rows * 4), 2))
        @ _draw_rotation(rng, 2)
        + center
        for center in _draw_centers(rng, rng.integers(3, 9), 5.5)
    ]


def make_bridged_discs(rng):
    rows, count = _draw_size(rng, 150, 1000), rng.integers(2, 5)
    discs = [_sample_annulus(rng, rows, 0, 1) + np.array([2.4 * i, 0]) for i in range(count)]
    links = [
        _sample_box(rng, rows // 40, 2.4 * i - 1.4, -0.1, 2.4 * i - 1, 0.1) for i in range(1, count)
    ]
    far = _sample_annulus(rng, rows // 2, 0, 0.7) + np.array([1, 3])
    return {"clusters": [*discs, far], "background": np.vstack(links)}


def make_lumpy_classes(rng):
    """A few large classes, each of many blobs that overlap."""
    rows, classes = _draw_size(rng, 40, 250), []
    for center in _draw_centers(rng, rng.integers(2, 7), 22):
        lumps = _draw_centers(rng, rng.integers(1, 9), rng.uniform(2.4, 3.4))
        parts = [rng.normal(center + c, 1, (_draw_size(rng, rows / 2, rows * 2), 2)) for c in lumps]
        classes.append(np.vstack(parts))
    return classes


def make_many_columns(rng):
    columns, rows = _draw_size(rng, 5, 40), _draw_size(rng, 50, 400)
    scale, gap = 0.85 ** np.arange(columns), rng.uniform(3.5, 5.5)
    return [
        (rng.standard_normal((_draw_size(rng, rows / 2, rows * 2), columns)) * scale)
        @ _draw_rotation(rng, columns)
        + np.pad(center, (0, columns - 4))
        for center in _draw_centers(rng, rng.integers(2, 8), gap, 4)
    ]


def make_skewed_table(rng):
    columns, rows = rng.integers(4, 10), _draw_size(rng, 60, 250)
    return [
        np.exp(0.25 * rng.normal(center, 1, (_draw_size(rng, rows / 2, rows * 2), columns)))
        for center in _draw_centers(rng, rng.integers(2, 5), rng.uniform(4, 5.5), columns)
    ]


def make_face(rng):
    rows = _draw_size(rng, 80, 400)
    return [
        _add_noise(rng, _convert_polar(5, rng.uniform(0, TURN, 4 * rows)), 0.08),
        rng.normal((-2, 1.5), 0.3, (rows, 2)),
        rng.normal((2, 1.5), 0.3, (rows, 2)),
        _add_noise(rng, _convert_polar(3, rng.uniform(3.7, 5.7, rows)), 0.08),
    ]


def make_moons(rng):
    rows, deviation = _draw_size(rng, 150, 1500), rng.uniform(0.05, 0.14)
    upper = _convert_polar(1, rng.uniform(0, np.pi, rows))
    lower = (1, 0.5) - _convert_polar(1, rng.uniform(0, np.pi, _draw_size(rng, rows / 2, rows * 2)))
    return [_add_noise(rng, upper, deviation), _add_noise(rng, lower, deviation)]


def make_one_giant(rng):
    """Most rows are in one cluster, round or long, with a few small ones beside it."""
    rows, length = _draw_size(rng, 1000, 8000), np.exp(rng.uniform(0, 1.8))
    giant = (
        rng.standard_normal((rows, 2)) if rng.random() < 0.5 else _sample_annulus(rng, rows, 0, 3)
    )
    return [giant * (length, 1)] + [
        rng.normal((4 * i, rng.uniform(5.5, 8)), 0.4, (_draw_size(rng, 25, rows / 8), 2))
        for i in range(rng.integers(1, 4))
    ]


def make_towns(rng):
    """Places on a map: sizes follow a power law, outskirts are long, and addresses repeat."""
    largest, places = _draw_size(rng, 2000, 8000), []
    for rank, center in enumerate(_draw_centers(rng, rng.integers(5, 15), 150), 1):
        rows = max(int(largest / rank**2), 20)
        deviation = (rows / 100) ** 0.3 * rng.standard_t(4, (rows, 2))
        places.append(center + np.repeat(deviation, np.minimum(rng.zipf(3, rows), 200), axis=0))
    return places


def make_waves(rng):
    rows, deviation = _draw_size(rng, 400, 2000), rng.uniform(0.03, 0.1)
    steps = rng.uniform(0, 12, (rng.integers(3, 6), rows))
    return [
        _add_noise(rng, np.column_stack([t, np.sin(t) + i * (0.8 + t / 15)]), deviation)
        for i, t in enumerate(steps)
    ]


def make_shells(rng):
    rows = _draw_size(rng, 400, 1500)
    radii = range(1, rng.integers(3, 5))
    return [
        _add_noise(rng, r * _sample_sphere(rng, rows * r, 3), rng.uniform(0.04, 0.12))
        for r in radii
    ]


def make_helices(rng):
    steps = rng.uniform(0, 3 * TURN, (2, _draw_size(rng, 400, 1500)))
    return [
        _add_noise(
            rng, np.column_stack([_convert_polar(1, t + np.pi * i), t / 3]), rng.uniform(0.05, 0.15)
        )
        for i, t in enumerate(steps)
    ]


def make_heavy_tails(rng):
    rows, columns = _draw_size(rng, 100, 600), rng.integers(2, 6)
    centers = _draw_centers(rng, rng.integers(3, 10), rng.uniform(5, 8), columns)
    return [c + rng.standard_t(3, (_draw_size(rng, rows / 2, rows * 2), columns)) for c in centers]


def make_comb(rng):
    unit, teeth = _draw_size(rng, 80, 300), range(rng.integers(2, 5))
    end = 4 * len(teeth)
    lower = [_sample_box(rng, unit, 4 * t, 1, 4 * t + 1.2, 6) for t in teeth]
    upper = [_sample_box(rng, unit, 4 * t + 2, 2, 4 * t + 3.2, 7) for t in teeth]
    spine = unit * end // 6
    return [
        np.vstack([*lower, _sample_box(rng, spine, 0, 0, end, 1)]),
        np.vstack([*upper, _sample_box(rng, spine, 0, 7, end, 8)]),
    ]


def make_strokes_in_noise(rng):
    rows, clusters = _draw_size(rng, 150, 600), []
    for center in _draw_centers(rng, rng.integers(4, 9), 4):
        radius, arc = rng.uniform(0.8, 1.7), rng.uniform(2, TURN)
        stroke = _convert_polar(radius, rng.uniform(0, arc, rows)) @ _draw_rotation(rng, 2)
        clusters.append(center + _add_noise(rng, stroke, rng.uniform(0.05, 0.18)))
    return add_background(rng, clusters, rng.uniform(0.1, 0.25))


def make_cigars(rng):
    rows, gap = _draw_size(rng, 60, 500), rng.uniform(4.5, 6.5)
    return [
        rng.normal((rng.uniform(-5, 5), i * gap), (rng.uniform(3, 8), 1), (rows, 2))
        for i in range(rng.integers(2, 6))
    ]


def make_mixed_densities(rng):
    rows = _draw_size(rng, 100, 600)
    return [
        _sample_annulus(rng, _draw_size(rng, rows / 2, rows * 2), 0, rng.uniform(0.2, 1)) + center
        for center in _draw_centers(rng, rng.integers(3, 10), 2.1)
    ]


def make_rounded_values(rng):
    """Blobs recorded so coarsely that many rows are equal."""
    rows, step = _draw_size(rng, 200, 3000), rng.uniform(0.15, 0.5)
    centers = _draw_centers(rng, rng.integers(2, 7), rng.uniform(4.5, 6))
    return [np.round(rng.normal(center, 1, (rows, 2)) / step) for center in centers]


def make_curved_sheets(rng):
    """Flat patches, bent into many columns."""
    columns, rows, clusters = _draw_size(rng, 8, 40), _draw_size(rng, 80, 500), []
    for _ in range(rng.integers(3, 9)):
        hidden = rng.standard_normal((_draw_size(rng, rows / 2, rows * 2), 3))
        sheet = np.tanh(hidden @ rng.normal(0, 0.5, (3, columns)) + rng.normal(0, 0.9, columns))
        clusters.append(_add_noise(rng, sheet, 0.15))
    return clusters


FAMILIES = (
    make_thin_rings,
    make_close_bands,
    make_spirals,
    make_stripes,
    make_crossing_rings,
    make_close_tiles,
    make_shapes_in_noise,
    make_blobs_in_noise,
    make_small_sets,
    make_touching_blobs,
    make_uneven_blobs,
    make_bridged_discs,
    make_lumpy_classes,
    make_many_columns,
    make_skewed_table,
    make_face,
    make_moons,
    make_one_giant,
    make_towns,
    make_waves,
    make_shells,
    make_helices,
    make_heavy_tails,
    make_comb,
    make_strokes_in_noise,
    make_cigars,
    make_mixed_densities,
    make_rounded_values,
    make_curved_sheets,
)
BACKGROUND_FAMILIES = (
    make_heavy_tails,
    make_waves,
    make_cigars,
    make_mixed_densities,
    make_uneven_blobs,
    make_face,
)
