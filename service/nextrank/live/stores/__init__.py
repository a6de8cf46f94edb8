"""Opens the store that `--state` names, and reads it a page at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import orjson

from nextrank.errors import ConfigError
from nextrank.live.stores.base import END, REPLACING, Log, Page, Store, StoreError, StoreStatus
from nextrank.live.stores.sqlite import SqliteStore
from nextrank.live.stores.sqlite_file import FILE

UNFINISHED = "a restore is running, or was interrupted and must be run again"
STATE_NEEDED = "Give --state: the folder or URL that `serve --state` has."

Read = TypeVar("Read")


def open_store(state: str, *, create: bool = True) -> Store:
    """Raise ConfigError for what will not mend itself. A store that is merely down opens.

    Without `create` the store is only for reading, and one of an older format stays as it is.
    """
    if "://" not in state:
        folder = Path(state).expanduser()
        if not (create or (folder / FILE).is_file()):
            raise ConfigError(f"{folder} holds no live state. `nextrank serve --state` makes one.")
        return SqliteStore(folder, create)
    try:
        from nextrank.live.stores.redis import RedisStore
    except ModuleNotFoundError as error:
        raise ConfigError("This --state needs the Redis client: pip install redis") from error
    return RedisStore(state, create)


def unchanged_since(store: Store, earlier: StoreStatus) -> StoreStatus:
    """Return the status, or raise StoreError if what was read since `earlier` may be void."""
    status = store.status(earlier.mark)
    if status.restore:
        raise StoreError from InterruptedError(UNFINISHED)
    if change := status.change_since(earlier):
        raise StoreError from InterruptedError(f"the store changed meanwhile ({change})")
    return status


class Snapshot:
    """Reads whole logs as of one moment, and raises StoreError if the store changes meanwhile."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.start = self._latest = unchanged_since(store, store.status())

    def pages(
        self, log: Log, read: Callable[[Log, int, int], tuple[Read, int] | tuple[Read, int, bool]]
    ) -> Iterator[Read]:
        """Yield a log's pages as `read` gives them, which is the store's `read` or its `dump`."""
        done = 0
        # A record that is replaced moves to the end of its log, so such a log is read to its end.
        while done < (head := (self._latest if log in REPLACING else self.start).heads[log]):
            page = read(log, done, head)
            self._latest, done = unchanged_since(self._store, self._latest), page[1]
            yield page[0]


def decoded(joined: bytes) -> list[Any]:
    values: list[Any] = orjson.loads(b"[%b]" % joined)
    return values


def pages(store: Store, log: Log, after: int, until: int) -> Iterator[tuple[list[Any], int]]:
    """Yield decoded bodies and the position that they reach, until that is `until`."""
    while after < until:
        joined, after, _ = store.read(log, after, until)
        yield decoded(joined), after


def owned_pages(store: Store, log: Log, owner: bytes, bodies: bool = False) -> Iterator[Page]:
    """Yield an owner's keys or bodies, newest first."""
    page = Page(b"", END)
    while not page.is_last:
        yield (page := store.owned(log, owner, page.position, bodies))
