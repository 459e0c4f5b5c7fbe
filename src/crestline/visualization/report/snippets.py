"""The parts of the code that reproduces a fit. web/snippet-panel.js adds the cut on screen."""

import inspect
import json
import shlex
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from sklearn.base import BaseEstimator

from crestline.preprocessing.table_encoder import TableEncoder
from crestline.visualization.report.encoding import JsonObject
from crestline.visualization.result import ClusteringResult

# The parameters that the user's cut replaces.
_CUT_PARAMETERS = ("n_clusters", "centers", "center_indices", "min_density", "min_delta", "ratio")
# These are a checkbox on the page, or do not change the result.
_OMITTED_PARAMETERS = ("halo", "noise", "n_jobs", "progress")
_DEFAULT_OUTPUT = "clustered.csv"


def build_snippets(
    result: ClusteringResult,
    inferred_parameters: JsonObject,
    command: Sequence[str] | None,
    data_note: str | None,
) -> JsonObject:
    """Return the parts of the Python code, and of the command if one is given."""
    parameters = _get_changed_parameters(result.estimator)
    cut_names = (*_CUT_PARAMETERS, *inferred_parameters)
    imports: set[str] = set()
    settings = [
        f"{name}={_format_value(value, imports)}"
        for name, value in parameters.items()
        if name not in cut_names
    ]
    notes = [data_note] if data_note else []
    if result.class_names and command is None:  # The model does not store its pairs.
        notes.append("Add must_link and cannot_link, if the fit had them.")
    # A line break in a note would end the comment.
    preamble = [f"# {' '.join(note.split())}" for note in notes]
    arguments = ["X"]
    weight_arguments = ["sample_weight=weights"] if result.is_weighted else []
    for step in result.transformer or ():
        # Of the transformers, only TableEncoder is known to have been given the weights.
        step_arguments = arguments + weight_arguments * isinstance(step, TableEncoder)
        call = f"{_format_value(step, imports)}.fit_transform({', '.join(step_arguments)})"
        preamble.append(f"points = {call}")
        arguments = ["points"]
    arguments += ["y"] if len(result.labeled_rows) else []
    return {
        "estimator": type(result.estimator).__name__,
        "variable": "model" if result.transformer is None else "model[-1]",
        "fittedParameters": {name: parameters[name] for name in cut_names if name in parameters},
        "inferredParameters": inferred_parameters,
        "settings": settings,
        "preamble": sorted(imports) + preamble,
        "call": f"fit_predict({', '.join(arguments + weight_arguments)})",
        "command": None if command is None else _format_command(command),
    }


def _format_command(command: Sequence[str]) -> str:
    if isinstance(command, str):
        raise TypeError("command must be a list of words, such as ['crestline', 'cluster', FILE].")
    words = [str(word) for word in command]
    has_output = any(word.partition("=")[0] in ("-o", "--output") for word in words)
    return shlex.join(words if has_output else [*words, "-o", _DEFAULT_OUTPUT])


def _get_changed_parameters(estimator: BaseEstimator) -> JsonObject:
    defaults = inspect.signature(type(estimator)).parameters
    return {
        name: converted
        for name, parameter in defaults.items()
        if name not in _OMITTED_PARAMETERS
        and (value := getattr(estimator, name, parameter.default)) is not parameter.default
        and (converted := _convert_to_builtin(value)) != parameter.default
    }


def _convert_to_builtin(value: object) -> object:
    """Convert NumPy values, also inside containers, to types whose repr is a literal."""
    match value:
        case np.ndarray() | np.generic():
            return value.tolist()
        case list() | range():
            return [_convert_to_builtin(item) for item in value]
        case tuple():
            return tuple(_convert_to_builtin(item) for item in value)
        case dict():
            return {name: _convert_to_builtin(item) for name, item in value.items()}
    return value


def _format_value(value: object, imports: set[str]) -> str:
    """Return Python source for a parameter or an estimator, and add the `imports` that it needs."""
    match value:
        case BaseEstimator():
            parts = takewhile(lambda part: part[0] != "_", type(value).__module__.split("."))
            module = "crestline" if isinstance(value, TableEncoder) else ".".join(parts)
            name = type(value).__name__
            if module:
                imports.add(f"from {module} import {name}")
            parameters = _get_changed_parameters(value).items()
            keywords = (f"{key}={_format_value(item, imports)}" for key, item in parameters)
            return f"{name}({', '.join(keywords)})"
        case list() | tuple():
            items = ", ".join(_format_value(item, imports) for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items},)"
        case str():
            return json.dumps(value, ensure_ascii=False)
        case _ if callable(value):
            return getattr(value, "__name__", "<lambda>").replace("<lambda>", "my_function")
    return repr(value)
