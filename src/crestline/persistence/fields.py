"""Tables that map stored keys to Python names, so that a rename never changes the file format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator

from crestline.persistence.archive import StoredRecord
from crestline.persistence.validators import Dimensions, Validator, check_condition


@dataclass(frozen=True)
class Field:
    """The attribute that a stored key stands for. A key that is not `required` may be absent."""

    attribute: str
    schema: Validator | RecordSchema
    nullable: bool = False
    required: bool = True


# By stored key. Fields are validated in order, so one that sets an axis precedes indices into it.
type Fields = Mapping[str, Field]


@dataclass(frozen=True)
class RecordSchema:
    """A named tuple, or any object that `constructor` builds from its attributes by keyword.

    `is_consistent` checks the constructed object, once each field has passed its own validator.
    """

    stored_name: str
    constructor: Callable[..., Any]
    fields: Fields
    is_consistent: Callable[[Any], bool] | None = None


@dataclass(frozen=True)
class EstimatorSchema:
    """What a saved estimator holds. An attribute that is not listed is not saved.

    Attributes
    ----------
    fields : Fields
        The state in the current format.
    format_1_fields : Fields, optional
        The state in format 1, if it differs. A record whose class no longer exists can have
        `types.SimpleNamespace` as its constructor.
    migrate_format_1 : callable, optional
        Takes the estimator, with its parameters, its unique points and the validated attributes
        of `format_1_fields` set, and changes it in place to have the attributes of `fields`.
    check_dimensions : callable, optional
        Raises `SchemaError` if the axis lengths of a file in any format contradict each other.
    """

    stored_name: str
    estimator_class: type[BaseEstimator]
    fields: Fields
    format_1_fields: Fields | None = None
    migrate_format_1: Callable[[Any], None] | None = None
    check_dimensions: Callable[[Dimensions], None] | None = None


def dump_fields(fields: Fields, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of `attributes` by stored key."""
    stored = {}
    for key, field in fields.items():
        if field.attribute not in attributes:
            continue
        value = attributes[field.attribute]
        if isinstance(record := field.schema, RecordSchema) and value is not None:
            names = (member.attribute for member in record.fields.values())
            members = {name: getattr(value, name) for name in names if hasattr(value, name)}
            value = StoredRecord(record.stored_name, dump_fields(record.fields, members))
        stored[key] = value
    return stored


def load_fields(
    fields: Fields, stored: object, key_path: str, dimensions: Dimensions
) -> dict[str, Any]:
    """Validate the `stored` values, and return them by Python name."""
    check_condition(isinstance(stored, dict), key_path, "is not a dict")
    assert isinstance(stored, dict)
    unknown_keys = sorted(stored.keys() - fields.keys())
    check_condition(not unknown_keys, key_path, f"has the unknown keys {unknown_keys}")
    attributes = {}
    for key, field in fields.items():
        check_condition(key in stored or not field.required, key_path, f"lacks {key}")
        if key in stored:
            attributes[field.attribute] = _load_value(
                field, stored[key], f"{key_path}.{key}", dimensions
            )
    return attributes


def _load_value(field: Field, value: Any, key_path: str, dimensions: Dimensions) -> Any:
    if value is None and field.nullable:
        return None
    if not isinstance(record := field.schema, RecordSchema):
        record(key_path, value, dimensions)
        return value
    is_record = isinstance(value, StoredRecord) and value.name == record.stored_name
    check_condition(is_record, key_path, f"is not a {record.stored_name} record")
    loaded = record.constructor(**load_fields(record.fields, value.fields, key_path, dimensions))
    is_consistent = record.is_consistent is None or record.is_consistent(loaded)
    check_condition(is_consistent, key_path, "has fields that contradict each other")
    return loaded
