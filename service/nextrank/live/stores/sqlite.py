"""Implements the embedded store: one SQLite file, shared by the workers of one machine.

Every statement takes and gives many records at once. Python's sqlite3 lets go of the GIL at each
row, and beside a busy event loop it would wait milliseconds to get it back.
"""

import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from nextrank.errors import ConfigError
from nextrank.live.stores import base
from nextrank.live.stores.base import END, PAGE_BYTES, Guard, Log, Mark, Owned, Page, Record
from nextrank.live.stores.sqlite_file import DatabaseFile

ROWS_AT_ONCE = 500
OWNED_AT_ONCE = 20_000  # all that a ranking needs
FEW_RECORDS = 1000
PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)  # the second is how a quota shows
# After these, a commit may be in the write-ahead log although it failed.
UNCONFIRMED = (sqlite3.SQLITE_IOERR_FSYNC, sqlite3.SQLITE_IOERR_SHMSIZE)
DAMAGED = "the SQLite file is damaged. Move its folder away, and restore a backup to that path."
FIRSTS = (f"coalesce((SELECT min(position) FROM {log}), {log} + 1)" for log in base.GROWING)
STATUS = f"""
    SELECT user_version, store.*, number, nonce, (SELECT nonce FROM marks WHERE number = ?),
    EXISTS (SELECT * FROM sweeps), {", ".join([*Log, *FIRSTS])}
    FROM pragma_user_version, store, heads
    LEFT JOIN marks ON number = (SELECT max(number) FROM marks)"""
ERASED_UNTIL = "coalesce((SELECT until FROM sweeps WHERE log = '{0}' AND owner = {1}), 0)"


class SqliteStore:
    record_overhead = 70

    def __init__(self, folder: Path, is_writable: bool) -> None:
        self._file = DatabaseFile(folder, is_writable)
        self._restore = ""
        self._damaged_inode: int | None = None
        # The write-ahead log keeps erased rows until it is emptied. A killed worker may leave some.
        self._log_has_erased = is_writable
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.reader()
            if is_writable:
                self._file.room()
        except BlockingIOError:
            pass
        except (OSError, sqlite3.Error) as error:
            if _code(error) & 0xFF not in PASSING:
                raise ConfigError(f"Cannot keep live state in {folder}: {error}.") from error

    def status(self, seen: Mark | None = None) -> base.StoreStatus:
        seen = seen or Mark()
        version, identity, generation, restore, commit, nonce, found, is_sweeping, *positions = (
            self._row(STATUS, [seen.commit])
        )
        base.check_format(version)
        return base.StoreStatus(
            identity,
            generation,
            str(self._file.inode),
            restore,
            Mark(commit or 0, nonce or ""),
            (found or "") == seen.nonce or not seen.commit,
            bool(is_sweeping) or self._log_has_erased,
            dict(zip(Log, positions, strict=False)),
            dict(zip(base.GROWING, positions[len(Log) :], strict=True)),
        )

    def write(
        self, records: Sequence[Record], erase: Sequence[Owned] = (), guard: Guard | None = None
    ) -> list[bool]:
        added = [False] * len(records)
        with self._transaction() as db:
            if guard:
                _check(db, guard, records)
            for log, owner in erase:
                db.execute(f"REPLACE INTO sweeps SELECT '{log}', ?, {log} FROM heads", [owner])
                _sweep(db, log, owner)
            for log in {record.log for record in records}:
                places = [at for at, record in enumerate(records) if record.log == log]
                for start in range(0, len(places), ROWS_AT_ONCE):
                    chunk = {at: records[at] for at in places[start : start + ROWS_AT_ONCE]}
                    for at in _add(db, log, chunk):
                        added[at] = True
            mark = db.execute("INSERT INTO marks (nonce) VALUES (?)", [secrets.token_hex(8)])
            db.execute("DELETE FROM marks WHERE number <= ? - ?", [mark.lastrowid, base.MARKS_KEPT])
        if any(log in base.PERSONAL for log, _ in erase):
            self._log_has_erased = True
            self._empty_log()
        return added

    def read(self, log: Log, after: int, until: int) -> Page:
        end = self._page_end(log, after, until)
        query = f"SELECT CAST(group_concat(body) AS BLOB) FROM ({_between(log, 'body')})"
        return Page(self._row(query, [after, end])[0] or b"", end)

    def dump(self, log: Log, after: int, until: int) -> tuple[list[Record], int]:
        end = self._page_end(log, after, until)
        with self._as_store_error():
            query = _between(log, "owner, key, body, arrived")
            return [
                Record(log, *row) for row in self._file.reader().execute(query, [after, end])
            ], end

    def owned(self, log: Log, owner: bytes, before: int = END, bodies: bool = False) -> Page:
        column = "body" if bodies else "key"
        # A plus keeps a column's index out of use. The owner's has to be read and sorted whole, so
        # later pages go down the log itself, and together pass over it only once.
        by, at = ("owner", "+position") if before == END else ("+owner", "position")
        query = f"""
            SELECT CAST(group_concat({column}) AS BLOB), min(position), count(*) FROM (
                SELECT {column}, position FROM {log} WHERE {by} = ?1 AND {at} < ?2
                AND {at} > {ERASED_UNTIL.format(log, "?1")}
                ORDER BY {at} DESC LIMIT {OWNED_AT_ONCE})"""
        joined, oldest, count = self._row(query, [owner, before])
        return Page(joined or b"", oldest or before, count < OWNED_AT_ONCE)

    def find(self, log: Log, keys: Sequence[tuple[bytes, bytes]]) -> list[bytes | None]:
        query = f"""
            SELECT max(body) FROM {log} WHERE owner = ?1 AND key = ?2
            AND position > {ERASED_UNTIL.format(log, "?1")}"""
        with self._as_store_error():
            reader = self._file.reader()
            return [reader.execute(query, pair).fetchall()[0][0] for pair in keys]

    def at_hand(self, log: Log, owner: bytes) -> Page | None:
        # Without the OFFSET, SQLite would sort all of the owner's records before the LIMIT.
        query = f"""
            SELECT CAST(group_concat(body) AS BLOB), min(position), count(*),
            {ERASED_UNTIL.format(log, "?1")} FROM (
                SELECT * FROM (
                    SELECT body, position FROM {log} WHERE owner = ?1 LIMIT {FEW_RECORDS} OFFSET 0)
                ORDER BY position DESC)"""
        try:
            [(joined, oldest, count, erased)] = self._file.reader(False).execute(query, [owner])
        except sqlite3.Error:
            return None
        return None if erased or count == FEW_RECORDS else Page(joined or b"", oldest or END, True)

    def trim(self, log: Log, arrived_before: float, keep_bytes: int) -> int:
        is_past = f"(arrived < ? OR position <= (SELECT {log} FROM heads) - ?)"
        first, limits = f"(SELECT min(position) FROM {log})", [arrived_before, keep_bytes]
        if not self._row(
            f"SELECT count(*) FROM {log} WHERE position = {first} AND {is_past}", limits
        )[0]:
            return 0
        in_page = f"position <= {first} + {PAGE_BYTES}"
        last = f"SELECT max(position) FROM {log} WHERE {in_page} AND {is_past}"
        with self._transaction() as db:
            return db.execute(f"DELETE FROM {log} WHERE position <= ({last})", limits).rowcount

    def sweep(self) -> bool:
        log, owner, _ = self._row("SELECT log, owner, min(rowid) FROM sweeps")
        if log is None:
            self._empty_log()
            return False
        self._log_has_erased = True
        with self._transaction() as db:
            _sweep(db, Log(log), owner)
        return True

    def room(self) -> base.Room:
        with self._as_store_error():
            return self._file.room()

    def begin_restore(self) -> None:
        self._restore = secrets.token_hex(8)
        with self._as_store_error(), self._file.writing() as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("UPDATE store SET generation = generation + 1, restore = ?", [self._restore])
            db.execute("UPDATE marks SET nonce = 'restored'")

    def end_restore(self) -> None:
        with self._transaction() as db:
            db.execute("UPDATE store SET restore = ''")
        self._restore, self._log_has_erased = "", True
        self._empty_log()

    def close(self) -> None:
        self._file.close()

    def _row(self, query: str, values: Sequence[object] = ()) -> Any:
        with self._as_store_error():
            [row] = self._file.reader().execute(query, values)
        return row

    def _page_end(self, log: Log, after: int, until: int) -> int:
        [first] = self._row(f"SELECT min(position) FROM {log} WHERE position > ?", [after])
        return until if first is None else int(min(first + PAGE_BYTES, until))

    def _empty_log(self) -> None:
        with suppress(sqlite3.Error, OSError):
            if self._log_has_erased and self._file.empty_log():
                self._log_has_erased = False

    @contextmanager
    def _as_store_error(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if _code(error) & 0xFF != sqlite3.SQLITE_CORRUPT:
                raise base.StoreError from error
            self._damaged_inode = self._file.inode
            raise base.StoreError from sqlite3.DatabaseError(DAMAGED)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._as_store_error(), self._file.writing() as db:
            if self._file.inode == self._damaged_inode:  # some writes would work, and then be lost
                raise sqlite3.DatabaseError(DAMAGED)
            try:
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    if db.execute("SELECT restore FROM store").fetchall() != [(self._restore,)]:
                        raise base.RestoringError
                    yield db
            except sqlite3.Error as error:
                if _code(error) in NO_ROOM:
                    with suppress(sqlite3.Error):  # then the log is reused from its start
                        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                    raise base.StoreFullError from error
                if _code(error) in UNCONFIRMED:
                    raise base.UnknownOutcomeError from error
                raise
            if self._file.has_moved():
                raise base.UnknownOutcomeError from OSError("the file was replaced during a write")


def _check(db: sqlite3.Connection, guard: Guard, records: Sequence[Record]) -> None:
    mark, log, position = guard
    if (
        mark.commit
        and not db.execute("SELECT * FROM marks WHERE (number, nonce) = (?, ?)", mark).fetchall()
    ):
        raise base.ConflictError
    unread = {
        owner for (owner,) in db.execute(f"SELECT owner FROM {log} WHERE position > {position}")
    }
    if unread and any(record.owner in unread for record in records):
        raise base.ConflictError


def _add(db: sqlite3.Connection, log: Log, records: dict[int, Record]) -> list[int]:
    """Add the records, and return the numbers of those that were new."""
    [(head,)] = db.execute(f"SELECT {log} FROM heads")
    now, position = time.time(), head
    values: list[float | bytearray] = []  # sqlite3 looks for an adapter for each `bytes`
    for _, owner, key, body, arrived in records.values():
        position += len(body)
        values += (position, arrived or now, bytearray(owner), bytearray(key), bytearray(body))
    verb = "REPLACE" if log in base.REPLACING else "INSERT OR IGNORE"
    rows = ",".join(["(?,?,?,?,?)"] * len(records))
    if db.execute(f"{verb} INTO {log} VALUES {rows}", values).rowcount == len(records):
        db.execute(f"UPDATE heads SET {log} = ?", [position])
        return list(records)
    # Once more without the duplicates, whose gaps would count as bytes kept.
    added = f"FROM {log} WHERE position > {head}"
    [(positions,)] = db.execute(f"SELECT json_group_array(position) {added}")
    db.execute(f"DELETE {added}")
    numbers = dict(zip(values[::5], records, strict=True))
    new = {numbers[at]: records[numbers[at]] for at in sorted(orjson.loads(positions))}
    return _add(db, log, new) if new else []


def _sweep(db: sqlite3.Connection, log: Log, owner: bytes) -> None:
    erased = f"""
        SELECT position FROM {log} WHERE owner = ?1
        AND +position <= {ERASED_UNTIL.format(log, "?1")} LIMIT {base.REMOVED_AT_ONCE}"""
    removed = db.execute(f"DELETE FROM {log} WHERE position IN ({erased})", [owner]).rowcount
    if removed < base.REMOVED_AT_ONCE:
        db.execute(f"DELETE FROM sweeps WHERE log = '{log}' AND owner = ?", [owner])


def _between(log: Log, columns: str) -> str:
    return f"""
        SELECT {columns} FROM {log} WHERE position > ? AND position <= ?
        AND (NOT EXISTS (SELECT * FROM sweeps)
            OR position > {ERASED_UNTIL.format(log, f"{log}.owner")})
        ORDER BY position"""


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0)
