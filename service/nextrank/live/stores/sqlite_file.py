"""Keeps the connections to the SQLite file, and its tables in the current format.

An operator may put another file in its place, and SQLite would go on writing to the old one. So
each use first checks which file the path names.
"""

import fcntl
import os
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import tenacity

from nextrank.live.stores.base import FORMAT_VERSION, TIMEOUT_S, Log, Room, check_format

FILE = "state.sqlite3"
PAGE_SIZE = 4096
LARGEST_LOG = 64 * 2**20  # the write-ahead log; a batch adds about a page for each user in it
BRIEF_S = 0.05
SETTLED_S = 1.0  # a folder that is still being copied in must not be opened
WRITER_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # a commit also outlives a power cut
    "fullfsync = ON",  # macOS needs this too for that
    "secure_delete = ON",
    "cache_size = -32768",  # KiB
    "temp_store = MEMORY",
)
# Format 2 adds these to format 1, and more logs. Format 3 adds one more log.
TABLES = (
    "store (identity TEXT, generation INTEGER, restore TEXT)",
    "marks (number INTEGER PRIMARY KEY, nonce TEXT)",
    "sweeps (log TEXT, owner BLOB, until INTEGER, PRIMARY KEY (log, owner))",
)
LOG_COLUMNS = """position INTEGER PRIMARY KEY, arrived REAL, owner BLOB, key BLOB, body BLOB,
    UNIQUE (owner, key)"""


class DatabaseFile:
    """Gives all threads one connection to write with, and each its own to read with."""

    def __init__(self, folder: Path, is_writable: bool) -> None:
        self.inode = 0  # of the open file; 0 before the first opening
        self._path, self._log = folder / FILE, folder / f"{FILE}-wal"
        self._in_use = folder / "in-use"  # holds the inode of the file that a worker last opened
        self._is_writable = is_writable
        self._lock = threading.RLock()
        self._writer: sqlite3.Connection | None = None
        self._log_inode = self._openings = 0
        self._readers: dict[int, tuple[int, sqlite3.Connection]] = {}  # by thread

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Yield the writer, while no other thread or process writes or checkpoints.

        Before 3.51.3, SQLite can lose commits if one process checkpoints as another writes.
        """
        with self._lock:
            writer = self._opened()
            with _locked(self._path.parent):
                yield writer

    def reader(self, check: bool = True) -> sqlite3.Connection:
        """Return this thread's connection. Without `check` it never waits, and may be outdated."""
        if check and (self._writer is None or self.has_moved()):
            with self._lock:
                self._opened()
        if self._writer is None:
            raise sqlite3.OperationalError("the file is not open")
        opening, reader = self._readers.get(thread := threading.get_ident(), (0, None))
        if reader is None or opening != self._openings:
            if reader is not None:
                reader.close()
            reader = self._connect(TIMEOUT_S if check else BRIEF_S)
            if not self._is_writable:
                _pose_as_current(reader)
            self._readers[thread] = self._openings, reader
        return reader

    def has_moved(self) -> bool:
        return _inode(self._path) != self.inode

    def empty_log(self) -> bool:
        """Move the write-ahead log into the file. That fails while another program is reading."""
        with self.writing() as writer:
            writer.execute(f"PRAGMA busy_timeout = {BRIEF_S * 1000:.0f}")
            try:
                [(is_busy, *_)] = writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                writer.execute(f"PRAGMA busy_timeout = {TIMEOUT_S * 1000:.0f}")
        return not is_busy

    def room(self) -> Room:
        """Measure the room, and keep the write-ahead log to what a small disk can spare."""
        with self._lock:
            writer = self._opened()
            [(pages, unused)] = writer.execute(
                "SELECT * FROM pragma_page_count, pragma_freelist_count"
            )
            spare = shutil.disk_usage(self._path.parent).free + self._log.stat().st_size
            log_bytes = min((pages * PAGE_SIZE + spare) // 8, LARGEST_LOG)
            writer.execute(f"PRAGMA wal_autocheckpoint = {log_bytes // PAGE_SIZE + 1}")
            writer.execute(f"PRAGMA journal_size_limit = {2 * log_bytes}")
        return Room(
            (pages - unused) * PAGE_SIZE, unused * PAGE_SIZE + max(spare - 2 * log_bytes, 0)
        )

    def close(self) -> None:
        with self._lock:
            while self._readers:
                self._readers.popitem()[1][1].close()
            if self._writer is not None:
                self._writer.close()

    def _opened(self) -> sqlite3.Connection:
        if self._writer is not None and not self.has_moved():
            return self._writer
        if self.inode:
            self._let_go()
        writer = self._connect(TIMEOUT_S, create=self._is_writable and not self.inode)
        try:
            [(version,)] = writer.execute("PRAGMA user_version")
            check_format(version)
            if self._is_writable:
                with _locked(self._path.parent):
                    _prepare(writer, version)
        except BaseException:
            writer.close()
            raise
        self.inode, self._log_inode = _inode(self._path), _inode(self._log)
        self._writer, self._openings = writer, self._openings + 1
        if self._is_writable:
            with suppress(OSError):
                self._in_use.write_text(str(self.inode))
        return writer

    def _let_go(self) -> None:
        """Close the file that was replaced, once the new one is whole."""
        if not self._is_writable:
            raise sqlite3.OperationalError(f"{self._path} was moved or replaced")
        if (writer := self._writer) is not None:
            if _inode(self._log) == self._log_inode:
                with suppress(sqlite3.Error):  # the old file may be put back, so it gets its log
                    writer.execute("PRAGMA wal_checkpoint(FULL)").fetchall()
            if _inode(self._log) == self._log_inode:  # SQLite would apply it to the new file
                for leftover in (self._log, self._path.with_name(f"{FILE}-shm")):
                    leftover.unlink(missing_ok=True)
            self._writer = None
            writer.close()
        with suppress(FileNotFoundError):
            if self._in_use.read_text() == str(_inode(self._path)):  # so a worker is writing to it
                return
        changed = max(each.stat().st_ctime for each in (self._path, *self._path.parent.iterdir()))
        if 0 <= time.time() - changed < SETTLED_S:
            raise sqlite3.OperationalError(f"{self._path} is being replaced")

    def _connect(self, timeout_s: float, create: bool = False) -> sqlite3.Connection:
        return sqlite3.connect(
            f"{self._path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}",
            timeout_s,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )


def _prepare(writer: sqlite3.Connection, version: int) -> None:
    for pragma in WRITER_PRAGMAS:
        writer.execute(f"PRAGMA {pragma}").fetchall()
    if version == FORMAT_VERSION:
        return
    with writer:  # another worker may have done the same since the version was read
        writer.execute("BEGIN IMMEDIATE")
        writer.execute(f"CREATE TABLE IF NOT EXISTS heads AS SELECT 0 AS {Log.EVENTS}")
        for log in _logs_missing(writer):
            writer.execute(f"ALTER TABLE heads ADD COLUMN {log} DEFAULT 0")
        for table in (*TABLES, *(f"{log} ({LOG_COLUMNS})" for log in Log)):
            writer.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        if not writer.execute("SELECT * FROM store").fetchall():
            writer.execute("INSERT INTO store VALUES (?, 1, '')", [secrets.token_hex(8)])
        writer.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _pose_as_current(reader: sqlite3.Connection) -> None:
    """Give a reader of an older format empty stand-ins for the tables that the file lacks."""
    if missing := _logs_missing(reader):
        for log in missing:
            reader.execute(f"CREATE TEMP TABLE {log} ({LOG_COLUMNS})")
        if reader.execute("PRAGMA user_version").fetchall() == [(1,)]:
            for table in TABLES:
                reader.execute(f"CREATE TEMP TABLE {table}")
            reader.execute("INSERT INTO store VALUES ('', 1, '')")
        zeros = ", ".join(f"0 AS {log}" for log in missing)
        reader.execute(f"CREATE TEMP VIEW heads AS SELECT *, {zeros} FROM main.heads")


def _logs_missing(connection: sqlite3.Connection) -> list[Log]:
    with closing(connection.execute("SELECT * FROM heads")) as cursor:
        present = {column[0] for column in cursor.description}
    return [log for log in Log if log not in present]


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder itself, as a lock file could be made inside a half-copied folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(BlockingIOError),
            wait=tenacity.wait_fixed(0.001),
            stop=tenacity.stop_after_delay(TIMEOUT_S),
            reraise=True,
        )(fcntl.flock, descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _inode(path: Path) -> int:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return -1
