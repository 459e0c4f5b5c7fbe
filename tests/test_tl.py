"""`crestline.tl.cluster`."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csc_matrix, csr_matrix
from sklearn.decomposition import PCA as PrincipalComponents
from sklearn.neighbors import kneighbors_graph
from support.samples import make_three_groups

from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, tl

anndata = pytest.importorskip("anndata")
pandas = pytest.importorskip("pandas")

PCA, GROUPS = make_three_groups(columns=12)


@pytest.fixture
def adata():
    counts = np.random.default_rng(0).poisson(0.1 + 9 * (np.arange(30) % 3 == GROUPS[:, None]))
    data = anndata.AnnData(csr_matrix(counts.astype(np.float32)))
    data.obsm["X_pca"] = PCA.astype(np.float32)
    data.obsm["X_umap"] = PCA[:, :2]
    return data


def get_codes(adata, key="crestline"):
    return adata.obs[key].cat.codes.to_numpy()


def test_cluster_writes_a_categorical_and_the_parameters(adata):
    assert tl.cluster(adata) is None
    assert list(adata.obs["crestline"].cat.categories) == ["0", "1", "2"]
    assert_array_equal(get_codes(adata), GROUPS)
    params = adata.uns["crestline"]["params"]
    assert (params["method"], params["use_rep"]) == ("AutoPeaks", "X_pca")


@pytest.mark.parametrize(
    ("method", "kind"), [("auto", AutoPeaks), ("peaks", DensityPeaks), ("cdc", DirectionCentrality)]
)
def test_each_method_gives_its_estimators_labels(adata, method, kind):
    tl.cluster(adata, "X_umap", key_added="groups", method=method, n_clusters=4)
    assert_array_equal(get_codes(adata, "groups"), kind(4).fit_predict(PCA[:, :2]))


def test_categories_are_in_numeric_order(adata):
    tl.cluster(adata, n_clusters=12)
    assert list(adata.obs["crestline"].cat.categories) == list(map(str, range(12)))


@pytest.mark.parametrize("convert", [csr_matrix, csc_matrix, csr_matrix.toarray])
def test_x_is_used_without_pca(adata, convert):
    del adata.obsm["X_pca"]
    adata.X = convert(adata.X)
    tl.cluster(adata, metric="cosine")
    assert adata.uns["crestline"]["params"]["use_rep"] == "X"
    assert_array_equal(get_codes(adata), GROUPS)


def test_only_the_first_components_are_used(adata):
    model = DensityPeaks(3)
    tl.cluster(adata, n_pcs=4, method=model)
    assert model.n_features_in_ == 4
    assert_array_equal(get_codes(adata), model.labels_)


def test_noise_is_the_last_category(adata):
    model = DensityPeaks(5, halo=True)
    tl.cluster(adata, "X_umap", method=model)
    assert model.halo_.any()
    assert adata.obs["crestline"].cat.categories[-1] == "-1"
    assert_array_equal(adata.obs["crestline"].astype(int), model.labels_)


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_partial_labels_classify_every_cell(adata, dtype):
    names = np.array(["T cell", "B cell", "NK"], object)[GROUPS]
    known = np.where(np.arange(len(names)) < 20, names, None)
    adata.obs["kind"] = pandas.Series(known, adata.obs_names, dtype)
    tl.cluster(adata, labels="kind")
    assert_array_equal(adata.obs["crestline"].to_numpy(), names)


def test_copy_does_not_modify_the_original(adata):
    result = tl.cluster(adata, copy=True)
    assert_array_equal(get_codes(result), GROUPS)
    assert "crestline" not in adata.obs
    assert not adata.uns


def test_second_run_removes_stale_colors(adata):
    adata.uns["crestline_colors"] = ["red"]
    tl.cluster(adata)
    assert list(adata.uns) == ["crestline"]


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "periodic", "metric_params": {"box": [100, None]}},
        {"metric": lambda u, v: float(abs(u - v).sum()), "n_clusters": np.int64(3)},
    ],
)
def test_the_result_can_be_written_and_read(adata, tmp_path, options):
    tl.cluster(adata, "X_umap", **options)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert_array_equal(get_codes(loaded), GROUPS)
    assert loaded.uns["crestline"]["params"].keys() == adata.uns["crestline"]["params"].keys()


@pytest.mark.parametrize("convert", [csr_matrix, csr_matrix.toarray])
def test_backed_matrix_is_loaded(adata, tmp_path, convert):
    adata.X = convert(adata.X)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert_array_equal(get_codes(tl.cluster(backed, "X", metric="cosine", copy=True)), GROUPS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_rep": "X_tsne"}, "X_pca.*X_umap.*got 'X_tsne'"),
        ({"n_pcs": 13}, "more than the 12 components of X_pca"),
        ({"method": "leiden"}, "method must be one of"),
        ({"labels": "kind"}, "labels must be one of"),
        ({"labels": "kind", "method": "cdc"}, "cannot use labels"),
        ({"labels": "kind", "key_added": "kind"}, "would overwrite"),
        ({"neighbors_key": "neighbors"}, "Run scanpy.pp.neighbors"),
        ({"neighbors_key": "neighbors", "obsp": "distances"}, "not both"),
        ({"obsp": "spatial"}, "obsp must be one of"),
        ({"obsp": "distances", "n_pcs": 5}, "do not apply"),
        ({"restrict_to": ("kind", ["T"])}, "restrict_to must be one of"),
        ({"resolution": 1.0}, "resolution"),
    ],
)
def test_invalid_argument_raises_and_changes_nothing(adata, options, message):
    with pytest.raises(ValueError, match=message):
        tl.cluster(adata, **options)
    assert not len(adata.obs.columns)
    assert not adata.uns


def test_array_instead_of_anndata_raises():
    with pytest.raises(TypeError, match="AnnData"):
        tl.cluster(PCA)


def test_scanpy_2_pca_key_is_the_default(adata):
    adata.obsm["pca"] = adata.obsm.pop("X_pca")
    tl.cluster(adata)
    assert adata.uns["crestline"]["params"]["use_rep"] == "pca"


@pytest.mark.parametrize(
    ("options", "column_count"), [({"n_pcs": 0}, 30), ({"n_pcs": 5, "use_rep": "X"}, 30)]
)
def test_n_pcs_never_truncates_genes(adata, options, column_count):
    model = AutoPeaks()
    tl.cluster(adata, method=model, **options)
    assert model.n_features_in_ == column_count


def test_n_pcs_without_pca_computes_components():
    noise = np.random.default_rng(0).standard_normal((300, 60))
    genes = np.hstack([noise, PCA])
    model = DensityPeaks(3)
    cells = anndata.AnnData(genes)
    tl.cluster(cells, n_pcs=3, method=model)
    assert_array_equal(get_codes(cells), GROUPS)
    expected = PrincipalComponents(3).fit_transform(genes)[model.center_indices_]
    np.testing.assert_allclose(abs(model.cluster_centers_), abs(expected), atol=1e-6)


@pytest.mark.parametrize("convert", [csr_matrix, csr_matrix.toarray])
def test_dask_matrix_is_computed(adata, convert):
    adata.X = da.from_array(convert(adata.X), (70, -1), asarray=False)
    tl.cluster(adata, "X", metric="cosine")
    assert_array_equal(get_codes(adata), GROUPS)


def test_category_order_of_labels_is_kept(adata):
    order = ["T cell", "unused", "NK", "B cell"]
    names = np.array(["T cell", "B cell", "NK"], object)[GROUPS]
    adata.obs["kind"] = pandas.Categorical(np.where(np.arange(300) < 20, names, None), order, True)
    tl.cluster(adata, labels="kind")
    assert adata.obs["crestline"].cat.categories.tolist() == ["T cell", "NK", "B cell"]
    assert adata.obs["crestline"].cat.ordered
    assert_array_equal(adata.obs["crestline"].to_numpy(), names)
    assert adata.obs["crestline_confidence"].min() > 0.5


@pytest.mark.parametrize(
    "options", [{"neighbors_key": "corrected"}, {"obsp": "weights"}, {"obsp": "its_distances"}]
)
def test_stored_graph_is_clustered_instead_of_the_representation(adata, options):
    distances = kneighbors_graph(PCA, 14, mode="distance")
    weights = distances.copy()
    weights.data = np.exp(-weights.data)
    adata.obsp["weights"] = weights.maximum(weights.T)
    adata.obsp["its_distances"] = distances
    adata.uns["corrected"] = {"connectivities_key": "weights", "distances_key": "its_distances"}
    adata.obsm["X_pca"] = np.roll(PCA, 1, axis=0)
    tl.cluster(adata, **options)
    assert_array_equal(get_codes(adata), GROUPS)
    assert (adata.obsp["weights"] != weights.maximum(weights.T)).nnz == 0


def test_restrict_to_replaces_categories_in_their_position(adata):
    kinds = np.array(["T", "T", "B"], object)[GROUPS]
    kinds[np.flatnonzero(GROUPS == 2)[0]] = None
    adata.obs["kind"] = pandas.Categorical(kinds, ["T", "B"])
    tl.cluster(adata, restrict_to=("kind", ["T"]))
    result = adata.obs["crestline_R"]
    assert result.cat.categories.tolist() == ["T,0", "T,1", "B"]
    assert_array_equal(result.cat.codes, np.where(pandas.isna(kinds), -1, GROUPS))
    with pytest.raises(ValueError, match="restrict_to has 'NK'"):
        tl.cluster(adata, restrict_to=("kind", ["NK"]))
    with pytest.raises(TypeError, match="a list of its categories"):
        tl.cluster(adata, restrict_to=("kind", "T"))


def test_scanpy_workflow(tmp_path):
    scanpy = pytest.importorskip("scanpy")
    pytest.importorskip("matplotlib").use("Agg")
    # Three cell types with 20 marker genes each.
    markers = np.arange(120) // 20 == GROUPS[:, None]
    counts = np.random.default_rng(0).poisson(1 + 5 * markers)
    cells = anndata.AnnData(csr_matrix(counts.astype(np.float32)))
    scanpy.pp.normalize_total(cells)
    scanpy.pp.log1p(cells)
    scanpy.pp.pca(cells, n_comps=15)
    scanpy.pp.neighbors(cells)

    tl.cluster(cells, neighbors_key="neighbors")
    assert_array_equal(get_codes(cells), GROUPS)
    tl.cluster(cells, neighbors_key="neighbors", restrict_to=("crestline", ["1", "2"]))
    assert cells.obs["crestline_R"].cat.categories.tolist() == ["0", "1-2,0", "1-2,1"]
    assert_array_equal(get_codes(cells, "crestline_R"), GROUPS)

    scanpy.tl.umap(cells, maxiter=20)
    scanpy.pl.umap(cells, color="crestline_R", show=False)
    assert len(cells.uns["crestline_R_colors"]) == 3
    scanpy.tl.rank_genes_groups(cells, "crestline", method="t-test")
    for group in range(3):
        assert int(cells.uns["rank_genes_groups"]["names"][str(group)][0]) // 20 == group
    cells.write_h5ad(tmp_path / "cells.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "cells.h5ad")
    pandas.testing.assert_series_equal(
        loaded.obs["crestline_R"], cells.obs["crestline_R"], check_categorical=False
    )
    assert list(loaded.uns["crestline_R"]["params"]["restrict_to"]["categories"]) == ["1", "2"]
