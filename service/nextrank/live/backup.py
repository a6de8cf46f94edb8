"""Copies a store to a file and back, on either kind of store and while services use it.

The file is gzip. Its first line is a JSON header, and each later line is one record: its log,
arrival, owner in hex, key and body, with tabs between them. Checkpoints are left out, since a
restore gives every record a new position.
"""

import gzip
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain, islice
from os import fsync
from pathlib import Path
from time import time as now
from typing import BinaryIO

import orjson
from tqdm import tqdm

from nextrank.bundle.swapping import locked
from nextrank.errors import DataError
from nextrank.live.records import read_erasures
from nextrank.live.retention import Retention
from nextrank.live.stores import Snapshot, base, open_store
from nextrank.live.stores.base import Log, Record, Store, StoreError
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.metrics import Metrics

KIND = "nextrank live state"
COPIED = [log for log in Log if log != Log.CHECKPOINTS]  # erasures come last
RECORDS_AT_ONCE, BYTES_AT_ONCE = 4000, 10**6


def back_up(state: str, out: Path) -> Counter[Log]:
    """Write every record that was acknowledged before now, and return how many each log has."""
    if out.exists() and out.stat().st_size and not _is_backup(out):
        raise DataError(f"{out} is not an earlier backup. Choose another --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    counts: Counter[Log] = Counter()
    with (
        _naming_failure(f"The backup failed, and {out} is as it was"),
        closing(open_store(state, create=False)) as store,
        _in_place_of(out) as file,
    ):
        snapshot = Snapshot(store)
        status = snapshot.start
        if not (status.identity or any(status.heads.values())):
            raise DataError("That Redis database holds no live state, so there is no backup.")
        header = {"kind": KIND, "format_version": base.FORMAT_VERSION, "time": now()}
        header |= {"identity": status.identity, "generation": status.generation}
        with (
            gzip.open(file, "wb", compresslevel=1) as packed,
            tqdm(desc="Backing up", unit=" records", disable=None, leave=False) as bar,
        ):
            packed.write(orjson.dumps(header, option=orjson.OPT_APPEND_NEWLINE))
            for log in COPIED:
                for records in snapshot.pages(log, store.dump):
                    packed.write(b"".join(map(_line, records)))
                    counts[log] += len(records)
                    bar.update(len(records))
    return counts


def restore(backup: Path, state: str) -> tuple[Counter[Log], int]:
    """Make the store hold the backup, but for the users erased in either.

    Return how many records each log got, and the store's new generation.
    """
    sizes, erasures = _survey(backup)
    with closing(open_store(state)) as store:
        with _naming_failure("The restore did not start"):
            _check_room(store, sizes)
            store.begin_restore()
        with _naming_failure(
            "The restore stopped, and the store takes no writes until it is rerun"
        ):
            head = store.status().heads[Log.ERASURES]
            known = {
                each.owner: each for page in _dump(store, Log.ERASURES, 0, head) for each in page
            }
            newer = [each for each in erasures if _time(each) > _time(known.get(each.owner))]
            known |= {each.owner: each for each in newer}
            for log in Log:
                while log != Log.ERASURES and store.trim(log, 0, 0):
                    pass
            counts: Counter[Log] = Counter()
            retention = Retention(store, LiveSettings(), Metrics())
            for batch in _batches(_not_erased(_records(backup, "Restoring"), known), newer):
                _write_making_room(store, batch, retention)
                counts.update(record.log for record in batch)
            counts[Log.ERASURES] = len(known)
            store.end_restore()
            return counts, store.status().generation


@contextmanager
def _in_place_of(out: Path) -> Iterator[BinaryIO]:
    """Yield a private file that becomes `out` once it is whole. It reuses a killed run's."""
    new = out.with_name(f".{out.name}.partial")
    with locked(out.with_name(f".{out.name}.lock"), f"Another backup is writing {out}."):
        try:
            new.touch(0o600)
            with new.open("wb") as file:
                yield file
                file.flush()
                fsync(file.fileno())
            new.replace(out)
        finally:
            new.unlink(missing_ok=True)


def _write_making_room(store: Store, batch: list[Record], retention: Retention) -> None:
    """Write a batch. A store that turns out too small loses its oldest, as under a service."""
    while True:
        try:
            store.write(batch)
            return
        except base.StoreFullError:
            if not retention.make_room():
                raise


def _dump(store: Store, log: Log, after: int, until: int) -> Iterator[list[Record]]:
    while after < until:
        records, after = store.dump(log, after, until)
        yield records


def _line(record: Record) -> bytes:
    log, owner, key, body, arrived = record
    return b"%b\t%r\t%b\t%b\t%b\n" % (log.encode(), arrived, owner.hex().encode(), key, body)


def _is_backup(path: Path) -> bool:
    try:
        list(islice(_records(path), 1))
    except DataError:
        return False
    return True


def _records(backup: Path, task: str = "Checking") -> Iterator[Record]:
    logs = {log.encode(): log for log in COPIED}
    if backup.is_dir():
        raise DataError(f"{backup} is a folder. Give a file that `nextrank backup` wrote.")
    try:
        with gzip.open(backup, "rb") as file:
            header = orjson.loads(file.readline(BYTES_AT_ONCE))
            if not isinstance(header, dict) or header.get("kind") != KIND:
                raise ValueError("it has no header")
            base.check_format(header["format_version"])
            for line in tqdm(file, task, unit=" records", disable=None, leave=False):
                log, arrived, owner, key, body = line[:-1].split(b"\t")
                yield Record(logs[log], bytes.fromhex(owner.decode()), key, body, float(arrived))
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, KeyError) as error:
        message = f"{backup} is damaged, or is not from `nextrank backup`: {error}"
        raise DataError(message) from error


def _survey(backup: Path) -> tuple[tuple[int, int], list[Record]]:
    """Read the whole file, which checks it. Return its records and bytes, and its erasures."""
    count, size, erasures = 0, 0, {}
    for record in _records(backup):
        count, size = count + 1, size + len(record.key) + len(record.body)
        if record.log == Log.ERASURES:
            erasures[record.owner] = record
    return (count, size), list(erasures.values())


def _check_room(store: Store, sizes: tuple[int, int]) -> None:
    """Refuse a backup that cannot fit, before anything is removed for it."""
    (count, size), (used, free) = sizes, store.room()
    if free is not None and (needed := size + count * store.record_overhead) > used + free:
        raise DataError(
            f"The backup needs at least {needed / 1e6:,.0f} MB, and the store has room for "
            f"{max(used + free, 0) / 1e6:,.0f}. It is as it was."
        )


def _time(erasure: Record | None) -> float:
    return -1 if erasure is None else read_erasures([orjson.loads(erasure.body)])[erasure.owner]


def _not_erased(records: Iterable[Record], erasures: Mapping[bytes, Record]) -> Iterator[Record]:
    for record in records:
        erasure = erasures.get(record.owner) if record.log in base.PERSONAL else None
        if record.log != Log.ERASURES and not (erasure and record.arrived <= erasure.arrived):
            yield record


def _batches(*parts: Iterable[Record]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in chain(*parts):
        batch.append(record)
        if (size := size + len(record.body)) >= BYTES_AT_ONCE or len(batch) == RECORDS_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch


@contextmanager
def _naming_failure(what: str) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise DataError(f"{what}: {error.__cause__ or error}") from error
