"""An events file, read by the service's own reader so that it means what it meant to `train`."""

import hashlib
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from nextrank_bench.errors import BenchError

COLUMNS = {"user_id": pl.String, "item_id": pl.String, "time": pl.Float64, "type": pl.String}
DETAILS = {
    "anonymous_id": pl.String,
    **dict.fromkeys(("quantity", "value"), pl.Float64),
    **dict.fromkeys(("order_id", "query"), pl.String),
}
IN_A_HISTORY = ("time", "type", "quantity", "value", "order_id")


@dataclass(frozen=True)
class Events:
    frame: pl.DataFrame  # COLUMNS and DETAILS, oldest first
    fingerprint: str

    def of_users(self, users: Collection[str]) -> Iterator[tuple[Any, ...]]:
        """A user, and their events oldest first: the times, the ids, and history items as JSON."""
        given = self._given()
        item = pl.struct(pl.col("item_id").alias("id"), *filter(given.__contains__, IN_A_HISTORY))
        by_user = given.filter(pl.col("user_id").is_in(list(users))).group_by("user_id")
        return by_user.agg("time", "item_id", json=item.struct.json_encode()).iter_rows()

    def item_counts(self, before: float) -> Counter[str]:
        counts = self.frame.filter(pl.col("time") < before)["item_id"].value_counts()
        return Counter(dict(counts.iter_rows()))

    def in_order(self) -> Iterator[dict[str, Any]]:
        """As `POST /events` takes them."""
        return self._given().iter_rows(named=True)

    def _given(self) -> pl.DataFrame:
        optional = (column for column in self.frame if column.name in ("type", *DETAILS))
        return self.frame.drop(column.name for column in optional if not column.count())


def read_events(files: Sequence[Path], flags: Sequence[str] = ()) -> Events:
    """`flags` are those that `nextrank train` has for reading events."""
    command = [sys.executable, "-m", "nextrank", "data", "events", "--details"]
    command += [word for file in files for word in ("--events", str(file))]
    with TemporaryDirectory() as scratch:
        plain = Path(scratch, "events.csv")
        if subprocess.run([*command, *flags, "--out", plain], stdout=subprocess.DEVNULL).returncode:
            raise BenchError("cannot read --events, for the reason above")
        rows = pl.read_csv(plain, schema=COLUMNS | DETAILS)
    # A row without an item is a login. It goes with its user's events at that time.
    logins = rows.filter(pl.col("item_id").is_null()).unique(["user_id", "time"], keep="first")
    frame = rows.drop_nulls("item_id").update(
        logins.select("user_id", "time", "anonymous_id"), on=["user_id", "time"]
    )
    plainly = frame.select(*COLUMNS).write_csv(float_scientific=False)
    fingerprint = hashlib.sha256(plainly.encode()).hexdigest()[:16]
    if frame["time"].has_nulls():
        raise BenchError(
            "--events has no times, so what came before each case is unknown; "
            "name their column with --time-column"
        )
    return Events(frame.sort("time", maintain_order=True), fingerprint)
