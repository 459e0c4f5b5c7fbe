"""The stored form of a Pipeline's transformers."""

from importlib import import_module
from typing import Any

from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crestline.persistence.fields import Field, Fields, RecordSchema, dump_fields, load_fields
from crestline.persistence.migrations import ColumnScaler
from crestline.persistence.validators import (
    SchemaError,
    expect_array,
    expect_length,
    expect_type,
)


def _define_scaler_fields(*column_statistics: str, **more_fields: Field) -> Fields:
    """Return a scaler's fields. Its stored keys are scikit-learn's public attribute names."""
    statistic = expect_array("floats", "columns")
    return {
        "n_features_in_": Field("n_features_in_", expect_length("columns")),
        "feature_names_in_": Field(
            "feature_names_in_", expect_array(None, "columns"), required=False
        ),
        "output_config": Field("_sklearn_output_config", expect_type(dict), required=False),
        "n_samples_seen_": Field("n_samples_seen_", expect_type(object), required=False),
        **{name: Field(name, statistic, nullable=True) for name in column_statistics},
        **more_fields,
    }


def _build_standard_scaler(**attributes: Any) -> preprocessing.StandardScaler:
    scaler = preprocessing.StandardScaler()
    vars(scaler).update(attributes)
    return scaler


_STANDARD_SCALER_FIELDS = _define_scaler_fields("mean_", "var_", "scale_")
_STANDARD_SCALER = RecordSchema("StandardScaler", _build_standard_scaler, _STANDARD_SCALER_FIELDS)
_SCALERS: dict[str, tuple[type[BaseEstimator], Fields]] = {
    "StandardScaler": (preprocessing.StandardScaler, _STANDARD_SCALER_FIELDS),
    "MinMaxScaler": (
        preprocessing.MinMaxScaler,
        _define_scaler_fields("scale_", "min_", "data_min_", "data_max_", "data_range_"),
    ),
    "MaxAbsScaler": (preprocessing.MaxAbsScaler, _define_scaler_fields("max_abs_", "scale_")),
    "RobustScaler": (preprocessing.RobustScaler, _define_scaler_fields("center_", "scale_")),
    "Normalizer": (preprocessing.Normalizer, _define_scaler_fields()),
    "PowerTransformer": (
        preprocessing.PowerTransformer,
        _define_scaler_fields(
            "lambdas_", scaler=Field("_scaler", _STANDARD_SCALER, required=False)
        ),
    ),
    "QuantileTransformer": (
        preprocessing.QuantileTransformer,
        _define_scaler_fields(
            n_quantiles_=Field("n_quantiles_", expect_length("quantiles")),
            references_=Field("references_", expect_array("floats", "quantiles")),
            quantiles_=Field("quantiles_", expect_array("floats", "quantiles", "columns")),
        ),
    ),
    "ColumnScaler": (ColumnScaler, {}),
}
# Stored name -> module and class, imported on use. These have `get_state` and `from_state`.
_ENCODERS = {
    "TableEncoder": ("crestline.preprocessing.table_encoder", "TableEncoder"),
    "TextEmbedder": ("crestline.preprocessing.text_embedder", "TextEmbedder"),
}


def dump_transformer(step_name: str, transformer: BaseEstimator) -> dict[str, Any]:
    """Return the stored form of a fitted step. Raise `TypeError` if its class has none."""
    step_class = type(transformer)
    scaler_names = {scaler_class: name for name, (scaler_class, _) in _SCALERS.items()}
    encoder_names = {location: name for name, location in _ENCODERS.items()}
    name = scaler_names.get(step_class) or encoder_names.get(
        (step_class.__module__, step_class.__name__)
    )
    if name is None:
        raise TypeError(
            f"Cannot save the step {step_name!r}, which is a {step_class.__name__}. A saved "
            f"Pipeline may have {', '.join([*_ENCODERS, *_SCALERS][:-1])}."
        )
    check_is_fitted(transformer)
    stored: dict[str, Any] = {"step": step_name, "class": name}
    if name in _ENCODERS:
        return stored | {"state": transformer.get_state()}
    state = dump_fields(_SCALERS[name][1], vars(transformer))
    return stored | {"parameters": transformer.get_params(deep=False), "state": state}


def load_transformer(stored: object) -> tuple[str, BaseEstimator]:
    """Return the name and the fitted transformer of a stored step."""
    match stored:
        case {"step": str(step), "class": str(name), "state": state} if name in _ENCODERS:
            module, class_name = _ENCODERS[name]
            return step, getattr(import_module(module), class_name).from_state(state)
        case {"step": str(step), "class": str(name), "parameters": parameters, "state": state}:
            if name not in _SCALERS:
                raise SchemaError(f"there is no transformer {name!r}")
            scaler_class, fields = _SCALERS[name]
            scaler = scaler_class(**parameters)
            vars(scaler).update(load_fields(fields, state, step, {}))
            return step, scaler
    raise SchemaError("a transformer lacks its step, class, parameters or state")
