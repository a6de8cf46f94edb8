"""Shares metrics through a folder where each worker posts its own, so any one can report all.

The values themselves live in memory. If the folder is lost, the next posting makes it again.
"""

import operator
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from typing import Any, TypedDict

import orjson
from prometheus_client import CollectorRegistry, Metric

POST_EVERY_S = 0.5
LONGEST_WAIT_S = 2.0
STALLED = "nextrank_stalled_seconds"

# A family is a name, help text, type and samples. A sample is a name, labels and a value.
Family = tuple[str, str, str, list[tuple[str, dict[str, str], float]]]


class Posting(TypedDict):
    """Holds one worker's metrics. Times are on the monotonic clock, which all processes share."""

    pid: int | None  # None once the worker has gone; only its counts remain
    posted: float
    loop_seen: float
    families: list[Family]


class SharedMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.maxima: set[str] = set()  # the gauges that are not summed over workers
        self.loop_seen = time.monotonic()  # the event loop keeps this fresh
        self._registry = registry
        self._file: Path | None = None
        self._posting = threading.Lock()
        self._is_writable = True
        self._left = threading.Event()

    def join(self, folder: Path) -> None:
        self.loop_seen = time.monotonic()
        self._file = folder / f"{token_hex(8)}.json"
        self._post()
        threading.Thread(target=self._keep_posting, name="metrics", daemon=True).start()

    def leave(self) -> None:
        self._left.set()
        self._post()

    def collect(self) -> list[Metric]:
        # Post the values about to be shown, so counters don't fall if another worker is asked next.
        own = self._post()
        while True:
            others = list(self._others())
            due = [each["posted"] for each in others if each["pid"]]
            if not any(time.monotonic() - LONGEST_WAIT_S < at < own["posted"] for at in due):
                return self._merge([own, *others])
            time.sleep(0.05)

    def longest_stall_s(self) -> float:
        stalls = [0.0]
        # When nobody can post, as on a full disk, silence says nothing about a worker.
        others = self._others() if self._is_writable else ()
        for posting in (self._snapshot(), *others):
            for name, _, _, samples in posting["families"]:
                stalls += [value for _, _, value in samples if name == STALLED]
            if posting["pid"] and self._file:
                stalls.append(time.monotonic() - posting["loop_seen"] - 2 * POST_EVERY_S)
        return max(stalls)

    def _keep_posting(self) -> None:
        while not self._left.wait(POST_EVERY_S):
            self._post()

    def _post(self) -> Posting:
        with self._posting:
            posting = self._snapshot()
            if self._file:
                self._is_writable = _write(self._file, posting)
            return posting

    def _snapshot(self) -> Posting:
        posting = Posting(
            pid=os.getpid(), posted=time.monotonic(), loop_seen=self.loop_seen, families=[]
        )
        for each in self._registry.collect():
            samples = [sample[:3] for sample in each.samples if sample[0] != f"{each.name}_created"]
            posting["families"].append((each.name, each.documentation, each.type, samples))
        return _retired(posting) if self._left.is_set() else posting

    def _others(self) -> Iterator[Posting]:
        for file in self._file.parent.glob("*.json") if self._file else ():
            with suppress(OSError, ValueError):
                if file != self._file:
                    yield _read(file)

    def _merge(self, postings: list[Posting]) -> list[Metric]:
        merged: dict[str, Metric] = {}
        values: dict[tuple[str, str, Any], float] = {}
        for posting in postings:
            for family, text, kind, samples in posting["families"]:
                merged.setdefault(family, Metric(family, text, kind))
                combine = max if family in self.maxima else operator.add
                for name, labels, value in samples:
                    key = family, name, tuple(labels.items())
                    values[key] = combine(values[key], value) if key in values else value
        for (family, name, pairs), value in values.items():
            merged[family].add_sample(name, dict(pairs), value)
        return list(merged.values())


def _read(file: Path) -> Posting:
    posting: Posting = orjson.loads(file.read_bytes())
    if posting["pid"] and not _is_running(posting["pid"]):
        # Read the file again because the worker may have posted once more before it ended. Write
        # it back as retired because another process may later get the same pid.
        posting = _retired(orjson.loads(file.read_bytes()))
        _write(file, posting)
    return posting


def _write(file: Path, posting: Posting) -> bool:
    draft = file.with_name(token_hex(8))
    try:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        draft.write_bytes(orjson.dumps(posting))
        draft.replace(file)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        return False
    return True


def _retired(posting: Posting) -> Posting:
    counts = [family for family in posting["families"] if family[2] != "gauge"]
    return {**posting, "pid": None, "families": counts}


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True
