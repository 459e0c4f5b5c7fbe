import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks, plot
from crestline.visualization import projections
from crestline.visualization.dendrogram import build_dendrogram
from crestline.visualization.figures import artists
from crestline.visualization.layout import compute_layout
from crestline.visualization.palette import NOISE_COLOR, PALETTE
from crestline.visualization.result import extract_result

pytestmark = pytest.mark.filterwarnings("error")


def lay_out_model(model, projection="auto"):
    layout = compute_layout(extract_result(model), projection=projection)
    return np.c_[layout.x, layout.y], (layout.x_label, layout.y_label)


def get_dot_colors(ax):
    """Return the color and opacity of the dot at each position, from a scatter or from lines."""
    if ax.lines:
        dots = [(xy, line.get_color()) for line in ax.lines for xy in line.get_xydata()]
    else:
        dots = zip(ax.collections[0].get_offsets(), ax.collections[0].get_facecolors(), strict=True)
    return {tuple(xy): (to_hex(color), color[3]) for xy, color in dots}


@pytest.mark.parametrize("max_vector_dots", [0, 10_000])
def test_each_row_has_its_cluster_color(blobs, model, monkeypatch, max_vector_dots):
    monkeypatch.setattr(artists, "MAX_VECTOR_DOTS", max_vector_dots)
    cut = model.recut(halo=True)
    assert cut.halo_.any()
    ax = plot.clusters(cut)
    drawn = get_dot_colors(ax)
    expected = [NOISE_COLOR[:7] if label < 0 else PALETTE[label] for label in cut.labels_]
    assert [drawn[tuple(row)][0] for row in blobs] == expected
    assert_array_equal(ax.collections[-1].get_offsets(), cut.cluster_centers_)
    legend = [text.get_text() for text in ax.get_legend().texts]
    assert legend == ["Centre", f"No cluster ({cut.halo_.sum()})"]


def test_halo_and_boundary_rows_are_dimmed(blobs, model):
    centrality = DirectionCentrality(n_neighbors=20, ratio=0.8).fit(blobs)
    for ax, is_dimmed in [
        (plot.clusters(model, halo=True), model.halo_),
        (plot.clusters(centrality), ~centrality.interior_),
    ]:
        drawn = get_dot_colors(ax)
        assert_array_equal([drawn[tuple(row)][1] < 0.5 for row in blobs], is_dimmed)


def test_density_peaks_figures_draw_the_model_attributes(model):
    ax = Figure().add_subplot()
    assert plot.decision_graph(model, ax=ax) is ax
    assert set(get_dot_colors(ax)) == set(zip(model.density_, model.delta_, strict=True))
    lines = plot.decision_graph(model.recut(min_density=2, min_delta=3)).lines
    assert (lines[0].get_xdata()[0], lines[1].get_ydata()[0]) == (2, 3)
    assert_array_equal(plot.gamma(model, count=9).lines[0].get_ydata(), -np.sort(-model.gamma_)[:9])
    assert_array_equal(plot.containment(model).lines[0].get_ydata(), model.containment_[:20])
    assert [bar.get_height() for bar in plot.sizes(model).patches] == list(
        np.bincount(model.labels_)
    )


def test_ratio_curve_matches_recut(blobs):
    model = DirectionCentrality(n_neighbors=20, ratio=0.8).fit(blobs)
    for ratio, count in plot.ratio_curve(model).lines[0].get_xydata()[::9]:
        assert model.recut(ratio=ratio).n_clusters_ == count


def test_each_dendrogram_level_matches_recut(blobs):
    model = AutoPeaks().fit(blobs)
    dendrogram = build_dendrogram(model, 12)
    assert sorted(dendrogram.x[:12]) == list(range(12))
    branches = {len(dendrogram.x) - 1}
    for count in range(2, 13):
        branches ^= {max(branches), *dendrogram.children[-count + 1]}
        cut = model.recut(n_clusters=count)
        dots = {dendrogram.peak_rows[node]: dendrogram.row_counts[node] for node in branches}
        assert dots == dict(zip(cut.center_indices_, np.bincount(cut.labels_), strict=True))
    leaves = plot.tree(model, count=12).collections[2]
    expected = [PALETTE[label] for label in model.labels_[dendrogram.peak_rows[:12]]]
    assert [to_hex(color) for color in leaves.get_facecolors()] == expected


def test_classes_are_drawn_by_name_and_in_input_units(blobs, model):
    X = blobs * [1, 1000]
    y = np.full(len(blobs), None)
    y[model.center_indices_] = ["a", "b", "c", "d", "$e$"]
    seeded = SeededPeaks().fit(X, y)
    assert seeded.scale_ is not None
    ax = plot.clusters(seeded)
    assert_allclose(ax.collections[1].get_offsets(), X[seeded.labelled_])
    assert [text.get_text() for text in ax.texts] == [r"\$e\$", "a", "b", "c", "d"]
    bars = plot.confidence(seeded).patches
    assert (
        sum(bar.get_height() for bar in bars if bar.get_x() < 80)
        == (seeded.confidence_ < 0.8).sum()
    )
    assert sum(bar.get_height() for bar in bars) == len(X)


def test_labels_do_not_overlap(model):
    ax = plot.decision_graph(model.recut(n_clusters=30))
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent().padded(-1.5) for text in ax.texts if text.get_visible()]
    assert 5 < len(boxes) < 30
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def embed_in_plane(points, columns):
    return points @ np.linalg.qr(np.random.default_rng(0).standard_normal((columns, 2)))[0].T


@pytest.mark.parametrize("scale", [1, 1e160, 1e-160])
def test_principal_components_preserve_a_plane(blobs, scale):
    model = DensityPeaks(2).fit(embed_in_plane(blobs, 7) * scale)
    positions, labels = lay_out_model(model, "pca")
    assert_allclose(pdist(positions / scale), pdist(blobs), atol=1e-8)
    assert labels[0].startswith("Principal component 1 (")
    assert sum(int(label.split("(")[1].split("%")[0]) for label in labels) == 100


def test_sparse_rows_and_precomputed_distances_are_laid_out(blobs):
    for model in (
        DensityPeaks(2).fit(sparse.csr_array(embed_in_plane(blobs, 7))),
        DensityPeaks(2, metric="precomputed").fit(squareform(pdist(blobs))),
    ):
        positions, labels = lay_out_model(model, "pca")
        assert_allclose(pdist(positions), pdist(blobs), atol=1e-6)
        assert labels[0].startswith("Principal")


def test_precomputed_graph_is_laid_out_by_path_length():
    X = np.random.default_rng(0).random((500, 2)) * [2, 1]
    graph = kneighbors_graph(X, 15, mode="distance")
    positions, _ = lay_out_model(SeededPeaks(metric="precomputed").fit(graph, [0, 1] + [-1] * 498))
    assert np.corrcoef(pdist(positions), pdist(X))[0, 1] > 0.99


@pytest.mark.parametrize("metric", ["geographic", "haversine"])
def test_map_keeps_a_cluster_on_the_antimeridian_whole(blobs, metric):
    latitude = 60 + blobs[:, 0] / 10
    longitude = (blobs[:, 1] / 5 + 359.5) % 360 - 180
    X = np.c_[latitude, longitude]
    model = DensityPeaks(2, metric=metric).fit(np.radians(X) if metric == "haversine" else X)
    ax = plot.clusters(model)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Longitude", "Latitude")
    assert ax.dataLim.width < 5
    assert ax.get_aspect() == pytest.approx(2, abs=0.1)
    assert ax.xaxis.get_major_formatter()(181) == "−179°"


@pytest.mark.parametrize(
    ("latitudes", "longitudes"),
    [
        ((-89, 89), (-170, 170)),
        ((40.6, 40.9), (-74.1, -73.7)),
        ((88, 90), (0, 170)),
        ((5, 5), (1, 1)),
    ],
    ids=["world", "city", "pole", "point"],
)
def test_map_stays_within_the_poles_and_has_a_true_scale_bar(latitudes, longitudes):
    X = np.random.default_rng(0).uniform(*np.transpose([latitudes, longitudes]), (200, 2))
    ax = plot.clusters(DensityPeaks(1, metric="geographic").fit(X), columns=["1", "2"])
    ax.figure.canvas.draw()
    south, north = ax.get_ylim()
    assert -90 <= south <= X[:, 0].min() <= X[:, 0].max() <= north <= 90
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Longitude", "Latitude")
    bar = ax.artists[-1]
    length, unit, *_ = bar.txt_label.get_text().replace(",", "").split()
    degrees = bar.size_bar.get_children()[0].get_width()
    meters = degrees * 111_195 * np.cos(np.radians((south + north) / 2))
    assert meters == pytest.approx(float(length) * {"m": 1, "km": 1000}[unit], rel=1e-3)


@pytest.mark.parametrize("max_landmarks", [10_000, 600])
def test_graph_layout_separates_classes_that_principal_components_mix(monkeypatch, max_landmarks):
    monkeypatch.setattr(projections, "MAX_GRAPH_LANDMARKS", max_landmarks)
    X, y = load_digits(return_X_y=True)
    model = DensityPeaks(1, cutoff=20).fit(X)  # One cluster, so the labels cannot help the layout.
    accuracies = {}
    for projection in ("pca", "auto"):
        positions = lay_out_model(model, projection)[0]
        classifier = KNeighborsClassifier().fit(positions[::2], y[::2])
        accuracies[projection] = classifier.score(positions[1::2], y[1::2])
    assert accuracies["pca"] < 0.7 < 0.9 < accuracies["auto"]
    assert_array_equal(lay_out_model(model)[0], positions)


def test_heatmap_shows_medians_and_shares_despite_an_outlier(model, customers):
    ax = plot.heatmap(model, customers)
    features = [label.get_text() for label in ax.get_yticklabels()]
    cells = {(features[t.get_position()[1]], t.get_position()[0]): t.get_text() for t in ax.texts}
    medians = customers.groupby(model.labels_).income.median()
    assert [cells["income", label] for label in range(5)] == [f"{m:,.0f}" for m in medians]
    assert cells["plan = Basic", 0] == "92%"
    income_scores = ax.images[0].get_array()[features.index("income")]
    assert (income_scores[medians > 60_000] > 1).all()
    assert "customer" not in features
    assert sum(len(ax.images) for ax in plot.overview(model, table=customers).axes) == 1
    assert sum(len(ax.images) for ax in plot.overview(model).axes) == 0


def test_heatmap_of_wide_data_keeps_the_separating_columns(blobs):
    X = np.c_[np.random.default_rng(0).normal(0, 0.2, (len(blobs), 300)), blobs]
    ax = plot.heatmap(DensityPeaks(5).fit(sparse.csr_array(X)))
    features = [label.get_text() for label in ax.get_yticklabels()]
    assert len(features) == 24
    assert features[-2:] == ["Column 301", "Column 302"]


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=str)
def test_pipeline_is_drawn_in_input_units(blobs, scaler):
    frame = pd.DataFrame(blobs * [1, 1000], columns=["age", "income"])
    pipeline = make_pipeline(scaler, DensityPeaks(5)).fit(frame)
    ax = plot.overview(pipeline).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "income")
    assert_allclose(ax.collections[1].get_offsets(), frame.iloc[pipeline[-1].center_indices_])
    assert [label.get_text() for label in plot.heatmap(pipeline).get_yticklabels()] == list(frame)


def test_axes_say_when_a_pipeline_cannot_be_inverted(blobs):
    pipeline = make_pipeline(PCA(2), AutoPeaks()).fit(embed_in_plane(blobs, 5))
    assert plot.overview(pipeline).axes[0].get_xlabel() == "pca0 (transformed)"


def test_axes_take_names_from_a_frame_or_the_caller(blobs):
    model = DensityPeaks(2).fit(pd.DataFrame(blobs, columns=["from $ to $", r"$\nonsense$"]))
    plot.overview(model, title="$^$").savefig(io.BytesIO(), dpi=30)
    assert plot.clusters(model).get_xlabel() == r"from \$ to \$"
    ax = plot.clusters(model, coordinates=blobs[::-1], columns=["u", "v"])
    assert ax.get_ylabel() == "v"
    assert get_dot_colors(ax)[tuple(blobs[-1])][0] == PALETTE[model.labels_[0]]


@pytest.mark.parametrize(
    "X",
    [[[1, 2]], [[0, 0, 0]] * 3, [[0], [1]], [[0, 5], [1, 5], [9, 5]], [[0, 1, 2], [5, 5, 5]]],
    ids=str,
)
def test_smallest_inputs_render(X):
    figure = plot.overview(DensityPeaks().fit(X), figure=Figure())
    figure.savefig(io.BytesIO(), dpi=30)
    assert len(figure.axes[0].collections[0].get_offsets()) == len(X)


@pytest.mark.parametrize("scale", [1e160, 1e-160])
def test_extreme_units_fill_the_plot(blobs, scale):
    figure = plot.overview(DensityPeaks(5).fit(blobs * scale), figure=Figure())
    figure.savefig(io.BytesIO(), dpi=30)
    ax = figure.axes[0]
    spans = np.ptp(ax.transData.transform(ax.collections[0].get_offsets()), axis=0)
    assert (spans > 0.5 * ax.bbox.size).all()
    assert spans[0] / spans[1] == pytest.approx(np.divide(*np.ptp(blobs, axis=0)), rel=0.02)


def test_markers_follow_a_dark_style(model):
    with matplotlib.style.context("dark_background"):
        ax = plot.clusters(model)
    assert to_hex(ax.collections[-1].get_edgecolors()[0]) == "#ffffff"


def test_invalid_arguments_are_named(blobs, model):
    with pytest.raises(NotFittedError):
        plot.overview(DensityPeaks())
    with pytest.raises(TypeError, match=r"Crestline estimator.*KMeans"):
        plot.clusters(KMeans(2).fit(blobs))
    with pytest.raises(TypeError, match="ratio_curve requires a fitted DirectionCentrality"):
        plot.ratio_curve(model)
    with pytest.raises(ValueError, match="coordinates has 5 rows, but 600"):
        plot.clusters(model, coordinates=blobs[:5])
    with pytest.raises(ValueError, match="coordinates contains NaN"):
        plot.clusters(model, coordinates=blobs * np.nan)
    with pytest.raises(ValueError, match="each of the 2 columns"):
        plot.clusters(model, columns=["x"])
    with pytest.raises(ValueError, match="projection must be"):
        plot.clusters(model, projection="umap")
    with pytest.raises(ValueError, match="no column of numbers or categories"):
        plot.heatmap(model, {"id": [f"s{row}" for row in range(600)]})
    with pytest.raises(ValueError, match="count must be"):
        plot.gamma(model, count=0)


# Linear RGB as seen with each kind of cone missing (Machado, Oliveira and Fernandes, 2009).
VISION = {
    "normal": np.eye(3),
    "protan": [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.052]],
    "deutan": [[0.3673, 0.8606, -0.228], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
    "tritan": [[1.2555, -0.0767, -0.1788], [-0.0784, 0.9308, 0.1476], [0.0047, 0.6914, 0.3039]],
}
CONES = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]]
OKLAB = [[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]


def compute_min_distance(colors, vision):
    """Return the minimum distance in Oklab, where about 0.02 is just noticeable."""
    rgb = np.array([to_rgb(color) for color in colors]).T
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return pdist((OKLAB @ np.cbrt(CONES @ np.clip(VISION[vision] @ linear, 0, 1))).T).min()


@pytest.mark.parametrize("vision", VISION)
def test_palette_colors_are_distinguishable(vision):
    backgrounds = ["#ffffff", "#171a20", "#cacdd1"]  # The last is the grey of noise, on white.
    assert len(PALETTE) == 30
    assert compute_min_distance([*PALETTE[:10], *backgrounds], vision) > 0.07
    assert compute_min_distance([*PALETTE, *backgrounds], vision) > (
        0.08 if vision == "normal" else 0.045
    )
    assert (
        compute_min_distance(matplotlib.color_sequences["tab20"], "protan") < 0.02
    )  # The test can fail.
