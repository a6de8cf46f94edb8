"""Defines what is written to the store's logs, in format 2.

Log          Owner     Key                      Body
events       user      [item, time, type]       [user, item, time, type, ranking id]
shown        user      ranking id               [worker, time, ids]
rankings     user      [ranking id, time]       a row of rankings.jsonl, without `targets`
items        item      the fields that it sets  [id, text, attributes], or [id] once deleted
             random    null                     {"listed": ids}, in the order that they first came
receipts     request   null                     the time that its undated events were given
checkpoints  bundle    null                     a header; see `checkpoints`
             random    offset                   a piece, in base64
erasures     user      null                     [owner in hex, time]

Without a new format, an event's key and body may each gain one last object, for fields such as its
value and its order, and a ranking's row may gain keys. Readers ignore what they do not know.

The format also has these logs. They are backed up and restored, and the first two are erased with
their user, but nothing writes to them yet.

users        user      the fields that it sets  [user, attributes]
visitors     user      [visitor, time]          [user, visitor, time]: a login
scenarios    scenario  version                  the scenario; a guard refuses an outdated write
sums         day       scenario                 the day's sums; a guard keeps them exact
"""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

from orjson import dumps, loads

from nextrank.live.stores.base import OWNER_BYTES, PERSONAL, Log, Owned, Record
from nextrank.schema.items import ItemData, ItemText
from nextrank.schema.values import read_attributes

CLOCK_SKEW_S = 10.0  # a time further ahead than this is in the future


class Event(NamedTuple):
    user_id: str
    item_id: str
    time: float
    type: str | None
    ranking_id: str | None = None


def owner_of(some_id: str) -> bytes:
    """A digest, so that an erased user can be recognised without keeping their id."""
    return blake2b(some_id.encode(), digest_size=OWNER_BYTES).digest()


def whole_microseconds(time: float) -> float:
    """So that every spelling of an instant is one number."""
    return round(time * 1e6) / 1e6


def event_record(
    user_id: str, item_id: str, time: float, kind: str | None = None, ranking_id: str | None = None
) -> Record:
    body = (user_id, item_id, time, kind, ranking_id)
    return Record(Log.EVENTS, owner_of(user_id), dumps(body[1:4]), dumps(body))


def item_record(item_id: str, item: ItemData | None) -> Record:
    """A change replaces an earlier one of the same fields, so stock updates do not pile up."""
    if item is None:
        return Record(Log.ITEMS, owner_of(item_id), b"null", dumps([item_id]))
    fields = [*(name for name, text in item.text._asdict().items() if text), *item.attributes]
    body = dumps([item_id, item.text[:], dict(item.attributes)])
    return Record(Log.ITEMS, owner_of(item_id), dumps(sorted(fields)), body)


def read_item(body: list[Any]) -> tuple[str, ItemData | None]:
    if len(body) == 1:
        return body[0], None
    item_id, (title, main_category, categories, description), attributes = body
    text = ItemText(title, main_category, tuple(categories), description)
    return item_id, ItemData(text, read_attributes(attributes))


def receipt_record(request: bytes, time: float) -> Record:
    return Record(Log.RECEIPTS, request, b"null", dumps(time))


def erasure_of(owner: bytes, time: float) -> tuple[Record, list[Owned]]:
    """Return the record that a user's erasure adds, and what it erases."""
    record = Record(Log.ERASURES, owner, b"null", dumps([owner.hex(), time]))
    return record, [(log, owner) for log in PERSONAL]


def is_erased_event(record: Record, erased: Mapping[bytes, float]) -> bool:
    """Say whether the record is an event that is dated no later than its user's erasure."""
    return record.log == Log.EVENTS and loads(record.key)[1] <= erased.get(record.owner, -1)


def read_erasures(bodies: list[Any]) -> dict[bytes, float]:
    return {bytes.fromhex(owner): time for owner, time, *_ in bodies}
