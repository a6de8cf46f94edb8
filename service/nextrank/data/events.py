"""Reads events from every kind of source into one log."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from nextrank.data.cautions import cautions
from nextrank.data.columns import NONE, listed
from nextrank.data.event_tables import check_times_alike, read_event_tables
from nextrank.data.exported import exported_events, exported_logins
from nextrank.data.filters import RowFilter, keep_types, keep_where
from nextrank.data.formats import as_sources, label_of, prefixed
from nextrank.data.formats.unpacking import errors_naming
from nextrank.data.options import EventOptions, Report, Source, names_in, to_stderr
from nextrank.data.ordering import to_log, with_orders_as_steps
from nextrank.data.people import (
    as_login_rows,
    logins_of,
)
from nextrank.data.segment_files import is_segment_export, read_segment_export
from nextrank.data.table import Table
from nextrank.errors import DataError
from nextrank.schema.event_types import type_key
from nextrank.schema.events import EventLog
from nextrank.schema.exports import is_exported
from nextrank.schema.writes import Profile
from nextrank.text.messages import counted

_DEFAULTS = EventOptions()


def read_events(
    sources: Source | Sequence[Source],
    options: EventOptions = _DEFAULTS,
    report: Report = to_stderr,
) -> EventLog:
    return read_events_and_traits(sources, options, report)[0]


def read_events_and_traits(
    sources: Source | Sequence[Source], options: EventOptions, report: Report
) -> tuple[EventLog, list[Profile]]:
    """Return the log, and the profiles that any Segment exports among the files hold."""
    where = [options.where] if isinstance(options.where, str) else options.where
    conditions = [RowFilter.parse(text) for text in where]
    if not (given := as_sources(sources)):
        raise DataError("No events were given.")
    exports = [Path(each).expanduser() for each in given if is_exported(each, "events")]
    others = [each for each in given if not is_exported(each, "events")]
    is_segment = [is_segment_export(each, options) for each in others]
    parts = [_read_export(path, options, conditions, report) for path in exports]
    profiles: list[Profile] = []
    if segments := [each for each, is_so in zip(others, is_segment, strict=True) if is_so]:
        table, profiles = read_segment_export(segments, options, conditions, report)
        parts.insert(0, (table, logins_of(profiles)))
    if files := [each for each, is_so in zip(others, is_segment, strict=True) if not is_so]:
        parts.insert(0, read_event_tables(files, options, conditions, report))
    tables, logins = zip(*parts, strict=True)
    check_times_alike(tables)
    table, rows = tables[0], pl.concat([each.rows for each in tables], how="diagonal_relaxed")
    if rows.is_empty():
        raise DataError(f"{label_of(given)}: has no usable events: every row was skipped.")
    if "time" not in rows and "order" in rows and options.time_column != NONE:
        rows = with_orders_as_steps(rows) if rows["order"].count() else rows
    seed = None if options.ties == "file" else options.seed or 0
    log = to_log(_with_one_spelling(rows, table.report), tie_seed=seed)
    log = replace(log, logins=as_login_rows(logins))
    if doubles := len(rows) - len(log.sequences.items):
        repeated = "the row before" if log.times is None else "a user, item and time"
        added = "; those that differ in quantity or value add up" * (log.amounts is not None)
        doubled = counted(doubles, "row")
        table.report(f"skipped {doubled} repeating {repeated}, with the same type{added}")
    for caution in cautions(log, table.chosen["user"][0]):
        table.report(caution)
    return log, profiles


def _read_export(
    path: Path, options: EventOptions, conditions: list[RowFilter], report: Report
) -> tuple[Table, pl.DataFrame]:
    with errors_naming(str(path)):
        table = exported_events(path, conditions, prefixed(str(path), report))
        for condition in conditions:
            keep_where(table, condition, None)
        if options.event_types and "event" in table.chosen:
            keep_types(table, names_in(options.event_types))
    if options.time_column == NONE:
        table.rows = table.rows.sort("time", maintain_order=True).drop("time")
        del table.chosen["time"]
    return table, logins_of(exported_logins(path))


def _with_one_spelling(rows: pl.DataFrame, report: Report) -> pl.DataFrame:
    """Give the types that differ only in case or punctuation their commonest spelling."""
    if "event" not in rows:
        return rows
    counts = rows["event"].drop_nulls().value_counts().sort("count", "event", descending=True)
    usual: dict[str, str] = {}
    meant = {name: usual.setdefault(type_key(name), name) for name in counts["event"]}
    if others := {name: spelling for name, spelling in meant.items() if name != spelling}:
        report(f"reading the types {listed(list(others))} as {listed(list(others.values()))}")
        return rows.with_columns(pl.col("event").replace(others))
    return rows
