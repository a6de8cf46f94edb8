"""Keeps each change to a scenario in the store, as a numbered version."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

import msgspec

from nextrank.live.records import owner_of
from nextrank.live.stores import decoded, owned_pages
from nextrank.live.stores.base import Log, Record, Store


class ScenarioVersion(msgspec.Struct, frozen=True):
    name: str
    version: int  # from 1; a store takes each number once, which refuses an outdated write
    time: float
    settings: dict[str, Any] | None  # None once deleted
    test_version: int = 0  # the version in which its test began


def scenario_record(version: ScenarioVersion) -> Record:
    key, body = b"%d" % version.version, msgspec.json.encode(version)
    return Record(Log.SCENARIOS, owner_of(version.name), key, body)


def read_versions(bodies: Iterable[Any]) -> list[ScenarioVersion]:
    return msgspec.convert(list(bodies), list[ScenarioVersion])


def latest_versions(store: Store, name: str, most: int) -> list[ScenarioVersion]:
    """Return a scenario's versions, the newest first."""
    found = owned_pages(store, Log.SCENARIOS, owner_of(name), bodies=True)
    return read_versions(islice(chain.from_iterable(decoded(page.joined) for page in found), most))
