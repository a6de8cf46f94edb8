"""CPU time and memory of reading a generated log, and one ten times its size.

    python bench/speed/read_events.py [--events 400000]

The logs have the proportions of Amazon's Books. Each is read in a process of its own.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from nextrank.data.events import read_events

USERS, ITEMS, EVENTS = 776_370, 495_063, 9_488_297
FILES = ("epochs.csv", "iso-dates.csv", "epochs.jsonl", "epochs.parquet")


def write_files(folder: Path, size: int) -> None:
    rng, scale = np.random.default_rng(0), size / EVENTS

    def ids(count: int, prefix: str, digits: int) -> pl.Series:
        count = int(count * scale)
        skewed = (rng.random(size - count) ** 3 * count).astype(np.int64)
        numbers = rng.permutation(np.concatenate([np.arange(count), skewed]))
        return prefix + pl.Series(numbers).cast(pl.String).str.zfill(digits)

    times = rng.integers(10**12, 17 * 10**11, size)
    events = pl.DataFrame(
        {"user_id": ids(USERS, "A", 27), "item_id": ids(ITEMS, "B", 9), "timestamp": times}
    )
    events.write_csv(folder / FILES[0])
    events.cast({"timestamp": pl.Datetime("ms", "UTC")}).write_csv(folder / FILES[1])
    events.write_ndjson(folder / FILES[2])
    events.write_parquet(folder / FILES[3])


def measure(path: Path) -> tuple[float, float]:
    """CPU seconds, and megabytes above those of reading two rows."""

    def used() -> np.ndarray:
        return np.array([time.process_time(), resource.getrusage(0).ru_maxrss / 1e3])

    warm_up = pl.DataFrame({"user": ["u", "u"], "item": ["a", "b"], "time": [1.7e9, 1.6e9]})
    read_events(warm_up, report=lambda note: None)
    before = used()
    read_events(path, report=lambda note: None)
    return tuple(used() - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=400_000)
    events = parser.parse_args().events
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        print(f"{'events':>12}  {'file':16}{'CPU s':>7}{'MB':>7}")
        for size in (events, 10 * events):
            pool.submit(write_files, Path(name), size).result()
            for file in FILES:
                seconds, megabytes = pool.submit(measure, Path(name, file)).result()
                print(f"{size:12,}  {file:16}{seconds:7.1f}{megabytes:7.0f}", flush=True)


if __name__ == "__main__":
    main()
