"""Reads Segment's and RudderStack's exports with the code that reads their posted messages."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from nextrank.data.columns import listed, places_of, quoted
from nextrank.data.filters import RowFilter, keep_types, keep_where
from nextrank.data.formats import files_in, label_of, prefixed, read_tables
from nextrank.data.formats.json_lines import is_array, records
from nextrank.data.formats.unpacking import errors_naming, start_of, unpacked
from nextrank.data.options import EventOptions, Report, Source, names_in, segment_types
from nextrank.data.refunds import with_refunds
from nextrank.data.segment import (
    CALLS,
    REASONS,
    UNMAPPED,
    Fields,
    Message,
    SegmentReader,
    fields_of,
    own_time,
)
from nextrank.data.table import Table, TableSpec
from nextrank.errors import DataError
from nextrank.schema.spelling import plain_name
from nextrank.schema.times import read_time
from nextrank.schema.writes import Profile, with_lines_added
from nextrank.text.messages import counted

_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
_LOOKED_AT = 20  # messages
_HEAD_BYTES = 8192
_OBJECTS = ("properties", "traits", "context", "products")
# `--where` may name these.
_COLUMNS = {"user": "user_id", "item": "product_id", "time": "timestamp", "event": "type"}
_ROLES = {
    "user": pl.String,
    "item": pl.String,
    "time": pl.Float64,
    "event": pl.String,
    "ranking": pl.String,
    "quantity": pl.Float64,
    "value": pl.Float64,
    "order": pl.String,
    "query": pl.String,
    "anonymous": pl.String,
}


def is_segment_export(source: Source, options: EventOptions) -> bool:
    """Say whether a file holds Segment's messages. Naming a column reads it as any other file."""
    named = options.user_column, options.item_column, options.event_column, options.time_column
    if any(named) or not isinstance(source, str | os.PathLike):
        return False
    with suppress(DataError, OSError, EOFError, ValueError):  # the usual reader says what is wrong
        for path in _files(source)[:1]:
            return any(map(_is_message, islice(_records(path, options, True), _LOOKED_AT)))
    return False


def read_segment_export(
    sources: list[Source], options: EventOptions, conditions: list[RowFilter], report: Report
) -> tuple[Table, list[Profile]]:
    table, profiles = _read_messages(sources, label := label_of(sources), options, report)
    columns = _COLUMNS | {role: role for role in ("quantity", "value", "query")}
    roles, header = list(columns), list(columns.values())
    with errors_naming(label):
        for condition in conditions:
            if not (places := places_of(condition.column.rpartition(".")[2], header)):
                raise DataError(
                    f"--where names {quoted(condition.column)}, but Segment's messages are read "
                    f"as {listed(header)}. --item-column reads the file as a table."
                )
            values = pl.col(role := roles[places[0]])
            values = values.cast(pl.Datetime("ns")) if role == "time" else values.cast(pl.String)
            table.rows = table.rows.with_columns(values.alias(condition.role))
            keep_where(table, condition, None)
            if role == "time" and condition.sign.startswith("<"):
                until = table.rows["time"].max()
                profiles = [each for each in profiles if each.time * 1e9 <= until]  # type: ignore[operator]
        if asked := names_in(options.event_types):
            reader = SegmentReader(segment_types(options.segment_events))
            keep_types(table, [reader.type_of(name) or name for name in asked])
    return table, profiles


def _read_messages(
    sources: Sequence[Source], label: str, options: EventOptions, report: Report
) -> tuple[Table, list[Profile]]:
    """Return the events under their roles, and the profiles oldest first."""
    reader = SegmentReader(segment_types(options.segment_events), options.segment_item_key)
    report, messages, seen = prefixed(label, report), list[Message](), set[object]()
    problems, unmapped = Counter[str](), Counter[str]()
    for path in (path for source in sources for path in _files(source)):
        with errors_naming(str(path)):
            for fields in _records(path, options):
                if isinstance(key := fields.get("messageid"), str | int) and key in seen:
                    problems["a `messageId` that came before"] += 1
                    continue
                seen.add(key if isinstance(key, str | int) else None)
                messages.append(message := reader.read(fields, _time(fields)))
                if message.problem == UNMAPPED:
                    unmapped[str(message.name)] += 1
    messages = with_refunds(messages)
    problems.update(REASONS[m.problem] for m in messages if m.problem and m.problem != UNMAPPED)
    events = with_lines_added([event for message in messages for event in message.events])
    report(f"reading {counted(len(messages), 'Segment message')}")
    for problem, count in problems.items():
        report(f"{counted(count, 'message')} with {problem}")
    if unmapped:
        names = listed([name for name, _ in unmapped.most_common()])
        report(f"passed over the events {names}; --segment-events 'NAME=TYPE' reads one")
    rows = pl.DataFrame(events, _ROLES, orient="row").with_row_index("place", 1)
    rows = rows.with_columns(time=(pl.col("time") * 1e6).round().cast(pl.Int64) * 1000)
    chosen = {"user": ["userId"], "item": ["product_id"], "time": ["timestamp"], "event": ["event"]}
    table = Table(rows.drop("ranking", "anonymous"), [], report, "event", label, chosen=chosen)
    profiles = [message.profile for message in messages if message.profile]
    return table, sorted(profiles, key=lambda profile: profile.time)


def _files(source: Source) -> list[Path]:
    path = Path(source).expanduser()
    return [path / name for name in files_in(path)] if path.is_dir() else [path]


def _records(path: Path, options: EventOptions, to_look: bool = False) -> Iterator[Fields]:
    with path.open("rb") as packed:
        file = unpacked(packed)
        if start_of(file).lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{") or is_array(file):
            for _, record in records(file, _DECODER):
                batch = record.get("batch") if isinstance(record, dict) else None
                yield from map(fields_of, batch if isinstance(batch, list) else [record])
            return
        head = file.read(_HEAD_BYTES).lower()
    # Reading a table takes time, so only one that starts like a warehouse's is tried.
    if not to_look or (b"anonymous" in head and (b"propert" in head or b"products" in head)):
        layout = TableSpec((), encoding=options.encoding, separator=options.separator)
        for table in read_tables(path, layout, lambda note: None):
            rows = table.rows.select(map(str, range(len(table.header)))).iter_rows()
            yield from (_nested(dict(zip(table.header, row, strict=True))) for row in rows)


def _nested(row: dict[str, Any]) -> Fields:
    """Rebuild a message from a table's row, in which objects are JSON or dotted columns."""
    message: Fields = {}
    for name, value in row.items():
        if value is not None:
            if plain_name(name.rpartition(".")[2]) in _OBJECTS:
                with suppress(ValueError, RecursionError):
                    value = json.loads(value)
            outer, _, inner = name.partition(".")
            if not inner:
                message[name] = value
            elif isinstance(fields := message.setdefault(outer, {}), dict):
                fields[inner] = value
    # A warehouse's table of one event has its properties as columns, beside the message's `id`.
    properties = {name: value for name, value in message.items() if name != "id"}
    usual = {"type": "track", "properties": properties, "messageid": message.get("id")}
    return usual | fields_of(message)


def _is_message(fields: Fields) -> bool:
    has_a_sender = "anonymousid" in fields or "userid" in fields
    has_the_shape = "messageid" in fields or "traits" in fields or "properties" in fields
    is_named = fields.get("type") != "track" or "event" in fields
    return fields.get("type") in CALLS and has_a_sender and has_the_shape and is_named


def _time(fields: Fields) -> float | None:
    time = own_time(fields)
    return read_time(fields.get("receivedat")) if time is not None and math.isnan(time) else time
