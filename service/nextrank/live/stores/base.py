"""The contract between live state and a store, which knows nothing of events or items.

A store holds a few logs of records. A record's position is its log's length in bytes once it was
added, so positions give the order, and the distance between two gives a size.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

from nextrank.errors import ConfigError, UnavailableError

FORMAT_VERSION = 1
OWNER_BYTES = 12
PAGE_BYTES = 128 * 1024  # applying one page holds up rankings for about a millisecond
TIMEOUT_S = 3.0
ALL = 2**31


class Log(StrEnum):
    EVENTS = "events"
    SHOWN = "shown"
    ITEMS = "items"
    ERASURES = "erasures"
    RANKINGS = "rankings"


# Here a record takes the place of one with the same owner and key. Elsewhere it is a duplicate.
REPLACING = frozenset({Log.ITEMS, Log.ERASURES})


class Record(NamedTuple):
    log: Log
    owner: bytes  # OWNER_BYTES long
    key: bytes  # JSON on one line
    body: bytes  # likewise


Owned = tuple[Log, bytes]  # all of one owner's records in one log


class Page(NamedTuple):
    bodies: bytes  # joined by commas
    position: int  # of the last one


class StoreError(UnavailableError):
    """The store may recover. The cause, which is for the operator, is `__cause__`."""

    code = "store_unavailable"

    def __init__(self) -> None:
        super().__init__("The live state cannot be read or written at the moment.")


class Store(Protocol):
    """One thread may call `keys` while another calls the rest. Each raises StoreError."""

    is_local: bool  # so `keys` is quick enough for the event loop

    def write(self, records: Sequence[Record], erase: Sequence[Owned] = ()) -> list[bool]:
        """Erases, then adds, durably and all or nothing. Says which records were added."""

    def heads(self) -> dict[Log, int]:
        """The newest position that each log has had."""

    def read(self, log: Log, after: int) -> Page | None:
        """The next records, in order."""

    def keys(self, log: Log, owner: bytes, newest: int = ALL) -> bytes:
        """The keys of an owner's records, newest first and joined by commas."""

    def trim(self, log: Log, arrived_before: float, keep_bytes: int) -> int:
        """Removes up to a page of the oldest records that are past either limit; says how many."""

    def close(self) -> None: ...


def check_format(found: int) -> None:
    if found > FORMAT_VERSION:
        raise ConfigError(
            f"The live state has format {found}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade nextrank, or give another --state."
        )
