"""Reads the ranking log and the events of an export."""

from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import PositiveFloat, TypeAdapter, ValidationError

from nextrank.schema.ids import VISITOR
from nextrank_bench.errors import BenchError, first_problem

TEXTS = ("ranking_id", "user_id", "scenario", "arm", "backend", "bundle", "fallback", "error")
RANKINGS: dict[str, Any] = {
    **dict.fromkeys((*TEXTS, "shadow_of", "anonymous_id"), pl.String),
    "split": pl.String,  # as JSON, since its keys differ from row to row
    **dict.fromkeys(("time", "latency_ms", "cost_usd"), pl.Float64),
    **dict.fromkeys(("shown", "targets"), pl.List(pl.String)),
}
LOGINS: dict[str, Any] = {"user_id": pl.String, "anonymous_id": pl.String, "time": pl.Float64}
EVENTS: dict[str, Any] = {**LOGINS, "type": pl.String}
# A split hashes the visitor's id where it is sent, so that is who a test compares.
UNIT = pl.coalesce(VISITOR + pl.col("anonymous_id"), "user_id")
SHARES = TypeAdapter(dict[str, PositiveFloat])
LATEST_TIME = 1e11
TOP = 10


class Export(NamedTuple):
    rankings: pl.DataFrame  # oldest first, with `clicks`, and only the TOP of `shown`
    events: pl.DataFrame


def read_export(folder: Path) -> Export:
    rankings = _scan(folder / "rankings.jsonl", RANKINGS)
    slim = rankings.with_columns(
        pl.col("shown").list.head(TOP), clicks=pl.col("targets").list.len().fill_null(0)
    ).drop("targets")
    ranked = _collect(
        slim.sort("time", maintain_order=True), folder / "rankings.jsonl", "ranking_id"
    )
    events = _scan(folder / "events.jsonl", EVENTS).with_columns(
        sent=UNIT, user_id=pl.coalesce("user_id", UNIT)
    )
    had = _collect(events, folder / "events.jsonl", "user_id")
    if ranked["anonymous_id"].count():
        had = _by_unit(had, ranked, folder / "users.jsonl")
    return Export(ranked.with_columns(user_id=UNIT), had.select("user_id", "time", "type"))


def _by_unit(events: pl.DataFrame, rankings: pl.DataFrame, users: Path) -> pl.DataFrame:
    """Give each event to its own visitor if that was ranked, or else to its user's latest one."""
    units = rankings.select(UNIT).to_series().drop_nulls().implode()
    pairs = [
        rankings.select(*LOGINS),
        *([_scan(users, LOGINS).collect()] if users.is_file() else []),
    ]
    known = pl.concat(pairs).select("user_id", "time", latest=UNIT).drop_nulls()
    known = known.filter(pl.col("latest").is_in(units)).sort("time")
    joined = events.sort("time").join_asof(known, on="time", by="user_id", check_sortedness=False)
    own = pl.when(pl.col("sent").str.starts_with(VISITOR) & pl.col("sent").is_in(units)).then(
        "sent"
    )
    return joined.with_columns(user_id=pl.coalesce(own, "latest", "user_id"))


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


def read_split(text: str) -> dict[str, float]:
    try:
        return SHARES.validate_json(text)
    except ValidationError as error:
        raise BenchError(f"a ranking's `split` is damaged: {first_problem(error)}") from None
