"""What is written to the store's logs. Any change makes a new format version, but for a new key
in a ranking's row, which readers must not count on.

Log       Owner   Key                      Body
events    user    [item, time, type]       [user, item, time, type, ranking id]
shown     user    ranking id               [worker, time, ids]
rankings  user    [ranking id, time]       a row of rankings.jsonl, without `targets`
items     item    the fields that it sets  [id, text, attributes], or [id] once deleted
erasures  user    null                     [owner in hex, time]
"""

from hashlib import blake2b
from typing import Any, NamedTuple

from orjson import dumps

from nextrank.live.stores.base import OWNER_BYTES, Log, Record
from nextrank.schema.items import ItemData, ItemText
from nextrank.schema.values import read_attributes

CLOCK_SKEW_S = 10.0  # a time further ahead than this is in the future
PERSONAL = (Log.EVENTS, Log.SHOWN, Log.RANKINGS)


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


def erasure_record(owner: bytes, time: float) -> Record:
    return Record(Log.ERASURES, owner, b"null", dumps([owner.hex(), time]))


def read_erasures(bodies: list[Any]) -> dict[bytes, float]:
    return {bytes.fromhex(owner): time for owner, time in bodies}
