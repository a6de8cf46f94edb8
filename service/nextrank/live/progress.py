"""Records how far the logs have been summed, and which sheets of sums are kept."""

from time import time as now

import msgspec

from nextrank.live.records import owner_of
from nextrank.live.stores.base import Log, Record, Store
from nextrank.outcomes.ab_tests import AbTest
from nextrank.outcomes.sums import day_of

ITEM_DAYS = 92  # items and searches are kept for so long, and the other sums for ever
OWNER = owner_of("progress")


class Bookmark(msgspec.Struct):
    """Marks how far a log has been summed. A restore changes positions, but keeps arrivals."""

    position: int = 0
    arrived: float = 0  # of the last record
    alike: int = 0  # how many records with that arrival were summed
    to_skip: int | None = None  # after a restore: how many of those are still to be passed

    def has_passed(self, arrival: float) -> bool:
        return self.to_skip is None and self.arrived > arrival

    def is_new(self, record: Record) -> bool:
        """Say whether the log's next record has yet to be summed, and move past it."""
        if self.to_skip is not None:
            if record.arrived < self.arrived:
                return False
            if record.arrived == self.arrived and self.to_skip:
                self.to_skip -= 1
                return False
            self.to_skip = None
        self.alike = self.alike + 1 if record.arrived == self.arrived else 1
        self.arrived = record.arrived
        return True


class SummedSoFar(msgspec.Struct):
    store: tuple[str, int] = ("", 0)  # the identity and the generation that the positions are of
    rankings: Bookmark = msgspec.field(default_factory=Bookmark)
    events: Bookmark = msgspec.field(default_factory=Bookmark)
    logins: int = 0  # a position alone, since a login that is read twice changes nothing
    erasures: int = 0
    tests: dict[str, list[AbTest]] = {}
    item_days: set[int] = set()


def read_progress(store: Store) -> SummedSoFar:
    [body] = store.find(Log.SUMS, [(OWNER, b"null")])
    return msgspec.json.decode(body, type=SummedSoFar) if body else SummedSoFar()


def progress_record(progress: SummedSoFar) -> Record:
    return Record(Log.SUMS, OWNER, b"null", msgspec.json.encode(progress))


def first_item_day(progress: SummedSoFar) -> int:
    """Count back from the newest day that has sums, so that a replayed log keeps its items."""
    today = day_of(now())
    return max((day for day in progress.item_days if day <= today), default=today) - ITEM_DAYS
