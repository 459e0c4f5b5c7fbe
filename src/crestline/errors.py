"""Exceptions and warnings that record which parameters and rows their messages mention.

A message is a string or a template string. In a template, the format specification `parameter`
marks a parameter name and `row` marks a zero-based row index. A caller with other names for them,
such as the command line, renders the message with `format`.

>>> error = DataError(t"{'sample_weight':parameter} is negative in row {4:row}.")
>>> str(error), error.parameter, error.row
('sample_weight is negative in row 4.', 'sample_weight', 4)
>>> error.format({"sample_weight": "--weight"}.get, lambda row: row + 1)
'--weight is negative in row 5.'
"""

from collections.abc import Callable
from string.templatelib import Interpolation, Template, convert
from typing import Literal, NamedTuple


class _Token(NamedTuple):
    kind: Literal["text", "parameter", "row"]
    text: str


def _create_token(part: str | Interpolation[object]) -> _Token:
    if isinstance(part, str):
        return _Token("text", part)
    if part.format_spec == "parameter":
        return _Token("parameter", str(part.value))
    if part.format_spec == "row":
        return _Token("row", str(part.value))
    return _Token("text", format(convert(part.value, part.conversion), part.format_spec))


class CrestlineError(Exception):
    """The base class of Crestline's exceptions and warnings."""

    def __init__(self, message: str | Template) -> None:
        parts = [message] if isinstance(message, str) else list(message)
        self._tokens = [_create_token(part) for part in parts]
        super().__init__(self.format())

    @property
    def parameter(self) -> str | None:
        """The first parameter that the message mentions."""
        return next((text for kind, text in self._tokens if kind == "parameter"), None)

    @property
    def row(self) -> int | None:
        """The zero-based index of the first row that the message mentions."""
        return next((int(text) for kind, text in self._tokens if kind == "row"), None)

    def format(
        self,
        name_parameter: Callable[[str], object] = str,
        number_row: Callable[[int], object] = int,
    ) -> str:
        """Return the message with each parameter name and row index translated."""
        renderers: dict[str, Callable[[str], object]] = {
            "text": str,
            "parameter": name_parameter,
            "row": lambda text: number_row(int(text)),
        }
        return "".join(str(renderers[kind](text)) for kind, text in self._tokens)

    def shift_rows(self, offset: int) -> None:
        """Add `offset` to each row index, to convert indices in a chunk to global ones."""
        self._tokens = [
            _Token(kind, str(int(text) + offset) if kind == "row" else text)
            for kind, text in self._tokens
        ]
        self.args = (self.format(),)


class ParameterError(CrestlineError, ValueError):
    """A parameter's value is invalid, or conflicts with another parameter or with the data."""


class ParameterTypeError(CrestlineError, TypeError):
    """A parameter has the wrong type."""


class DataError(CrestlineError, ValueError):
    """The input data is invalid."""


class CrestlineWarning(CrestlineError, UserWarning):
    """A fit succeeded, but probably not as its parameters intended."""
