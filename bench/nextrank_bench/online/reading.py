"""Reads the ranking log and the events of an export."""

from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import PositiveFloat, TypeAdapter, ValidationError

from nextrank_bench.errors import BenchError, first_problem

TEXTS = ("ranking_id", "user_id", "scenario", "arm", "backend", "bundle", "fallback", "error")
RANKINGS: dict[str, Any] = {
    **dict.fromkeys((*TEXTS, "shadow_of"), pl.String),
    "split": pl.String,  # as JSON, since its keys differ from row to row
    **dict.fromkeys(("time", "latency_ms", "cost_usd"), pl.Float64),
    **dict.fromkeys(("shown", "targets"), pl.List(pl.String)),
}
EVENTS: dict[str, Any] = {"user_id": pl.String, "time": pl.Float64, "type": pl.String}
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
    return Export(
        _collect(slim.sort("time", maintain_order=True), folder / "rankings.jsonl", "ranking_id"),
        _collect(_scan(folder / "events.jsonl", EVENTS), folder / "events.jsonl", "user_id"),
    )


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
