"""Reads the ranking log, the events and the logins of an export."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl
from pydantic import PositiveFloat, TypeAdapter, ValidationError

from nextrank.outcomes.served import Plan, Served
from nextrank.schema.ids import VISITOR, visitor_key
from nextrank.schema.people import Login
from nextrank.schema.writes import Event
from nextrank_bench.errors import BenchError, first_problem

TEXTS = ("ranking_id", "user_id", "scenario", "arm", "backend", "bundle", "fallback", "error")
RANKINGS: dict[str, Any] = {
    **dict.fromkeys((*TEXTS, "shadow_of", "anonymous_id"), pl.String),
    **dict.fromkeys(("split", "test"), pl.String),  # as JSON, since their keys differ by row
    **dict.fromkeys(("time", "latency_ms", "cost_usd"), pl.Float64),
    **dict.fromkeys(("shown", "targets"), pl.List(pl.String)),
}
LOGINS: dict[str, Any] = {"user_id": pl.String, "anonymous_id": pl.String, "time": pl.Float64}
EVENTS: dict[str, Any] = {
    **LOGINS,
    **dict.fromkeys(("item_id", "type", "ranking_id", "order_id"), pl.String),
    **dict.fromkeys(("quantity", "value"), pl.Float64),
}
SHARES = TypeAdapter(dict[str, PositiveFloat])
LATEST_TIME = 1e11
TOP = 10


class Export(NamedTuple):
    rankings: pl.DataFrame  # oldest first, with `clicked`, and only the TOP of `shown`
    events: pl.DataFrame  # from the first ranking on
    logins: dict[str, list[Login]]  # by user, and by visitor

    def served(self) -> Iterator[Served]:
        """Yield the rankings that people saw. Of each list, only the clicked items matter here."""
        split, plan = cache(read_split), cache(read_plan)
        names = [name for name in Served.__struct_fields__ if name in RANKINGS]
        seen = self.rankings.filter(pl.col("shadow_of").is_null()).with_columns(shown="clicked")
        for row in seen.select(names).iter_rows(named=True):
            row["split"] = row["split"] and split(row["split"])
            row["test"] = row["test"] and plan(row["test"])
            yield Served(**row)

    def happened(self) -> Iterator[Event]:
        columns = self.events.with_columns(pl.col("item_id").fill_null(""), query=None)
        return map(Event._make, columns.select(Event._fields).iter_rows())


def read_export(folder: Path) -> Export:
    path = folder / "rankings.jsonl"
    clicked = pl.col("targets").list.set_intersection("shown").fill_null([])
    slim = _scan(path, RANKINGS).with_columns(pl.col("shown").list.head(TOP), clicked=clicked)
    rankings = _collect(slim.drop("targets").sort("time", maintain_order=True), path, "ranking_id")
    path = folder / "events.jsonl"
    key = pl.coalesce("user_id", VISITOR + pl.col("anonymous_id"))
    events = _collect(_scan(path, EVENTS).with_columns(user_id=key), path, "user_id")
    # The bundle's own events are in an export too. A slow clock may date a click a little early.
    events = events.filter(pl.col("time") >= pl.lit(rankings["time"].min()) - 86_400)
    return Export(rankings, events.rename({"user_id": "key"}), _logins(folder / "users.jsonl"))


def read_split(text: str) -> dict[str, float]:
    try:
        return SHARES.validate_json(text)
    except ValidationError as error:
        raise BenchError(f"a ranking's `split` is damaged: {first_problem(error)}") from None


def read_plan(text: str) -> Plan:
    try:
        return msgspec.json.decode(text, type=Plan)
    except msgspec.DecodeError as error:
        raise BenchError(f"a ranking's `test` is damaged: {error}") from None


def _logins(path: Path) -> dict[str, list[Login]]:
    logins = defaultdict(list)
    if path.is_file():
        rows = _collect(_scan(path, LOGINS).drop_nulls(), path, "user_id")
        for user_id, anonymous_id, time in rows.iter_rows():
            logins[user_id].append((time, visitor_key(anonymous_id)))
            logins[visitor_key(anonymous_id)].append((time, user_id))
    return dict(logins)


def _scan(path: Path, schema: dict[str, Any]) -> pl.LazyFrame:
    if not path.is_file():
        raise BenchError(f"{path} does not exist. Give a folder that `nextrank export` wrote.")
    if not path.stat().st_size:
        return pl.LazyFrame(schema=schema)
    return pl.scan_ndjson(path.open("rb"), schema=schema)  # a path would be read as a pattern


def _collect(rows: pl.LazyFrame, path: Path, required: str) -> pl.DataFrame:
    try:
        frame = rows.collect(engine="streaming")
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0][:200]
        raise BenchError(f"{path} is not as `nextrank export` writes it: {cause}") from None
    if missing := frame[required].null_count():
        raise BenchError(f"{missing:,} rows of {path} have no `{required}`. Export it again.")
    if wrong := len(frame) - int((frame["time"].abs() < LATEST_TIME).sum()):
        raise BenchError(f"{wrong:,} rows of {path} have no `time` in seconds since 1970.")
    return frame
