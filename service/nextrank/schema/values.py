"""Turns decoded JSON into attributes."""

import sys
from collections.abc import Mapping

from nextrank.schema.items import Value

LARGEST_INTEGER = 2**63  # a larger one is read as a float


def read_value(value: object) -> Value | None:
    """Return an attribute value, or None for null, NaN, "", [], objects and non-string lists."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, int) and abs(value) < LARGEST_INTEGER:
        return value
    if isinstance(value, int | float):
        return float(value) if abs(value) <= sys.float_info.max else None
    if isinstance(value, list | tuple) and all(isinstance(entry, str) for entry in value):
        return tuple(filter(None, value)) or None
    return None


def read_attributes(fields: Mapping[str, object]) -> dict[str, Value]:
    return {name: value for name, sent in fields.items() if (value := read_value(sent)) is not None}
