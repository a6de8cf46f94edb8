"""Converts Amazon Reviews 2023's 5-core, leave-last-out benchmark."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import orjson
import polars as pl

from nextrank.data.formats.unpacking import errors_naming
from nextrank.data.options import Report
from nextrank.data.public.amazon_files import SPLITS
from nextrank.data.public.download import chunks
from nextrank.data.public.output import Converted, write
from nextrank.errors import DataError
from nextrank.schema.items import ItemText

_COLUMNS = {
    "user_id": pl.String,
    "parent_asin": pl.String,
    "rating": pl.String,
    "timestamp": pl.Int64,
    "history": pl.String,
}


def convert(paths: Mapping[str, Path], out: Path, report: Report) -> Converted:
    rows = pl.concat(_read_split(paths[split], split) for split in SPLITS)
    rows = rows.sort("user_id", "position")
    _check_official_order(rows, paths["test"])
    events = rows.select("user_id", "item_id", "rating", timestamp=_strictly_rising_times())
    items = None
    if "meta" in paths:
        items = _metadata(paths["meta"], set(events["item_id"].unique()), report)
    return write(out, events, items)


def _read_split(path: Path, split: str) -> pl.DataFrame:
    """In pieces, because every row repeats its user's history: 3 GB for Books."""
    history = pl.col("history").fill_null("")
    pieces = []
    with errors_naming(path):
        for number, lines in enumerate(chunks(path, "Reading")):
            if number == 0 and lines.pop(0).strip() != ",".join(_COLUMNS).encode():
                raise DataError(f"the header is not the benchmark's {','.join(_COLUMNS)}.")
            piece = pl.read_csv(b"".join(lines), has_header=False, schema=_COLUMNS)
            pieces.append(
                piece.select(
                    # Copied, or these strings would keep the whole piece in memory.
                    user_id=pl.col("user_id") + "",
                    item_id=pl.col("parent_asin") + "",
                    rating=pl.col("rating") + "",
                    timestamp="timestamp",
                    position=history.str.count_matches(" ", literal=True) + (history != ""),
                    sequence=history + " " + pl.col("parent_asin") if split == "test" else None,
                )
            )
        if not pieces:
            raise DataError("is empty.")
    return pl.concat(pieces).cast({"sequence": pl.String})


def _check_official_order(rows: pl.DataFrame, test_file: Path) -> None:
    """A user's test row spells out the whole sequence, which the three files must add up to."""
    users = rows.group_by("user_id").agg(
        found=pl.col("item_id").str.join(" "),
        official=pl.col("sequence").last().str.strip_chars(),
        untimed=pl.col("timestamp").null_count(),
    )
    wrong = users.filter(pl.col("found").ne_missing(pl.col("official")) | (pl.col("untimed") > 0))
    if len(wrong):
        raise DataError(
            f"for {len(wrong):,} of {len(users):,} users, such as {wrong['user_id'].min()!r}, the "
            f"three splits do not add up to the history in {test_file}. One may be cut short, "
            "or come from another benchmark than 5core/last_out_w_his."
        )


def _strictly_rising_times() -> pl.Expr:
    """Microseconds. A tie moves on by one, so the official order needs no tie rule."""
    position = pl.col("position").cast(pl.Int64)
    return (pl.col("timestamp") * 1000 - position).cum_max().over("user_id") + position


def _metadata(path: Path, wanted: set[str], report: Report) -> Iterator[dict[str, object]]:
    total, titled = len(wanted), 0
    with errors_naming(path):
        for number, line in enumerate(chain.from_iterable(chunks(path, "Reading")), 1):
            if not line.strip():
                continue
            try:
                record = orjson.loads(line)
                item_id = record["parent_asin"]
                if item_id not in wanted:
                    continue
            except (ValueError, KeyError, TypeError):
                raise DataError(f"line {number} is not a JSON object with a parent_asin.") from None
            wanted.remove(item_id)
            titled += bool(record.get("title"))
            yield {"item_id": item_id, **{field: record.get(field) for field in ItemText._fields}}
        if len(wanted) == total:
            raise DataError("describes none of the benchmark's items. Is it another category's?")
    if titled < total:
        report(f"{path} has no title for {total - titled:,} of {total:,} items")
