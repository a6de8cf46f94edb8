"""Python values as columns of text. Nested objects give names such as `properties.sku`."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import orjson
import polars as pl

from nextrank.data.options import Report
from nextrank.data.table import TableSpec
from nextrank.schema.spelling import plain_name
from nextrank.text.cleaning import strings_in

_WIDEST = 60  # of an object with more keys, only those that a flag names are read
_DEEPEST = 6
_LISTS = (list, tuple, np.ndarray)
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


class Flattener:
    """Takes a file in batches, and learns its columns on the way."""

    def __init__(self, layout: TableSpec, report: Report) -> None:
        self._layout, self._report = layout, report
        self._keeps: dict[str, bool] = {}  # for every name seen, in order
        self._named = set(map(plain_name, layout.named))
        self._wide: set[str] = set()
        self._not_strings: set[str] = set()
        self._damaged: set[str] = set()
        self._frames: list[pl.DataFrame] = []

    def add(self, columns: Mapping[str, list[Any]], places: pl.Series) -> None:
        kept = {}
        for name, values in chain.from_iterable(map(self._leaves, columns, columns.values())):
            if name not in self._keeps:
                self._keeps[name] = self._layout.keeps(name)
            if self._keeps[name]:
                kept[f".{name}"] = self._series(name, values)
        self._frames.append(pl.DataFrame(kept | {"place": places}))

    def finish(self) -> tuple[dict[str, pl.Series | None], pl.Series, frozenset[str]]:
        """Each name's column if it was kept, the places, and the names that held only strings."""
        rows = pl.concat(self._frames, how="diagonal")
        names = [name for name in self._keeps if not self._is_hidden(name)]
        columns = {name: rows.get_column(f".{name}", default=None) for name in names}
        return columns, rows["place"], frozenset(names) - self._not_strings

    def _is_hidden(self, name: str) -> bool:
        inside = any(name.startswith(f"{wide}.") for wide in self._wide)
        return inside and not any(named.startswith(plain_name(name)) for named in self._named)

    def _leaves(self, name: str, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
        kinds = set(map(type, values))
        if not kinds.isdisjoint(_LISTS) and any(map(_lists_objects, values)):
            values = [_as_object(value) if _lists_objects(value) else value for value in values]
            kinds = set(map(type, values))
        if dict not in kinds or name.count(".") >= _DEEPEST:
            yield name, values
            return
        objects = [value if type(value) is dict else {} for value in values]
        own = [v.get("") if type(v) is dict else v for v in values]
        if any(value is not None for value in own):
            yield name, own
        keys = dict.fromkeys(chain.from_iterable(objects))
        if len(keys) > _WIDEST and name not in self._wide:
            self._wide.add(name)
            self._report(f"{name!r} has over {_WIDEST} keys; only those that a flag names are read")
        for key in keys:
            if key != "" and not self._is_hidden(f"{name}.{key}"):
                yield from self._leaves(f"{name}.{key}", [entry.get(key) for entry in objects])

    def _series(self, name: str, values: list[Any]) -> pl.Series:
        if not set(map(type, values)) <= {str, type(None)}:
            self._not_strings.add(name)
            values = list(map(_text, values))
        try:
            return pl.Series(values, dtype=pl.String)
        except (UnicodeError, TypeError):  # JSON can escape half of an emoji
            if name not in self._damaged:
                self._damaged.add(name)
                self._report(f"{name!r} holds broken characters, which are read as \ufffd")
            return pl.Series([value and _whole(value) for value in values], dtype=pl.String)


def _lists_objects(value: Any) -> bool:
    return isinstance(value, _LISTS) and len(value) > 0 and type(value[0]) is dict


def _as_object(entries: Any) -> dict[str, Any]:
    """A list of objects becomes an object of lists, with the entries' names under ""."""
    objects = [entry if type(entry) is dict else {} for entry in entries]
    if all(entry.keys() == {"key", "value"} for entry in objects):  # GA4's parameters
        return {str(entry["key"]): _only_value(entry["value"]) for entry in objects}
    keys = dict.fromkeys(chain.from_iterable(objects))
    lists = {key: [entry.get(key) for entry in objects] for key in keys}
    return lists | {"": strings_in(list(entries)) or None}


def _only_value(value: Any) -> Any:
    if type(value) is not dict:
        return value
    return next((typed for typed in value.values() if typed is not None), None)


def _text(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value
    if type(value) is int:
        return str(value)
    if isinstance(value, _LISTS):
        entries = (strings_in(v) if isinstance(v, _LISTS) else [_text(v) or ""] for v in value)
        return orjson.dumps(list(map(_whole, chain.from_iterable(entries)))).decode()
    if isinstance(value, float | Decimal):
        number = Decimal(str(value))
        if not number.is_finite():
            return None
        plain = format(number, "f") if abs(number.adjusted()) < 40 else str(number)
        return re.sub(r"\.0+$", "", plain)
    return None if type(value) is dict else str(value)


def _whole(text: str) -> str:
    return text if text.isascii() else _HALF_CHARACTER.sub("\ufffd", text)
