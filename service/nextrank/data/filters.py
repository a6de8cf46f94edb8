"""`--where`, `--event-types` and `--min-rating`."""

import operator
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from nextrank.data.columns import listed
from nextrank.data.numbers import read_numbers
from nextrank.data.table import Table
from nextrank.data.times import parse_times
from nextrank.errors import DataError
from nextrank.schema.spelling import plain_name
from nextrank.schema.times import read_time

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class RowFilter(NamedTuple):
    column: str
    sign: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "RowFilter":
        if not (found := re.fullmatch(r"\s*([^<>=!]+?)\s*(!=|<=|>=|==?|<|>)\s*(.*?)\s*", text)):
            raise DataError(
                f"--where {text!r} is not a column, one of = != < <= > >=, and a value. "
                "Quote it for the shell, as in --where 'quantity>0'."
            )
        return cls(found[1], found[2].replace("==", "="), found[3].strip("'\""))

    @property
    def role(self) -> str:
        return f"where {self.column}"


def keep_where(table: Table, condition: RowFilter, date_format: str | None) -> None:
    flag, values = f"--where {''.join(condition)!r}", table.rows[condition.role]
    if condition.sign not in _COMPARISONS:
        equal = _equals(values.cast(pl.String), condition.value)
        table.keep(equal if condition.sign == "=" else ~equal, flag)
        return
    if re.fullmatch(r"-?\d+(\.\d+)?", condition.value):
        numbers, bound = read_numbers(values.cast(pl.String)), float(condition.value)
    elif (moment := read_time(condition.value)) is not None:
        times, _ = parse_times(values, date_format, partial(table.example, condition.role))
        numbers, bound = times // 1000, round(moment * 1e6)
    else:
        raise DataError(f"{flag} needs a number, or a date such as 2024-01-31.")
    table.keep(_COMPARISONS[condition.sign](numbers, bound).fill_null(False), flag)


def _equals(values: pl.Series, wanted: str) -> pl.Series:
    """To any of `a,b`, in any case. `*` stands for any text, and an empty value for none."""
    choices = {wanted, *map(str.strip, wanted.split(","))}
    patterns = [".*".join(map(pl.escape_regex, choice.split("*"))) for choice in choices]
    patterns += [rf"{choice}\.0+" for choice in choices if choice.isdecimal()]
    return values.fill_null("").str.contains(f"(?is)^({'|'.join(patterns)})$")


def types_named(asked: Sequence[str], present: Sequence[str]) -> tuple[list[str], list[str]]:
    """The types that are meant, whatever their case and punctuation, and the names of none."""
    keys = {name: plain_name(name) or name for name in (*present, *asked)}
    meant = [name for name in present if keys[name] in map(keys.get, asked)]
    return meant, [name for name in asked if keys[name] not in map(keys.get, meant)]


def keep_types(table: Table, event_types: Sequence[str]) -> None:
    table.skip(pl.col("event").is_null(), f"with no {table.name('event')}")
    present = table.rows["event"].unique().sort().to_list()
    kept, absent = types_named(event_types, present)
    if absent:
        holds = listed(present)
        problem = f"--event-types has {listed(absent)}, but {table.name('event')} holds {holds}"
        if not kept:
            raise DataError(problem + ".")
        table.report(problem)
    others = [name for name in present if name not in kept]
    flag = f"--event-types, leaving out {listed(others)}," if others else "--event-types"
    table.keep(pl.col("event").is_in(kept), flag)


def keep_ratings(table: Table, lowest: float) -> None:
    rating = pl.col("rating").str.replace(",", ".").cast(pl.Float64, strict=False)
    table.skip(~rating.is_finite().fill_null(False), f"with no number in {table.name('rating')}")
    table.keep(rating >= lowest, "--min-rating")
