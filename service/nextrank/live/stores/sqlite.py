"""The embedded store: one SQLite file, shared by the workers of one machine.

Every statement takes and gives many records at once. Python's sqlite3 lets go of the GIL at each
row, and beside a busy event loop it would wait milliseconds to get it back.
"""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson

from nextrank.errors import ConfigError
from nextrank.live.stores.base import (
    ALL,
    FORMAT_VERSION,
    PAGE_BYTES,
    REPLACING,
    TIMEOUT_S,
    Log,
    Owned,
    Page,
    Record,
    StoreError,
    check_format,
)

FILE = "state.sqlite3"
ROWS_AT_ONCE = 500
PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # a commit also outlives a power cut
    "secure_delete = ON",
    "wal_autocheckpoint = 16384",  # pages; a batch touches about one for each user in it
    f"journal_size_limit = {128 * 2**20}",
    "cache_size = -32768",  # KiB
    "temp_store = MEMORY",
)


class SqliteStore:
    is_local = True

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE
        self._is_prepared = False
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db, self._reader = self._connect(TIMEOUT_S), self._connect(0.05)
            self._prepare()
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in PASSING:
                raise ConfigError(f"Cannot keep live state in {folder}: {error}.") from error

    def write(self, records: Sequence[Record], erase: Sequence[Owned] = ()) -> list[bool]:
        added = [False] * len(records)
        with self._ready(), self._transaction():
            self._path.stat()  # SQLite would go on writing to a file that was deleted
            for log, owner in erase:
                self._db.execute(f"DELETE FROM {log} WHERE owner = ?", [owner])
            for log in {record.log for record in records}:
                places = [at for at, record in enumerate(records) if record.log == log]
                for start in range(0, len(places), ROWS_AT_ONCE):
                    chunk = {at: records[at] for at in places[start : start + ROWS_AT_ONCE]}
                    for at in self._add(log, chunk):
                        added[at] = True
            if not records:  # so that even an empty write tries the disk
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if erase:  # the write-ahead log still has the old pages
            with suppress(sqlite3.Error):
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        return added

    def heads(self) -> dict[Log, int]:
        with self._ready():
            query = "SELECT user_version, heads.* FROM pragma_user_version, heads"
            [(version, *positions)] = self._db.execute(query)
        check_format(version)
        return dict(zip(Log, positions, strict=True))

    def read(self, log: Log, after: int) -> Page | None:
        query = f"""
            SELECT CAST(group_concat(body) AS BLOB), max(position) FROM (
                SELECT body, position FROM {log} WHERE position > :after
                AND position <= (SELECT min(position) FROM {log} WHERE position > :after) + :page
                ORDER BY position)"""
        with self._ready():
            [(bodies, position)] = self._db.execute(query, {"after": after, "page": PAGE_BYTES})
        return Page(bodies, position) if bodies else None

    def keys(self, log: Log, owner: bytes, newest: int = ALL) -> bytes:
        query = f"""
            SELECT CAST(group_concat(key) AS BLOB) FROM (
                SELECT key FROM {log} WHERE owner = ? ORDER BY position DESC LIMIT ?)"""
        try:
            [(keys,)] = self._reader.execute(query, [owner, newest])
        except sqlite3.Error as error:
            raise StoreError from error
        return keys or b""

    def trim(self, log: Log, arrived_before: float, keep_bytes: int) -> int:
        query = f"""
            SELECT max(position) FROM {log}
            WHERE position <= (SELECT min(position) FROM {log}) + ?
            AND (arrived < ? OR position <= (SELECT {log} FROM heads) - ?)"""
        with self._ready():
            [(last,)] = self._db.execute(query, [PAGE_BYTES, arrived_before, keep_bytes])
            if last is None:
                return 0
            return self._db.execute(f"DELETE FROM {log} WHERE position <= ?", [last]).rowcount

    def close(self) -> None:
        self._reader.close()
        self._db.close()

    def _add(self, log: Log, records: dict[int, Record]) -> list[int]:
        """Returns the numbers of those that were new."""
        [(head,)] = self._db.execute(f"SELECT {log} FROM heads")
        arrived, position = time.time(), head
        values: list[float | bytes] = []
        for _, owner, key, body in records.values():
            position += len(body)
            values += (position, arrived, owner, key, body)
        verb = "REPLACE" if log in REPLACING else "INSERT OR IGNORE"
        rows = ",".join(["(?,?,?,?,?)"] * len(records))
        if self._db.execute(f"{verb} INTO {log} VALUES {rows}", values).rowcount == len(records):
            self._db.execute(f"UPDATE heads SET {log} = ?", [position])
            return list(records)
        # Once more without the duplicates, whose gaps would count as bytes kept.
        added = f"FROM {log} WHERE position > {head}"
        [(positions,)] = self._db.execute(f"SELECT json_group_array(position) {added}")
        self._db.execute(f"DELETE {added}")
        numbers = dict(zip(values[::5], records, strict=True))
        new = {numbers[at]: records[numbers[at]] for at in sorted(orjson.loads(positions))}
        return self._add(log, new) if new else []

    def _connect(self, timeout_s: float) -> sqlite3.Connection:
        return sqlite3.connect(
            self._path,
            timeout_s,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=48,
        )

    def _prepare(self) -> None:
        [(version,)] = self._db.execute("PRAGMA user_version")
        check_format(version)
        for pragma in PRAGMAS:
            self._db.execute(f"PRAGMA {pragma}").fetchall()
        if not version:
            self._create()
        self._is_prepared = True

    def _create(self) -> None:
        with self._transaction():  # another worker may be doing the same
            for log in Log:
                self._db.execute(f"""
                    CREATE TABLE IF NOT EXISTS {log} (position INTEGER PRIMARY KEY, arrived REAL,
                    owner BLOB, key BLOB, body BLOB, UNIQUE (owner, key))""")
            heads = ", ".join(f"0 AS {log}" for log in Log)
            self._db.execute(f"CREATE TABLE IF NOT EXISTS heads AS SELECT {heads}")
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _ready(self) -> Iterator[None]:
        try:
            if not self._is_prepared:
                self._prepare()
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError from error
