"""Writes the file of answers, which gets its name only once it is complete."""

import gzip
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import polars as pl
from filelock import FileLock, Timeout

from nextrank.engine.answer import Answer, Spent, encode
from nextrank.errors import ConfigError
from nextrank.schema.items import Value

FORMATS = {".parquet": "parquet", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
COLUMNS = {
    "case": pl.Int64,
    "user_id": pl.String,
    "rank": pl.Int32,
    "item_id": pl.String,
    "score": pl.Float64,
    "backend": pl.String,
}
ONLY_OVER_HTTP = ("ranking_id", "timing_ms", "next")
FORMULA = r"^[=+\-@\t\r]"  # a spreadsheet would run a cell that starts like this
NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"
ROWS_PER_PART = 250_000

Rendered = bytes | pl.DataFrame


class Answered(NamedTuple):
    number: int
    user_id: str | None
    answer: Answer
    spent: Spent


def format_of(path: Path) -> str:
    name = path.name.lower()
    found = FORMATS.get(Path(name.removesuffix(".gz")).suffix)
    if found is None or name.endswith(".parquet.gz"):
        raise ConfigError("--out must end in .parquet, .csv or .jsonl; the last two may add .gz.")
    return found


def render(answers: Sequence[Answered], file_format: str, fields: Sequence[str] = ()) -> Rendered:
    if file_format == "jsonl":
        return b"".join(encode(_line(each)) + b"\n" for each in answers)
    columns: dict[str, list[Any]] = {name: [] for name in COLUMNS}
    for number, user_id, answer, _ in answers:
        size = len(answer.ids)
        columns["case"] += [number] * size
        columns["user_id"] += [user_id] * size
        columns["rank"] += range(1, size + 1)
        columns["item_id"] += answer.ids
        columns["score"] += answer.scores
        columns["backend"] += [answer.backend] * size
    score = pl.col("score")
    frame = pl.DataFrame(columns, COLUMNS).with_columns(pl.when(score.is_finite()).then(score))
    rows = [row for each in answers for row in each.answer.fields or ()]
    frame = frame.with_columns(_column(name, [row[name] for row in rows]) for name in fields)
    if file_format == "parquet":
        return frame
    text = pl.col(pl.String)
    runs = text.str.contains(FORMULA) & ~text.str.contains(NEGATIVE_NUMBER)
    safe = frame.with_columns(pl.when(runs).then("'" + text).otherwise(text).name.keep())
    return safe.write_csv(include_header=False).encode()


def _column(name: str, values: Sequence[Value | None]) -> pl.Series:
    """Return a field as text, since chunks of one file might otherwise differ in their types."""
    texts = (v if v is None or isinstance(v, str) else encode(v).decode() for v in values)
    return pl.Series(column_of(name), texts, pl.String)


def column_of(field: str) -> str:
    return f"item_{field}" if field in COLUMNS else field


def _line(answered: Answered) -> dict[str, Any]:
    document = answered.answer.document(answered.spent, 0)
    kept = {key: value for key, value in document.items() if key not in ONLY_OVER_HTTP}
    return {"case": answered.number, "user_id": answered.user_id, **kept}


def write(path: Path, chunks: Iterator[Rendered], fields: Sequence[str] = ()) -> None:
    empty = pl.DataFrame(schema=COLUMNS | dict.fromkeys(map(column_of, fields), pl.String))
    with _workspace(path) as folder:
        whole, file_format = folder / "whole", format_of(path)
        if file_format == "parquet":
            _write_parquet(whole, cast(Iterator[pl.DataFrame], chunks), empty)
        else:
            zipped = path.suffix.lower() == ".gz"
            with gzip.open(whole, "wb", compresslevel=1) if zipped else whole.open("wb") as opened:
                file = cast(IO[bytes], opened)
                file.write(empty.write_csv().encode() if file_format == "csv" else b"")
                file.writelines(cast(Iterator[bytes], chunks))
        whole.replace(path)


def _write_parquet(path: Path, frames: Iterator[pl.DataFrame], held: pl.DataFrame) -> None:
    """Write the frames as parts and stream those into one file, since Polars cannot append."""
    parts: list[Path] = []
    for frame in frames:
        if len(held := held.vstack(frame)) >= ROWS_PER_PART:
            parts.append(path.with_name(str(len(parts))))
            held.write_parquet(parts[-1], compression="lz4")
            held = held.clear()
    earlier = [pl.scan_parquet(parts, glob=False)] if parts else []
    pl.concat([*earlier, held.lazy()]).sink_parquet(path)


@contextmanager
def _workspace(path: Path) -> Iterator[Path]:
    """Yield a locked, hidden folder beside `path`, taking over any that a killed run left."""
    if path.is_dir():
        raise ConfigError(f"--out is the folder {path}. Name a file.")
    folder = path.with_name(f".{path.name}.partial")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise ConfigError(
            f"Another run is writing {path}. Give each shard its own --out."
        ) from None
    try:
        with lock:
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
