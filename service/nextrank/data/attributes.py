"""Gives each of a catalog's other columns one type: number, boolean, string or list of strings."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial

import polars as pl

from nextrank.data.columns import quoted
from nextrank.data.numbers import has_decimal_commas, is_ambiguous, read_numbers
from nextrank.data.options import Report
from nextrank.schema.items import Value
from nextrank.schema.spelling import plain_name
from nextrank.schema.values import AMOUNT_NAME, BLANKS, TRUTH_LETTERS, TRUTHS
from nextrank.text.cleaning import as_values
from nextrank.text.messages import counted

_LONGEST_MEAN = 100  # characters
_CODE = r"^0\d+$|^\d{16,}$"  # a leading zero or too many digits for a number


def is_bulky(values: pl.Series) -> bool:
    """Long text and addresses: no rule filters on them, and every worker would hold them."""
    filled = values.drop_nulls()
    addresses = filled.str.contains(r"(?i)https?://|\.(jpe?g|png|webp|gif)$").sum()
    return filled.str.len_chars().sum() > _LONGEST_MEAN * len(filled) or addresses > len(filled) / 2


def typed_columns(
    columns: Sequence[pl.Series], stored_as_text: Collection[str], report: Report
) -> dict[str, list[Value | None]]:
    """`stored_as_text` names those in which JSON or Parquet has strings, so that "8" stays one."""
    commas = any(map(has_decimal_commas, columns))
    return {c.name: _typed(c, c.name in stored_as_text, commas, report) for c in columns}


def _typed(
    values: pl.Series, stored_as_text: bool, decimal_comma: bool, report: Report
) -> list[Value | None]:
    name = plain_name(values.name)
    is_list = values.str.contains(r"""^\[(["'\d\[].*)?\]$|^\{[^:]*\}$""")
    if is_list.any():
        return _each(values, as_values)
    if name == "tags" or values.str.contains(r"\S\|\S").sum() > values.count() / 10:
        return _each(values, partial(as_values, splits=True))

    lower = values.str.to_lowercase()
    known = values.set(lower.is_in(BLANKS).fill_null(False), None)
    words = set(lower.filter(known.is_not_null()).unique().head(3))
    truths = TRUTHS | next((t for t in TRUTH_LETTERS if words == t.keys()), {})
    booleans = lower.replace_strict(truths, default=None, return_dtype=pl.Boolean)
    numbers = read_numbers(known, decimal_comma)
    is_amount = bool(AMOUNT_NAME.search(name))
    if known.str.contains(_CODE).any():
        numbers = numbers.clear(len(numbers))
    elif stored_as_text and not is_amount:
        if numbers.count() == known.count() > 0:
            report(f"{quoted(values.name)} holds numbers in quotes, which stay strings")
        numbers = numbers.clear(len(numbers))

    for kind, read in (("numbers", numbers), ("booleans", booleans)):
        others = known.is_not_null() & read.is_null()
        enough = 1 / 2 if is_amount else 2 / 3
        if not read.count() or read.count() < known.count() / 4:
            continue
        if others.any():
            outcome = "left out" if read.count() >= enough * known.count() else "so all are text"
            report(
                f"{quoted(values.name)} mixes {read.count():,} {kind} with "
                f"{counted(int(others.sum()), 'other value')}, such as "
                f"{quoted(known.filter(others)[0])}, {outcome}"
            )
            if outcome != "left out":
                break
        return _numbers(read, known, report) if kind == "numbers" else read.to_list()
    return _each(values, str)


def _numbers(numbers: pl.Series, text: pl.Series, report: Report) -> list[Value | None]:
    if (unsure := is_ambiguous(text)).any():
        value, number = text.filter(unsure)[0], numbers.filter(unsure)[0]
        report(f"in {quoted(text.name)}, {value!r} is read as {number}, which may be wrong")
    is_whole = ((numbers == numbers.floor()) & (numbers.abs() < 2**53)).all()
    return (numbers.cast(pl.Int64) if is_whole else numbers).to_list()


def _each(values: pl.Series, read: Callable[[str], Value | None]) -> list[Value | None]:
    """Equal values share one object."""
    shared = lru_cache(None)(read)
    return [None if text is None else shared(text) for text in values]
