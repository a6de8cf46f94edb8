"""Reads and checks the lines of a cases file, for `train`, `batch` and the bench alike."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from nextrank.data.columns import listed
from nextrank.data.formats import as_sources, files_in, label_of
from nextrank.data.formats.json_lines import is_array, records
from nextrank.data.formats.unpacking import errors_naming, start_of, unpacked
from nextrank.data.options import Source
from nextrank.errors import DataError
from nextrank.schema.subject import LARGEST_CART, LONGEST_QUERY
from nextrank.schema.times import EPOCH_UNITS, read_time

_DECODER = json.JSONDecoder()  # unlike orjson, it keeps every digit of a long numeric id
SentItem = str | dict[str, Any]  # as a request spells it: an id, or an object with `id` or `title`


class CaseLine(NamedTuple):
    """The fields that say what was asked and chosen. Every id is a string."""

    user_id: str | None
    time: float | None
    history: list[SentItem] | None
    retrieved: list[SentItem]  # each id once
    repeats: int  # how many more the line listed
    targets: list[str]
    shown: list[str] | None
    pinned: list[str]
    context: dict[str, Any] | None
    item_id: str | None
    anonymous_id: str | None
    cart: tuple[str, ...]
    query: str | None


def case_records(sources: Source | Sequence[Source]) -> Iterator[tuple[str, Any]]:
    """Yield the decoded lines, each after its place, such as "cases.jsonl, line 7"."""
    for source in as_sources(sources):
        label = label_of(source)
        if not isinstance(source, str | os.PathLike):
            with errors_naming(label):
                yield from _rows(source, label)
        elif (path := Path(source).expanduser()).is_dir():
            yield from case_records([path / name for name in files_in(path)])
        else:
            with errors_naming(label), path.open("rb") as packed:
                file = unpacked(packed)
                if start_of(file).startswith(b"PAR1"):
                    stored = path if file is packed else file.read()
                    yield from _rows(pl.scan_parquet(stored, glob=False), label)
                    continue
                unit = "record" if is_array(file) else "line"
                yield from ((f"{label}, {unit} {n}", case) for n, case in records(file, _DECODER))


def _rows(frame: Any, label: str) -> Iterator[tuple[str, Any]]:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        batches = frame.lazy().collect_batches(chunk_size=2000)
        rows = (row for batch in batches for row in batch.iter_rows(named=True))
    elif hasattr(frame, "iloc"):
        plain = frame.astype(object).where(frame.notna(), None).to_dict("records")
        rows = (
            {key: v.tolist() if hasattr(v, "tolist") else v for key, v in row.items()}
            for row in plain
        )
    else:
        raise DataError(f"is a {type(frame).__name__}. Give a path, or a pandas or polars frame.")
    return ((f"{label}, row {number}", row) for number, row in enumerate(rows, 1))


def parse_line(record: Any) -> CaseLine:
    """Check one decoded line. Raise ValueError with a message that names the field."""
    if isinstance(record, Exception):
        cause = getattr(record, "msg", record)
        raise ValueError(f"not JSON ({cause}). Each line must be one whole object.")
    if not isinstance(record, dict):
        raise ValueError("each line must be one object, with retrieved and targets.")
    if (offered := record.get("retrieved", record.get("candidates"))) is None:
        raise ValueError(f"no retrieved among {listed(list(record))}.")
    retrieved: dict[str, SentItem] = {}
    for item in _items(offered, "retrieved"):
        retrieved.setdefault(id_in(item), item)
    given = {key: value for key, value in record.items() if value is not None and value != ""}
    if not isinstance(context := record.get("context"), dict | None) and context:
        raise ValueError(f"context must be an object, not {quoted(context)}.")
    targets = _ids(record.get("targets"), "targets") or []
    if "target" in given:
        targets += [id_in(_item(given["target"], "target"))]
    return CaseLine(
        _id(given["user_id"], "user_id") if "user_id" in given else None,
        _seconds(given["time"]) if "time" in given else None,
        None if record.get("history") is None else _items(record["history"], "history"),
        list(retrieved.values()),
        len(offered) - len(retrieved),
        list(dict.fromkeys(targets)),
        _ids(record.get("shown"), "shown"),
        (_ids(given["pinned"], "pinned") or []) if isinstance(given.get("pinned"), list) else [],
        context if isinstance(context, dict) else None,
        _id(given["item_id"], "item_id") if "item_id" in given else None,
        _id(given["anonymous_id"], "anonymous_id") if "anonymous_id" in given else None,
        _cart(given.get("cart")),
        _query(given.get("query")),
    )


def id_in(item: SentItem) -> str:
    return item if isinstance(item, str) else sys.intern(item.get("id") or item["title"])


def quoted(value: Any) -> str:
    return json.dumps(value, default=str)[:60]


def _cart(sent: Any) -> tuple[str, ...]:
    """A value of another type is passed over, as earlier releases passed over the whole field."""
    ids = _ids(sent[-LARGEST_CART:], "cart") if isinstance(sent, list | tuple) else None
    return tuple(sorted(ids or ()))


def _query(sent: Any) -> str | None:
    return (str(sent).strip()[:LONGEST_QUERY] or None) if type(sent) in (str, int) else None


def _ids(values: Any, field: str) -> list[str] | None:
    return None if values is None else list(dict.fromkeys(map(id_in, _items(values, field))))


def _items(values: Any, field: str) -> list[SentItem]:
    if not isinstance(values, list | tuple):
        raise ValueError(f"{field} must be a list of items, not {quoted(values)}.")
    return [
        sys.intern(value.strip() or value)
        if type(value) is str and value
        else _item(value, f"{field}[{at}]")
        for at, value in enumerate(values)
    ]


def _item(value: Any, path: str) -> SentItem:
    if not isinstance(value, dict):
        return _id(value, path)
    if type(given := value.get("id")) is str and given and given == given.strip():
        return value
    for key in ("id", "item_id"):
        if value.get(key) not in (None, ""):
            others = {name: each for name, each in value.items() if name != key}
            return others | {"id": _id(value[key], f"{path}.id")}
    if isinstance(title := value.get("title"), int | float):
        return value | dict.fromkeys(("id", "title"), _id(title, f"{path}.title"))
    if not (isinstance(title, str) and title.strip()):
        raise ValueError(f"{path} needs an id or a title: {quoted(value)}.")
    return {name: each for name, each in value.items() if name != "id"}


def _seconds(value: Any) -> float:
    """Cut to the microsecond, so that an event at the same moment never rounds to before it."""
    if (seconds := read_time(value)) is None:
        raise ValueError(f"time is {quoted(value)}. Write ISO 8601 or an epoch.")
    try:
        epoch = Decimal(str(value))
    except InvalidOperation:
        return seconds
    per_second = next(unit for bound, unit in EPOCH_UNITS if abs(epoch) < bound)
    return int(epoch * 10**6 / per_second) / 10**6


def _id(value: Any, path: str) -> str:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int or (type(value) is str and value):
        return sys.intern(str(value).strip() or str(value))
    raise ValueError(f"{path} is {quoted(value)}. An id is a string or a whole number.")
