"""Inputs that are not tables of features: AnnData files and distance matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from support.command import (
    GROUPS,
    POINTS,
    get_error_message,
    get_json_summary,
    is_same_partition,
    read_csv_column,
    run_command,
    write_file,
)


@pytest.fixture
def anndata():
    """The module, once in.h5ad is written."""
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"n_genes": np.arange(90.0), "cluster": pd.Categorical(["old"] * 90)})
    obs["kind"] = pd.Categorical(["T", "B", "NK"] + [None] * 87)
    obs.index = [f"AAAC-{index}" for index in range(90)]
    data = anndata.AnnData(sparse.csr_matrix(np.pad(POINTS, ((0, 0), (0, 4))), dtype="f4"), obs)
    data.obsm = {"X_pca": POINTS.astype("f4"), "X_umap": POINTS[:, ::-1]}
    data.uns["kept"] = "yes"
    data.write_h5ad("in.h5ad")
    return anndata


def test_anndata_file_gains_a_cluster_column(anndata):
    summary = get_json_summary("in.h5ad", "-o", "out.h5ad", "--plot", "a.png", "--report", "a.html")
    data = anndata.read_h5ad("out.h5ad")
    assert summary["columns"] == ["X_pca"]
    assert (data.uns["kept"], data.X.shape) == ("yes", (90, 6))
    assert list(data.obs) == ["n_genes", "previous_cluster", "kind", "cluster"]
    assert list(data.obs["cluster"].cat.categories) == ["0", "1", "2"]
    assert is_same_partition(data.obs["cluster"], GROUPS)


@pytest.mark.parametrize("arguments", [["X"], ["X_umap", "--scale", "standard"]])
def test_use_rep_selects_the_matrix_for_fit_and_predict(anndata, arguments):
    run_command("cluster", "in.h5ad", "--use-rep", *arguments, "-o", "out.csv", "--save", "model")
    assert read_csv_column("out.csv", 0)[0] == "AAAC-0"
    assert is_same_partition(read_csv_column("out.csv"), GROUPS)
    result = run_command("predict", "model", "in.h5ad", "-o", "new.csv")
    assert f"columns: {arguments[0]}." in result.stderr
    assert read_csv_column("new.csv") == read_csv_column("out.csv")


def test_labels_come_from_obs(anndata):
    run_command("cluster", "in.h5ad", "--labels", "kind", "-o", "out.h5ad")
    assert anndata.read_h5ad("out.h5ad").obs["cluster"].tolist() == ["T", "B", "NK"] * 30


def test_unknown_matrix_lists_the_keys(anndata):
    assert "X_pca, X_umap, X" in get_error_message("cluster", "in.h5ad", "--use-rep", "pca")


@pytest.mark.parametrize("names", [[f"s{i}" for i in range(90)], list(range(900, 0, -10))])
def test_distance_matrix_may_have_names_and_more_columns(names):
    rows = zip(names, cdist(POINTS, POINTS).tolist(), GROUPS, strict=True)
    cells = [["", *names, "kind"], *([name, *row, kind] for name, row, kind in rows)]
    path = write_file("\n".join(",".join(map(str, row)) for row in cells))
    arguments = ["--metric", "precomputed", "--truth", "kind"]
    get_json_summary(path, *arguments, "-o", "out.csv", "--save", "model")
    labels = get_json_summary("out.csv", *arguments)["labels"]
    assert is_same_partition(labels, GROUPS)
    run_command("predict", "model", path, "-o", "new.csv")
    assert read_csv_column("new.csv") == read_csv_column("out.csv")
