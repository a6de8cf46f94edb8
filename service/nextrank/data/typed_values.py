"""Reads one value as a file's column of that type would, for writes and requests."""

from collections.abc import Collection

from nextrank.schema.items import Value
from nextrank.schema.spelling import plain_name
from nextrank.schema.values import AMOUNT_NAME, BLANKS, NULLS, read_number, read_truth
from nextrank.text.cleaning import as_values

NUMBERS = {int, float}


def as_its_column(name: str, value: Value, types: Collection[type]) -> Value | None:
    """Return the value in the type that other items have there. None means that it is blank.

    Raise ValueError, with what the column holds, for a value that cannot be of that type.
    """
    if isinstance(value, str) and (not (value := value.strip()) or value in NULLS):
        return None
    has_numbers = not NUMBERS.isdisjoint(types)
    if type(value) in types and not isinstance(value, str):
        return value
    if has_numbers or bool in types:
        return _number_or_boolean(value, has_numbers, types)
    plain = plain_name(name[:100])
    is_amount = bool(AMOUNT_NAME.search(plain))
    if tuple in types or (plain == "tags" and str not in types):
        text = _as_text(value)
        return (
            value if isinstance(value, tuple) else as_values(text, "|" in text or plain == "tags")
        )
    if str in types and not is_amount:
        return value if isinstance(value, tuple) else _as_text(value)
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return read_truth(value)
    number = read_number(value) if isinstance(value, str) and is_amount else None
    return value if number is None else _whole_if_it_is(number)


def _number_or_boolean(value: Value, has_numbers: bool, types: Collection[type]) -> Value | None:
    if has_numbers and (number := read_number(value)) is not None:
        return _whole_if_it_is(number) if isinstance(value, str) else value
    if bool in types and (truth := read_truth(value)) is not None:
        return truth
    if type(value) in types:
        return value
    if isinstance(value, str) and value.lower() in BLANKS:
        return None
    raise ValueError("numbers" if has_numbers else "booleans")


def _whole_if_it_is(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _as_text(value: Value) -> str:
    if isinstance(value, float):
        value = _whole_if_it_is(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
