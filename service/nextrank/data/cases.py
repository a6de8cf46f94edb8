"""Reads cases: lists of candidates, each with its moment and what the user chose."""

import json
import math
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from nextrank.data.columns import counted, listed
from nextrank.data.formats import as_sources, files_in, label_of
from nextrank.data.formats.json_lines import is_array, records
from nextrank.data.formats.unpacking import errors_naming, start_of, unpacked
from nextrank.data.options import Report, Source, to_stderr
from nextrank.errors import DataError
from nextrank.schema.cases import Case, id_of
from nextrank.schema.items import NO_ATTRIBUTES, ItemText, Mention, Value
from nextrank.schema.subject import NO_SUBJECT, RetrievedBy, Subject
from nextrank.schema.times import read_time
from nextrank.schema.values import read_attributes, read_value
from nextrank.text.cleaning import clean_item, strings_in

_DECODER = json.JSONDecoder()  # unlike orjson, it keeps every digit of a long numeric id
_NO_TEXT = ItemText()
_NOT_ATTRIBUTES = frozenset({"id", "item_id", *ItemText._fields})
_NOT_IN_HISTORY = _NOT_ATTRIBUTES | {"time", "type"}
_RETRIEVERS: dict[str, RetrievedBy | None] = {"nextrank": "nextrank", "unknown": None}
_SHARED = 100_000  # how many distinct items, spelt out, are remembered


def read_cases(sources: Source | Sequence[Source], report: Report = to_stderr) -> list[Case]:
    parser = CaseParser()
    cases = []
    for place, record in case_records(sources):
        try:
            cases.append(parser.parse(record, place))
        except DataError:
            # The service accepted that request, and nobody can mend its log.
            if not (isinstance(record, dict) and record.get("logged") is True):
                raise
            parser.oddities["a logged ranking cannot be used, and is skipped"] += 1
    for oddity, count in parser.oddities.items():
        report(f"Cases: {counted(count, 'time')}, {oddity}.")
    return cases


def case_records(sources: Source | Sequence[Source]) -> Iterator[tuple[str, Any]]:
    """Streams the decoded lines, each after its place, such as "cases.jsonl, line 7"."""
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


class CaseParser:
    """Equal ids and items become one object, since lists repeat them many times over."""

    def __init__(self) -> None:
        self.oddities: Counter[str] = Counter()
        self._mentions: dict[str, Mention] = {}

    def parse(self, record: Any, place: str) -> Case:
        try:
            return self._case(record)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{place}: {error}") from None

    def _case(self, record: Any) -> Case:
        if isinstance(record, Exception):
            cause = getattr(record, "msg", record)
            raise ValueError(f"not JSON ({cause}). Each line must be one whole object.")
        if not isinstance(record, dict):
            raise ValueError("each line must be one object, with retrieved and targets.")
        if (offered := record.get("retrieved", record.get("candidates"))) is None:
            raise ValueError(f"no retrieved among {listed(list(record))}.")
        retrieved: dict[str, str | Mention] = {}
        for item in self._items(offered, "retrieved"):
            retrieved.setdefault(id_of(item), item)
        if len(retrieved) < len(offered):
            self.oddities["an id is twice in retrieved, and keeps its first place"] += 1
        user, time, history = (record.get(field) for field in ("user_id", "time", "history"))
        moment = None if time in (None, "") else read_time(time)
        if moment is None and time not in (None, ""):
            raise ValueError(f"time is {_shown(time)}. Write ISO 8601 or an epoch.")
        context = record.get("context") or {}
        if not isinstance(context, dict):
            raise ValueError(f"context must be an object, not {_shown(context)}.")
        targets = self._ids(record.get("targets"), "targets") or []
        if record.get("target") not in (None, ""):
            targets += self._ids([record["target"]], "target") or []
        item_id, scenario, pinned = (record.get(key) for key in ("item_id", "scenario", "pinned"))
        return Case(
            None if user in (None, "") else _id(user, "user_id"),
            moment,
            None if history is None else self._items(history, "history"),
            list(retrieved.values()),
            list(dict.fromkeys(targets)),
            self._ids(record.get("shown"), "shown"),
            _interned(context),
            NO_SUBJECT if item_id in (None, "") else Subject(_id(item_id, "item_id")),
            _RETRIEVERS.get(str(record.get("retriever")), "caller"),
            scenario if isinstance(scenario, str) else None,
            (self._ids(pinned, "pinned") or ()) if isinstance(pinned, list) else (),
            # Nothing is learned from a case without a target, and most logged ones have none.
            _columns(record.get("attributes"), len(retrieved)) if targets else {},
            record.get("logged") is True,
        )

    def _ids(self, values: Any, field: str) -> list[str] | None:
        if values is None:
            return None
        return list(dict.fromkeys(map(id_of, self._items(values, field))))

    def _items(self, values: Any, field: str) -> list[str | Mention]:
        if not isinstance(values, list | tuple):
            raise ValueError(f"{field} must be a list of items, not {_shown(values)}.")
        return [
            sys.intern(value) if type(value) is str and value else self._item(value, field, at)
            for at, value in enumerate(values)
        ]

    def _item(self, value: Any, field: str, at: int) -> str | Mention:
        if not isinstance(value, dict):
            return _id(value, f"{field}[{at}]")
        item_id, score = value.get("id"), value.get("score")
        if len(value) == 2 and type(item_id) is str and item_id and type(score) is float:
            # The usual candidate, and seldom the same one twice.
            attributes = {"score": score} if math.isfinite(score) else NO_ATTRIBUTES
            return Mention(sys.intern(item_id), _NO_TEXT, attributes)
        key = f"{field == 'history'}{value}"
        if key not in self._mentions:
            if len(self._mentions) >= _SHARED:
                self._mentions.clear()
            self._mentions[key] = self._mention(value, f"{field}[{at}]", field == "history")
        return self._mentions[key]

    def _mention(self, fields: dict[str, Any], path: str, in_history: bool) -> Mention:
        text = _NO_TEXT
        if not fields.keys().isdisjoint(ItemText._fields):
            title, main, categories, about = (fields.get(name) for name in ItemText._fields)
            lists = (v if isinstance(v, str) else strings_in(v) for v in (categories, about))
            text = clean_item(" ".join(strings_in(title)), " ".join(strings_in(main)), *lists)
        named = (fields.get("id"), fields.get("item_id"), fields.get("title") if text.title else "")
        if (item_id := next((name for name in named if name not in (None, "")), None)) is None:
            raise ValueError(f"{path} needs an id or a title: {_shown(fields)}.")
        own = _NOT_IN_HISTORY if in_history else _NOT_ATTRIBUTES
        attributes = _interned({key: v for key, v in fields.items() if key not in own})
        time, kind = None, None
        if in_history:
            time, kind = read_time(fields.get("time")), fields.get("type")
            if time is None and fields.get("time") is not None:
                self.oddities["a time in a history cannot be read, and counts as absent"] += 1
            kind = sys.intern(kind) if isinstance(kind, str) and kind else None
        return Mention(_id(item_id, f"{path}.id"), text, attributes or NO_ATTRIBUTES, time, kind)


def _columns(sent: Any, length: int) -> dict[str, list[Value | None]]:
    """Read `attributes`. A file's own field of that name, in another shape, is passed over."""
    named = sent.items() if isinstance(sent, dict) else ()
    return {
        sys.intern(name): list(map(read_value, values))
        for name, values in named
        if isinstance(values, list) and len(values) == length
    }


def _interned(fields: dict[str, Any]) -> dict[str, Any]:
    values = read_attributes(fields).items()
    return {sys.intern(key): sys.intern(v) if type(v) is str else v for key, v in values}


def _id(value: Any, path: str) -> str:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int or (type(value) is str and value):
        return sys.intern(str(value))
    raise ValueError(f"{path} is {_shown(value)}. An id is a string or a whole number.")


def _shown(value: Any) -> str:
    return json.dumps(value, default=str)[:60]
