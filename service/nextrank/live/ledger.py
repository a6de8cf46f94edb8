"""Reads the ledger of `outcomes` from the store as it is needed, and writes back what changed."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from time import time as now

from msgspec.json import Decoder, encode

from nextrank.live.records import owner_of
from nextrank.live.stores import decoded
from nextrank.live.stores.base import Log, Record, Store
from nextrank.outcomes.ledger import Account, Impression, Ledger
from nextrank.schema.people import Login

ACCOUNT, POINTER = b"null", b"0"
_account, _impression = Decoder(Account).decode, Decoder(Impression).decode


class StoredLedger(Ledger):
    """Serves one commit, so that nothing it has read can go out of date."""

    def __init__(self, store: Store, has_logins: bool) -> None:
        super().__init__(cache(partial(_logins, store)) if has_logins else lambda key: ())
        self._store = store
        self._stored: dict[tuple[bytes, bytes], bytes] = {}  # the bodies as they were read
        self._missing: set[str] = set()  # ids of rankings

    def load_accounts(self, keys: Iterable[str]) -> None:
        """Read these in one call, which spares a round trip for each."""
        wanted = list(set(keys) - self.accounts.keys())
        found = self._find([(owner_of(key), ACCOUNT) for key in wanted])
        for key, body in zip(wanted, found, strict=True):
            self.accounts[key] = _account(body) if body else Account()

    def load_impressions(self, ranking_ids: Iterable[str]) -> None:
        wanted = list(set(ranking_ids) - self.impressions.keys() - self._missing)
        pointers = self._find([(owner_of(name), POINTER) for name in wanted])
        places = [
            (bytes.fromhex(pointer.decode().strip('"')), encode(name))
            for name, pointer in zip(wanted, pointers, strict=True)
            if pointer
        ]
        for body in filter(None, self._find(places)):
            self.add(_impression(body))
        self._missing.update(name for name in wanted if name not in self.impressions)

    def account(self, key: str) -> Account:
        if key not in self.accounts:
            self.load_accounts([key])
        return self.accounts[key]

    def named(self, ranking_id: str) -> Impression | None:
        if ranking_id not in self.impressions:
            self.load_impressions([ranking_id])
        return self.impressions.get(ranking_id)

    def changes(self) -> list[Record]:
        return [
            Record(Log.LEDGER, owner, key, body)
            for owner, key, body in self._bodies()
            if body != self._stored.get((owner, key))
        ]

    def _bodies(self) -> Iterator[tuple[bytes, bytes, bytes]]:
        for name, impression in self.impressions.items():
            # The impression is its person's, so that it is erased with them.
            yield (owner := owner_of(impression.key)), encode(name), encode(impression)
            yield owner_of(name), POINTER, encode(owner.hex())
        untouched = Account()
        for key, account in self.accounts.items():
            if account != untouched:
                account.prune(now())
                yield owner_of(key), ACCOUNT, encode(account)

    def _find(self, places: list[tuple[bytes, bytes]]) -> list[bytes | None]:
        found = self._store.find(Log.LEDGER, places) if places else []
        self._stored |= {place: body for place, body in zip(places, found, strict=True) if body}
        return found


def _logins(store: Store, key: str) -> list[Login]:
    newest = store.owned(Log.VISITORS, owner_of(key), bodies=True)
    return [(time, other) for _, other, time in decoded(newest.joined)]
