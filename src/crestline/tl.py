"""Tools for AnnData, with the conventions of `scanpy.tl`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.decomposition import PCA

from crestline.arrays import BoolArray
from crestline.errors import ParameterError, ParameterTypeError
from crestline.estimators.auto_peaks import AutoPeaks
from crestline.estimators.base import Estimator
from crestline.estimators.density_peaks import DensityPeaks
from crestline.estimators.direction_centrality import DirectionCentrality
from crestline.estimators.seeded_peaks import SeededPeaks
from crestline.estimators.validation.inputs import ArrayInput, is_dask_collection
from crestline.estimators.validation.parameters import check_choice, check_count

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import Categorical, Series

_METHODS = {"auto": AutoPeaks, "peaks": DensityPeaks, "cdc": DirectionCentrality}
_DEFAULT_KEY = "crestline"
_PCA_KEYS = "X_pca", "pca"  # Scanpy 1 and Scanpy 2.
_MAX_GENES_WITHOUT_PCA = 50  # Scanpy's `settings.N_PCS`.


def cluster(
    adata: AnnData,
    use_rep: str | None = None,
    *,
    key_added: str = _DEFAULT_KEY,
    n_pcs: int | None = None,
    neighbors_key: str | None = None,
    obsp: str | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    method: str | Estimator = "auto",
    labels: str | None = None,
    copy: bool = False,
    **parameters: Any,
) -> AnnData | None:
    """Cluster the cells of an AnnData object.

    Writes a categorical to `adata.obs[key_added]`, in which "0" is the largest cluster and "-1" is
    noise. The method and its parameters go to `adata.uns[key_added]["params"]`.

    Parameters
    ----------
    adata : AnnData
    use_rep : str, optional
        A key of `adata.obsm`, or "X". By default "X_pca" or "pca" if it exists, and else "X".
    key_added : str, default="crestline"
        With `restrict_to`, the default is "crestline_R".
    n_pcs : int, optional
        Use only this many leading columns of an entry of `adata.obsm`. If there is no PCA and no
        `use_rep`, this many principal components of more than 50 genes are computed. 0 means "X".
    neighbors_key : str, optional
        Cluster the graph that `adata.uns[neighbors_key]` describes, such as "neighbors".
    obsp : str, optional
        Cluster the graph `adata.obsp[obsp]`. It holds connectivities, unless its key ends in
        "distances".
    restrict_to : (str, sequence of str), optional
        A column of `adata.obs` and some of its categories. Only those cells are clustered, into
        categories such as "T,0"; the others keep theirs.
    method : {"auto", "peaks", "cdc"} or estimator, default="auto"
        An estimator is fitted in place, so that it can be recut, saved or plotted afterwards.
    labels : str, optional
        A column of `adata.obs` with the types of some cells. `SeededPeaks` labels the others, and
        `adata.obs[f"{key_added}_confidence"]` receives its confidence.
    copy : bool, default=False
        Write to a copy and return it.
    **parameters
        For the estimator, such as `n_clusters` or `metric`.

    Returns
    -------
    adata : AnnData or None
        The copy, if `copy` is set.

    Examples
    --------
    >>> import anndata, crestline
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs([200, 100], centers=[[0, 0], [12, 0]], random_state=0)
    >>> adata = anndata.AnnData(X)
    >>> crestline.tl.cluster(adata)
    >>> adata.obs["crestline"].value_counts().to_dict()
    {'0': 200, '1': 100}
    """
    if not all(hasattr(adata, name) for name in ("obs", "obsm", "obsp", "uns")):
        raise ParameterTypeError(f"adata must be an AnnData object; got a {type(adata).__name__}.")
    if not isinstance(key_added, str) or not key_added:
        raise ParameterTypeError(f"key_added must be the name of a column; got {key_added!r}.")
    if restrict_to is not None and key_added == _DEFAULT_KEY:
        key_added += "_R"
    if key_added == labels:
        raise ParameterError(f"key_added={key_added!r} would overwrite the labels. Choose another.")
    model = _create_estimator(method, labels).set_params(**parameters)
    known = None if labels is None else _get_column(adata, "labels", labels)
    is_selected = None if restrict_to is None else _select_cells(adata, restrict_to)
    cells = slice(None) if is_selected is None else is_selected
    if neighbors_key is None and obsp is None:
        use_rep, X = _get_representation(adata, use_rep, n_pcs)
        X = X[cells]
    else:
        has_metric = model.metric not in ("euclidean", "precomputed")
        if use_rep is not None or n_pcs is not None or has_metric:
            raise ParameterError(
                "use_rep, n_pcs and metric do not apply to the graph of neighbors_key or obsp."
            )
        X = _get_graph_distances(adata, neighbors_key, obsp)[cells][:, cells]
        model.set_params(metric="precomputed")
    model.fit(X, None if known is None else known.to_numpy(object, na_value=None)[cells])

    result = _create_categorical(model, known)
    if restrict_to is not None and is_selected is not None:
        result = _merge_subclusters(adata.obs[restrict_to[0]], restrict_to[1], is_selected, result)
    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    adata.obs[key_added] = result
    if isinstance(model, SeededPeaks):
        confidences = np.full(adata.n_obs, np.nan)
        confidences[cells] = model.confidence_
        adata.obs[f"{key_added}_confidence"] = confidences
    arguments = {
        "method": type(model).__name__,
        "use_rep": use_rep,
        "n_pcs": n_pcs,
        "neighbors_key": neighbors_key,
        "obsp": obsp,
        "restrict_to": restrict_to and {"key": restrict_to[0], "categories": restrict_to[1]},
        "labels": labels,
    }
    adata.uns[key_added] = {"params": _convert_to_storable(arguments | model.get_params())}
    adata.uns.pop(f"{key_added}_colors", None)  # Scanpy's colors for the previous clusters.
    return adata if copy else None


def _create_estimator(method: str | Estimator, labels: str | None) -> Estimator:
    if not isinstance(method, Estimator):
        check_choice("method", method, _METHODS)
        method = SeededPeaks() if labels is not None and method == "auto" else _METHODS[method]()
    if isinstance(method, SeededPeaks) and labels is None:
        raise ParameterError("SeededPeaks needs labels: the name of a column of adata.obs.")
    if not isinstance(method, SeededPeaks) and labels is not None:
        raise ParameterError(f"{type(method).__name__} cannot use labels. Omit method.")
    return method


def _get_column(adata: AnnData, parameter: str, key: str) -> Series:
    check_choice(parameter, key, list(adata.obs.columns))
    return adata.obs[key]


def _select_cells(adata: AnnData, restrict_to: tuple[str, Sequence[str]]) -> BoolArray:
    is_pair = isinstance(restrict_to, tuple | list) and len(restrict_to) == 2
    if not is_pair or np.ndim(restrict_to[1]) != 1:
        raise ParameterTypeError(
            f"restrict_to must be a column and a list of its categories, such as "
            f"('cell_type', ['T']); got {restrict_to!r}."
        )
    key, categories = restrict_to
    column = _get_column(adata, "The column of restrict_to", key)
    existing = column.astype("category").cat.categories.tolist()
    for category in categories:
        if category not in existing:
            raise ParameterError(f"restrict_to has {category!r}, and {key!r} has only {existing}.")
    is_selected = column.isin(categories).to_numpy()
    if not is_selected.any():
        raise ParameterError(f"restrict_to={restrict_to!r} selects no cell.")
    return is_selected


def _load_matrix(matrix: ArrayInput) -> ArrayInput:
    """Return a dense array or a CSR matrix, from memory, from disk or from Dask."""
    if is_dask_collection(matrix):
        matrix = matrix.compute()
    elif hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    return matrix.tocsr() if issparse(matrix) else np.asarray(matrix)


def _get_representation(
    adata: AnnData, use_rep: str | None, n_pcs: int | None
) -> tuple[str, ArrayInput]:
    """Return the key and the matrix of the representation."""
    check_count("n_pcs", n_pcs, 0 if use_rep is None else 1)
    key = use_rep or next((key for key in _PCA_KEYS if key in adata.obsm and n_pcs != 0), "X")
    check_choice("use_rep", key, [*adata.obsm, *["X"] * (adata.X is not None)])
    X = _load_matrix(adata.X if key == "X" else adata.obsm[key])
    if not n_pcs or use_rep == "X" or (key == "X" and X.shape[1] <= _MAX_GENES_WITHOUT_PCA):
        return key, X
    limit = min(X.shape) - 1 if key == "X" else X.shape[1]
    if n_pcs > limit:
        raise ParameterError(f"n_pcs={n_pcs} is more than the {limit} components of {key}.")
    if key == "X":
        return key, PCA(n_pcs, svd_solver="arpack", random_state=0).fit_transform(X)
    return key, X[:, :n_pcs]


def _get_graph_distances(adata: AnnData, neighbors_key: str | None, obsp: str | None) -> csr_array:
    """Return a graph of `adata.obsp` as a sparse matrix of distances."""
    if neighbors_key is not None:
        if obsp is not None:
            raise ParameterError("Pass either neighbors_key or obsp, not both.")
        entry = adata.uns.get(neighbors_key)
        keys = entry if isinstance(entry, Mapping) else {}
        # Old files do not store the keys of the default graph.
        obsp = keys.get("connectivities_key", "connectivities" * (neighbors_key == "neighbors"))
        if obsp not in adata.obsp:
            obsp = keys.get("distances_key")
        if obsp not in adata.obsp:
            raise ParameterError(
                f"neighbors_key={neighbors_key!r} is not a graph of adata.uns. "
                "Run scanpy.pp.neighbors first."
            )
    check_choice("obsp", obsp, list(adata.obsp))
    graph = csr_array(_load_matrix(adata.obsp[str(obsp)]), dtype=np.float64, copy=True)
    if str(obsp).endswith("distances"):
        return graph
    graph.eliminate_zeros()
    if not (np.isfinite(graph.data) & (graph.data > 0)).all():
        raise ParameterError(f"obsp={obsp!r} must hold finite connectivities of 0 or more.")
    # A connectivity decays exponentially with distance. The offset keeps cells distinct.
    graph.data = 1 + np.log(graph.data.max(initial=0) / graph.data)
    sources = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    graph.data[graph.indices == sources] = 0
    return graph


def _create_categorical(model: Estimator, known: Series | None) -> Categorical:
    import pandas  # AnnData depends on it.

    if known is None:
        names = [*map(str, range(model.n_clusters_)), *["-1"] * bool((model.labels_ < 0).any())]
        return pandas.Categorical.from_codes(model.labels_ % len(names), names)
    result = pandas.Categorical.from_codes(model.labels_, model.classes_.tolist())
    if not isinstance(known.dtype, pandas.CategoricalDtype):
        return result
    existing = known.cat.categories.intersection(result.categories, sort=False)
    return result.set_categories(existing.union(result.categories, sort=False), known.cat.ordered)


def _merge_subclusters(
    column: Series, categories: Sequence[str], is_selected: BoolArray, subclusters: Categorical
) -> Categorical:
    """Replace the restricted `categories` of `column`, at the position of the first."""
    import pandas

    prefix = "-".join(map(str, categories))
    subclusters = subclusters.rename_categories(lambda name: f"{prefix},{name}")
    original = pandas.Categorical(column)
    names = dict.fromkeys(
        name
        for category in original.categories
        for name in (subclusters.categories if category in list(categories) else [str(category)])
    )
    result = original.rename_categories(str).set_categories(list(names))
    result[is_selected] = np.asarray(subclusters)
    return result


def _convert_to_storable(value: object) -> object:
    """Return `value` in a form that an .h5ad file can hold, without entries that are None."""
    if isinstance(value, dict):
        return {key: _convert_to_storable(item) for key, item in value.items() if item is not None}
    if isinstance(value, str | int | float):
        return value
    array = np.array(value)
    if array.dtype.kind in "biufU":
        return array.astype(object) if array.dtype.kind == "U" else array
    return getattr(value, "__name__", repr(value))
