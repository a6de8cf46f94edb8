"""Lists one shard's share of a batch's rows: the cases of some files, or every user."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nextrank.batch.worker import Row
from nextrank.data.case_lines import case_records
from nextrank.data.formats.unpacking import errors_naming, unpacked
from nextrank.engine.loading import Loader
from nextrank.errors import ConfigError
from nextrank.live.state import Live
from nextrank.settings import Settings
from nextrank.telemetry.metrics import Metrics

JSON_LINES = (".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz")


class Shard(NamedTuple):
    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
        if found is None or int(found[1]) >= int(found[2]):
            raise ConfigError("--shard takes I/N, where I counts from 0 to N-1: 0/4 to 3/4.")
        return cls(int(found[1]), int(found[2]))


class BatchInput(NamedTuple):
    each: Iterator[Row]
    expected: int | None  # for the progress bar


def of_cases(paths: Sequence[Path], shard: Shard) -> BatchInput:
    records = enumerate(case_records(paths))
    each = (Row(at + 1, *placed) for at, placed in records if at % shard.of == shard.number)
    if all(path.is_file() and path.name.endswith(JSON_LINES) for path in paths):
        return BatchInput(each, len(range(shard.number, sum(map(_count_lines, paths)), shard.of)))
    return BatchInput(each, None)


def of_users(settings: Settings, shard: Shard) -> BatchInput:
    metrics = Metrics()
    live = Live(settings, [Loader(settings, metrics).resources()], metrics, follow=False)
    if not live.has_histories:
        raise ConfigError(
            "There are no users to recommend for: that takes a --bundle with its users/ folder, "
            "which `nextrank train` writes, or --state. Or give --cases."
        )

    def each() -> Iterator[Row]:
        with closing(live):
            for number, user_id in enumerate(live.user_ids(), 1):
                # Shard by id, so that shards agree even if users arrive between their starts.
                if zlib.crc32(user_id.encode()) % shard.of == shard.number:
                    yield Row(number, f"user {user_id!r}", {"user_id": user_id})

    return BatchInput(each(), None if live.users is None else len(live.users) // shard.of)


def _count_lines(path: Path) -> int:
    with errors_naming(str(path)), path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(partial(unpacked(file).read, 2**20), b""))
