"""Conversions between text, numbers and Arrow arrays."""

import datetime
import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from types import NoneType
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
MISSING_MARKERS = frozenset(
    {"", "-", "--", "–", "—", ".", "..", "?", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat"}
    | {"null", "none", "nil", "missing", "\\n", "inf", "+inf", "-inf", "infinity", "-infinity"}
    | {"#n/a", "#na", "#nv", "#n/d", "∞", "-∞"}
)
# Directly after an integer, other letters make a code: seat 12A, the 3rd, 10x.
UNIT_PATTERN = re.compile(
    r"[nμcmk]?m[23]?|[nμmk]?g|[μmd]?[lL]|[nμm]?s|min|h|in|ft|mi|lbs?|oz|[kMG]?Hz|[kMG]B|[km]W|mV"
    r"|px|ppm|km/h|m/s|mph|k?Pa|kcal|[%‰°$€£¥₹₩₽₺].*|元"
)
_SPREADSHEET_ERROR = re.compile(r"#¡?[^\W\d][\w/]*[!?]")
_CURRENCY = r"(?:[A-Z]{1,2})?[$€£¥₹₩₽₺]|(?:USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK)"
_NUMBER = re.compile(
    rf"""
    (?P<open>\()? (?P<sign>[-+])? \ ? (?P<currency>{_CURRENCY})? \ ? (?P<inner_sign>-)?
    (?P<digits> \d{{1,3}} (?:[\ '’]\d{{3}})+ (?:[.,]\d+)? | \d+ (?:[.,]\d+)* \.? | [.,]\d+ )
    (?:[eEdD] (?P<exponent>[-+]\d+) | [eE] (?P<unsigned_exponent>\d{{1,2}}) )?
    (?P<minus>-)?
    (?: (?P<space>\ )? (?P<unit> °\ ?[NSEW] | (?:[^\W\d_]|[%‰°$€£¥₹₩₽₺]) [\w/°%·^.]{{0,9}} ) )?
    (?(open)\))
    """,
    re.VERBOSE,
)
_ANGLE = re.compile(
    r"""(-?)(\d+)° ?(\d+(?:[.,]\d+)?)['′’] ?(?:(\d+(?:[.,]\d+)?)(?:"|''|′′|”))? ?([NSEW])?"""
)
_DIGITS_BY_DECIMAL_MARK = {  # Groups of two digits are used in India.
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}})(?:\{mark}\d*)?")
    for mark, group in (".,", ",.")
}


class NumberToken(NamedTuple):
    """The parts of a formatted number, before its decimal mark is known."""

    digits: str
    exponent: str
    is_negative: bool
    unit: str

    def get_value(self, decimal: str) -> float | None:
        """Return the value, or None if the digits are not a number with this decimal mark."""
        if not _DIGITS_BY_DECIMAL_MARK[decimal].fullmatch(self.digits):
            return None
        digits = self.digits.replace("," if decimal == "." else ".", "").replace(",", ".")
        return float(f"{'-' * self.is_negative}{digits}e{self.exponent}")


def is_missing(cell: str) -> bool:
    cell = cell.strip()
    return cell.lower() in MISSING_MARKERS or _SPREADSHEET_ERROR.fullmatch(cell) is not None


def tokenize_number(cell: str) -> NumberToken | None:
    """Split a number such as "1.5", "$1,200", "(3,5)", "12 kg" or "7-"; else return None."""
    # NFKC normalization would turn 10² into 102.
    if len(cell) > 400 or re.search(r"\d[⁰¹²³⁴-⁹₀-₉¼-¾⅐-⅞]", cell):
        return None
    cell = re.sub("[\u200b\ufeff]", "", re.sub("[−–]", "-", unicodedata.normalize("NFKC", cell)))
    if angle := _ANGLE.fullmatch(cell.strip()):
        parts = [float((part or "0").replace(",", ".")) for part in angle.group(2, 3, 4)]
        picodegrees = round((parts[0] + parts[1] / 60 + parts[2] / 3600) * 1e12)
        return NumberToken(str(picodegrees), "-12", angle[1] == "-" or angle[5] in ("S", "W"), "°")
    match = _NUMBER.fullmatch(cell.strip())
    if match is None:
        return None
    digits = re.sub("[ '’]", "", match["digits"])
    unit = match["unit"] or ""
    # "12 years" and "12 K" have a unit; "12 Jan" and "12 Broadway" do not.
    is_unit_word = match["space"] and (len(unit) < 3 or not unit.istitle())
    if unit and digits.isdecimal() and not (is_unit_word or UNIT_PATTERN.fullmatch(unit)):
        return None
    is_negative = any(match.group("open", "inner_sign", "minus")) or match["sign"] == "-"
    if re.fullmatch("° ?[NSEW]", unit):
        is_negative |= unit[-1] in "SW"
        unit = "°"
    exponent = match["exponent"] or match["unsigned_exponent"] or "0"
    return NumberToken(digits, exponent, is_negative, (match["currency"] or "") + unit)


def parse_number_loosely(cell: str) -> float | None:
    """Return the value under whichever decimal mark fits, which suffices to recognize a number."""
    try:
        value = float(cell)
    except ValueError:
        token = tokenize_number(cell)
        return None if token is None else token.get_value(",") or token.get_value(".")
    # float() also accepts "nan", "inf" and the sample name "1_2".
    return value if value - value == 0 and "_" not in cell else None


def is_number_type(data_type: pa.DataType) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(check(data_type) for check in checks)


def split_union(values: pa.Array) -> list[pa.Array]:
    """Return one array for each type of cell in `values`, null in the rows of other types."""
    if pa.types.is_union(values.type):
        return [values.field(index) for index in range(values.type.num_fields)]
    return [values.dictionary_decode() if pa.types.is_dictionary(values.type) else values]


def format_as_text(values: pa.Array) -> pa.Array:
    """Return the cells of any Arrow array as text. Nulls stay null."""
    if values.type == TEXT:
        return values
    return pc.coalesce(*map(_format_array, split_union(values)))


def _format_array(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        return pc.replace_substring_regex(values.cast(TEXT), r"\.0+($|[-+Z])", r"\1")
    if not isinstance(values.type, pa.DurationType | pa.BaseExtensionType):
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Nested or binary values.
            return values.cast(TEXT)
    return _format_objects(values.to_pylist())


def _format_objects(values: Sequence[object]) -> pa.Array:
    def format_object(value: object) -> str:
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False, default=str)
        return f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)

    return pa.array([None if value is None else format_object(value) for value in values], TEXT)


def build_array(values: Sequence[object]) -> pa.Array:
    """Convert Python values without loss. Mixed types give a sparse union with a child for each."""
    types = sorted(set(map(type, values)) - {NoneType}, key=str)
    if types == [datetime.date, datetime.datetime]:  # A sheet's reader drops a time of 00:00.
        values = [value and datetime.datetime.fromisoformat(str(value)) for value in values]
        return pa.array(values)
    if len(types) < 2 or types == [float, int]:
        for data_type in (None, pa.decimal128(38)):
            with suppress(OverflowError, pa.ArrowInvalid, pa.ArrowTypeError):
                array = pa.array(values, TEXT if types == [str] else data_type)
                # Arrow would give the objects of one column each other's keys.
                if not pa.types.is_nested(getattr(array.type, "value_type", array.type)):
                    return array
    if len(types) == 1:
        return _format_objects(values)
    codes = pa.array([0 if v is None else types.index(type(v)) for v in values], pa.int8())
    children = [build_array([v if type(v) is kind else None for v in values]) for kind in types]
    return pa.UnionArray.from_sparse(codes, children)
