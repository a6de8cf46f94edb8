"""Defines the contract between live state and a store, which knows nothing of events or items.

A store holds a few logs of records. A record's position is its log's length in bytes once it was
added, so positions give the order, and the distance between two gives a size.

Every write also leaves a random mark. A store that has lost the last mark that a worker saw has
gone back in time, however far its positions have advanced since.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

from nextrank.errors import ConfigError, UnavailableError

FORMAT_VERSION = 3
OWNER_BYTES = 12
PAGE_BYTES = 128 * 1024  # applying one page holds up rankings for about a millisecond
REMOVED_AT_ONCE = 1000  # of an erased owner's records
MARKS_KEPT = 10_000
TIMEOUT_S = 3.0
END = 2**53  # beyond every position, and exact in Redis's floats


class Log(StrEnum):
    """Names the logs. `nextrank.live.records` says what each holds."""

    EVENTS = "events"
    SHOWN = "shown"
    RANKINGS = "rankings"
    ITEMS = "items"
    USERS = "users"
    VISITORS = "visitors"
    SCENARIOS = "scenarios"
    SUMS = "sums"
    LEDGER = "ledger"
    RECEIPTS = "receipts"
    CHECKPOINTS = "checkpoints"
    ERASURES = "erasures"


# Here a record takes the place of one with the same owner and key. Elsewhere it is a duplicate.
REPLACING = frozenset({Log.ITEMS, Log.USERS, Log.SUMS, Log.LEDGER, Log.CHECKPOINTS, Log.ERASURES})
# People own the records of these.
PERSONAL = (Log.EVENTS, Log.SHOWN, Log.RANKINGS, Log.USERS, Log.VISITORS, Log.LEDGER)
GROWING = PERSONAL  # with the traffic, so their size is limited


class Record(NamedTuple):
    log: Log
    owner: bytes  # OWNER_BYTES long
    key: bytes  # JSON on one line
    body: bytes  # likewise
    arrived: float = 0  # by the store's clock, which fills it in


Owned = tuple[Log, bytes]  # all of one owner's records in one log


class Page(NamedTuple):
    joined: bytes  # bodies or keys, with commas between them
    position: int  # where the next page goes on from
    is_last: bool = False


class Mark(NamedTuple):
    commit: int = 0
    nonce: str = ""


class Guard(NamedTuple):
    """Makes a write depend on what its writer has read.

    The store must still have `mark`, and `log` nothing after `position` by an owner in the write.
    """

    mark: Mark
    log: Log
    position: int


class StoreStatus(NamedTuple):
    identity: str  # random, and empty until the first write
    generation: int  # each restore adds one
    server: str  # changes when the file or the Redis primary does
    restore: str  # the name of an unfinished restore, or empty
    mark: Mark  # of the latest write
    continues: bool  # it has the mark that was asked about
    is_sweeping: bool  # erased records are hidden, but not all removed yet
    heads: dict[Log, int]  # the newest position that each log has had
    firsts: dict[Log, int]  # the oldest position in each GROWING log, or one past its head

    def change_since(self, earlier: "StoreStatus") -> str | None:
        """Say why what was read up to `earlier` may no longer be what the store holds."""
        if earlier.identity and self.identity != earlier.identity:
            return "replaced"
        if self.generation != earlier.generation:
            return "restored"
        if not self.continues:
            missed = self.mark.commit - earlier.mark.commit
            return "out_of_reach" if missed >= MARKS_KEPT else "rewound"
        return "failed_over" if self.server != earlier.server else None

    def size(self, log: Log) -> int:
        return max(self.heads[log] - self.firsts[log], 0)


class Room(NamedTuple):
    """Holds the bytes of disk or memory that a store really uses, and may still take."""

    used: int
    free: int | None  # None without a limit, and negative beyond it


class StoreError(UnavailableError):
    """Nothing was stored, but the store may recover. The operator's reason is `__cause__`."""

    code = "store_unavailable"
    message = "The live state cannot be read or written at the moment, so nothing was changed."

    def __init__(self) -> None:
        super().__init__(self.message)


class StoreFullError(StoreError):
    message = "The live state is full. Nothing was stored."


class RestoringError(StoreError):
    message = "The live state is being restored. Nothing was stored."


class ConflictError(StoreError):
    """A write's guard did not hold. The writer reads what is new, and tries again."""


class UnknownOutcomeError(StoreError):
    code = "outcome_unknown"
    message = (
        "The store did not confirm this write, which may or may not be stored. Send it again: an "
        "event counts once if it has a `time`, or if its batch has an `Idempotency-Key` header."
    )


class Store(Protocol):
    """Any thread may call any method. Each raises StoreError."""

    record_overhead: int  # the least bytes that a record takes beside its key and body

    def status(self, seen: Mark | None = None) -> StoreStatus: ...

    def write(
        self, records: Sequence[Record], erase: Sequence[Owned] = (), guard: Guard | None = None
    ) -> list[bool]:
        """Erase, then add, durably and all or nothing. Say which records were added.

        Erased records are hidden at once. Beyond REMOVED_AT_ONCE of them, `sweep` removes the rest.
        """

    def read(self, log: Log, after: int, until: int) -> Page:
        """Return the next bodies, in order."""

    def dump(self, log: Log, after: int, until: int) -> tuple[list[Record], int]:
        """Return what `read` would as whole records, and the position to go on from."""

    def owned(self, log: Log, owner: bytes, before: int = END, bodies: bool = False) -> Page:
        """Return the next keys or bodies of an owner, newest first, and the oldest's position."""

    def find(self, log: Log, keys: Sequence[tuple[bytes, bytes]]) -> list[bytes | None]:
        """Return the body that each pair of an owner and a key has, if any."""

    def at_hand(self, log: Log, owner: bytes) -> Page | None:
        """Return all of an owner's bodies as `owned` does, if a request can wait for that."""

    def trim(self, log: Log, arrived_before: float, keep_bytes: int) -> int:
        """Remove up to a page of the oldest records that are past either limit, and count them."""

    def sweep(self) -> bool:
        """Remove some of what was erased, and say whether more can be removed at once."""

    def room(self) -> Room: ...

    def begin_restore(self) -> None:
        """Start a new generation, and refuse every other client's writes until `end_restore`."""

    def end_restore(self) -> None: ...

    def close(self) -> None: ...


def check_format(found: int) -> None:
    if found > FORMAT_VERSION:
        raise ConfigError(
            f"The live state has format {found}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade nextrank, or give another --state."
        )
