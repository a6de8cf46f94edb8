"""Says what a value is, for files, requests and live writes alike.

`data/numbers.py` applies the same patterns to whole columns.
"""

import math
import re
import sys
import unicodedata
from collections.abc import Mapping

from nextrank.schema.items import Value

LARGEST_INTEGER = 2**63  # a larger one is read as a float
MOST_QUANTITY, MOST_VALUE = 1e9, 1e12  # of one event

# Databases, pandas and spreadsheets write a missing value in these ways.
NULLS = ("\\N", "NULL", "null", "NaN", "nan", "#N/A", "<NA>", "(not set)")
BLANKS = ("na", "n/a", "none", "-", "\u2013", "\u2014", "?")  # among numbers and booleans
TRUTHS = {"true": True, "false": False, "yes": True, "no": False}
TRUTH_LETTERS = ({"t": True, "f": False}, {"y": True, "n": False})
# A column with such a name holds numbers, even if they come in quotes.
AMOUNT_NAME = re.compile(r"price|cost|amount|^(stock|inventory|rating|weight)$|quantity")

CURRENCY = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|kr|zł"
CURRENCY += r"|[A-Z]{0,2}[$¢£¤¥֏؋৳฿៛₠-⃀]"
NEGATIVE = r"^\((.*)\)$|^(.*\d)-$|^\u2212(.*)$"
THOUSANDS = r"[\s'\u2019](\d{3})\b"
WITH_POINT = r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)([eE][+-]?\d+)?$"
WITH_COMMA = r"^[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$"
EITHER_WAY = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"
LONGEST_NUMBER = 64  # characters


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


def read_number(sent: object) -> float | None:
    """Read a finite number, also as people write one: 1299, $1,299.00, 1.299,00 EUR or (5)."""
    if isinstance(sent, int | float) and not isinstance(sent, bool):
        return float(sent) if abs(sent) <= sys.float_info.max else None
    if not isinstance(sent, str) or len(sent) > LONGEST_NUMBER:
        return None
    text = unicodedata.normalize("NFKC", sent).strip()
    text = re.sub(rf"^([(+-]?)(?:{CURRENCY})\s*|\s*(?:{CURRENCY})$", r"\1", text)
    text = re.sub(THOUSANDS, r"\1", re.sub(NEGATIVE, r"-\1\2\3", text))
    if re.match(WITH_POINT, text, re.ASCII):
        number = float(text.replace(",", ""))
    elif re.match(WITH_COMMA, text, re.ASCII):
        number = float(text.replace(".", "").replace(",", "."))
    else:
        return None
    return number if math.isfinite(number) else None


def read_truth(sent: object) -> bool | None:
    """Read a value of an attribute that holds booleans."""
    text = str(sent).strip().lower()
    return (TRUTHS | TRUTH_LETTERS[0] | TRUTH_LETTERS[1] | {"1": True, "0": False}).get(text)


def read_amount(sent: object, most: float) -> float:
    """Return the size of a quantity or a value, or NaN if it is absent or beyond `most`."""
    number = read_number(sent)
    return abs(number) if number is not None and abs(number) <= most else math.nan
