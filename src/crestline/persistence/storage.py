"""Saving a fitted model to one file of plain arrays, and loading it."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from crestline.estimators.base import Estimator
from crestline.persistence.archive import Archive, FilePath, read_archive, write_archive
from crestline.persistence.fields import EstimatorSchema, dump_fields, load_fields
from crestline.persistence.migrations import recover_command_transformer
from crestline.persistence.pipeline import ClusterPipeline, Model, list_steps, split_model
from crestline.persistence.schema import (
    auto_peaks,
    density_peaks,
    direction_centrality,
    seeded_peaks,
)
from crestline.persistence.schema.shared import dump_points, restore_points, validate_points
from crestline.persistence.schema.transformers import dump_transformer, load_transformer
from crestline.persistence.validators import Dimensions, SchemaError

SCHEMAS = {
    module.SCHEMA.stored_name: module.SCHEMA
    for module in (auto_peaks, density_peaks, direction_centrality, seeded_peaks)
}


def save(model: Model, path: FilePath, notes: dict[str, Any] | None = None) -> None:
    """Write a fitted model to one file. An existing file is replaced atomically.

    The file holds the distinct fitted rows, since `predict` and `recut` search them.

    Parameters
    ----------
    model : estimator or Pipeline
        `AutoPeaks`, `DensityPeaks`, `DirectionCentrality` or `SeededPeaks`, alone or after
        scikit-learn scalers, a `TableEncoder` or a `TextEmbedder`.
    path : str or path-like
    notes : dict, optional
        Anything that JSON can hold. It is loaded as `notes_`. By default a loaded model keeps the
        notes that it has.

    Examples
    --------
    >>> import pathlib, tempfile, crestline
    >>> path = pathlib.Path(tempfile.mkdtemp(), "two.crestline")
    >>> model = crestline.DensityPeaks(2).fit([[0], [1], [2], [10], [11]])
    >>> crestline.save(model, path, notes={"unit": "cm"})
    >>> crestline.load(path).notes_
    {'unit': 'cm'}
    """
    estimator = split_model(model)[1]
    schema = next((s for s in SCHEMAS.values() if s.estimator_class is type(estimator)), None)
    if schema is None:
        raise TypeError(
            f"save takes a model of one of {', '.join(SCHEMAS)}; got a {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    if not isinstance(notes, dict | None):
        raise TypeError(f"notes must be a dict or None; got {notes!r}.")
    contents = {
        "class": schema.stored_name,
        "parameters": estimator.get_params(),
        "sites": dump_points(estimator),
        "state": dump_fields(schema.fields, vars(estimator)),
    }
    if estimator is not model:
        *transformer_steps, (contents["step"], _) = list_steps(model)
        contents["transformers"] = [dump_transformer(*step) for step in transformer_steps]
    # What `load` would reject is rejected now, while the model still exists.
    estimator._check_parameters()
    try:
        _validate_contents(schema, contents, is_format_1=False)
    except SchemaError as error:
        raise ValueError(f"The model was modified after its fit: {error}.") from None
    write_archive(path, contents, getattr(model, "notes_", {}) if notes is None else notes)


def load(path: FilePath) -> Any:
    """Read a model that `save` or `crestline cluster --save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    model : estimator or Pipeline
        Fitted, and with the file's notes as `notes_`. A Pipeline also has `recut`,
        `score_outliers` and its estimator's attributes, such as `labels_`.

    Raises
    ------
    ValueError
        If the file is not a model, is truncated or inconsistent, or has a newer format.

    Examples
    --------
    >>> import pathlib, tempfile, crestline
    >>> path = pathlib.Path(tempfile.mkdtemp(), "two.crestline")
    >>> crestline.save(crestline.DensityPeaks(2).fit([[0], [1], [2], [10], [11]]), path)
    >>> crestline.load(path).predict([[9]])
    array([1])
    """
    archive = read_archive(path)
    try:
        return _rebuild_model(archive)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{path} does not hold a consistent model: {str(error).rstrip('.')}. "
            "Save the model again."
        ) from None


def _rebuild_model(archive: Archive) -> Model:
    estimator = _rebuild_estimator(archive.contents, is_format_1=archive.version == 1)
    estimator.notes_ = archive.notes
    if archive.version == 1 and (scaler := recover_command_transformer(archive.notes)):
        return ClusterPipeline([("encoder", scaler), ("estimator", estimator)])
    if "transformers" not in archive.contents:
        return estimator
    steps = map(load_transformer, archive.contents["transformers"])
    return ClusterPipeline([*steps, (str(archive.contents.get("step")), estimator)])


def _rebuild_estimator(contents: Any, is_format_1: bool) -> Estimator:
    match contents:
        case {"class": str(name), "parameters": dict(parameters), "sites": _, "state": _}:
            if name not in SCHEMAS:
                raise SchemaError(f"there is no estimator {name!r}")
        case _:
            raise SchemaError("it lacks its class, parameters, sites or state")
    schema = SCHEMAS[name]
    estimator = schema.estimator_class(**parameters)  # One that the file lacks has its default.
    estimator._check_parameters()
    points, attributes = _validate_contents(schema, contents, is_format_1)
    vars(estimator).update(attributes)
    if is_format_1:  # Its predictions were exact, even after an approximate fit.
        estimator.approximate_ = points["approximate"]
        points["approximate"] = False
    restore_points(estimator, points)
    if is_format_1 and schema.migrate_format_1 is not None:
        schema.migrate_format_1(estimator)
    return estimator


def _validate_contents(
    schema: EstimatorSchema, contents: dict[str, Any], is_format_1: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the unique points and the estimator's attributes, each by Python name."""
    dimensions: Dimensions = {}
    points = validate_points(contents["sites"], dimensions)
    fields = (is_format_1 and schema.format_1_fields) or schema.fields
    attributes = load_fields(fields, contents["state"], "state", dimensions)
    if schema.check_dimensions is not None:
        schema.check_dimensions(dimensions)
    return points, attributes
