"""Defines what is written to the store's logs, in format 3.

A person is a user or a visitor, under the key that `schema.ids` gives them.

Log          Owner     Key                       Body
events       person    [item, time, type, order] [person, item, time, type, ranking id, details]
shown        person    ranking id                [worker, time, ids]
rankings     person    [ranking id, time]        a row of rankings.jsonl, without `targets`
users        person    the fields that it sets   [person, attributes, time]; [] removes a value
visitors     visitor   [user, time]              [visitor, user, time]: a login
             user      [visitor, day]            [user, visitor, time]: where to look for logins
items        item      [its fields, lists]       [id, text, attributes, {unset, lists, time}]
             item      null                      [id, {time}] once deleted
             random    null                      {"listed": ids}, in the order that they first came
receipts     request   null                      the time that its undated events were given
             message   null                      [its time, a digest of what it said]
checkpoints  bundle    null                      a header; see `checkpoints`
             random    offset                    a piece, in base64
erasures     person    null                      [owner in hex, time]
scenarios    scenario  version                   a `ScenarioVersion`
sums         sheet     [merges, n, is merged]    a part of the sheet; see `sheets`
             progress  null                      how far the logs have been summed; see `progress`
ledger       person    null                      an `Account`; see `outcomes.ledger`
             person    ranking id                an `Impression`
             ranking   0                         the owner of its impression, in hex

An event's `details` are an object, and so is its `order`, if it has one. Format 1 has neither,
nor an item's last object, and may have padded ids. Format 2 has no ledger. Without a new format,
those objects and a ranking's row may gain keys. Readers ignore what they do not know.
"""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any

from orjson import dumps, loads

from nextrank.live.stores.base import OWNER_BYTES, PERSONAL, Log, Owned, Record
from nextrank.schema.activity import DAY
from nextrank.schema.catalog import Edit
from nextrank.schema.ids import trimmed_key, visitor_key
from nextrank.schema.items import MISSING, Attributes, ItemData, ItemText, ItemUpdate
from nextrank.schema.values import read_attributes, read_value
from nextrank.schema.writes import Event, Profile

CLOCK_SKEW_S = 10.0  # a time further ahead than this is in the future
DETAILS = Event._fields[5:]
NO_DETAILS = (None,) * len(DETAILS)
IN_ORDER = "in_order"  # a detail of events that share a time only because they came undated

Body = Sequence[Any]


def owner_of(some_id: str) -> bytes:
    """Return a digest, so that an erased user can be recognised without keeping their id."""
    return blake2b(some_id.encode(), digest_size=OWNER_BYTES).digest()


def whole_microseconds(time: float) -> float:
    """Round a time, so that every spelling of an instant is one number."""
    return round(time * 1e6) / 1e6


def event_record(event: Event, in_order: bool = False) -> Record:
    key: Body = event[1:4]
    details: dict[str, object] = {IN_ORDER: True} if in_order else {}
    if event[5:] != NO_DETAILS:
        details |= {n: v for n, v in zip(DETAILS, event[5:], strict=True) if v is not None}
        key = (*key, {"order_id": event.order_id}) if event.order_id else key
    return Record(Log.EVENTS, owner_of(event.key), dumps(key), dumps((*event[:5], details)))


def keeps_its_order(body: Body) -> bool:
    """Say whether an event stays in order of arrival among those at its time, as in format 1."""
    return len(body) < 6 or IN_ORDER in body[5]


def read_event(body: Body) -> Event:
    key, item_id, time, kind, ranking_id, *more = body
    details = map(more[0].get, DETAILS) if more else NO_DETAILS
    return Event._make((trimmed_key(key), item_id.strip(), time, kind, ranking_id, *details))


def login_records(user_id: str, anonymous_id: str, time: float) -> tuple[Record, Record]:
    visitor = visitor_key(anonymous_id)
    return (
        Record(
            Log.VISITORS, owner_of(visitor), dumps([user_id, time]), dumps([visitor, user_id, time])
        ),
        Record(
            Log.VISITORS,
            owner_of(user_id),
            dumps([visitor, time // DAY]),
            dumps([user_id, visitor, time]),
        ),
    )


def attributes_record(profile: Profile) -> Record:
    body = dumps([profile.key, dict(profile.attributes), profile.time])
    return Record(Log.USERS, owner_of(profile.key), dumps(sorted(profile.attributes)), body)


def read_changed_attributes(sent: Mapping[str, Any]) -> Attributes:
    return {name: MISSING if (v := read_value(sent[name])) is None else v for name in sent}


def item_record(item_id: str, update: ItemUpdate, time: float) -> Record:
    """A change replaces an earlier one of the same fields, so stock updates do not pile up."""
    text, attributes, unset, lists = update
    body = [item_id, text[:], dict(attributes), {"unset": unset, "lists": lists, "time": time}]
    return Record(Log.ITEMS, owner_of(item_id), dumps([sorted(update.fields), lists]), dumps(body))


def deletion_of(item_id: str, time: float) -> tuple[Record, Owned]:
    """Return the record that an item's deletion adds, and what it erases."""
    owner = owner_of(item_id)
    return Record(Log.ITEMS, owner, b"null", dumps([item_id, {"time": time}])), (Log.ITEMS, owner)


def read_item(body: Body) -> tuple[str, Edit, float]:
    """Return an item's id, its edit and the time of that, which is 0 in format 1."""
    item_id = body[0].strip()
    if len(body) < 3:
        return item_id, None, body[1]["time"] if len(body) > 1 else 0
    _, (title, main_category, categories, description), attributes, *more = body
    item = (
        ItemText(title, main_category, tuple(categories), description),
        read_attributes(attributes),
    )
    if not more:
        return item_id, ItemData(*item), 0
    return item_id, ItemUpdate(*item, tuple(more[0]["unset"]), more[0]["lists"]), more[0]["time"]


def receipt_record(request: bytes, content: object) -> Record:
    return Record(Log.RECEIPTS, request, b"null", dumps(content))


def erasure_of(owner: bytes, time: float) -> tuple[Record, list[Owned]]:
    """Return the record that a person's erasure adds, and what it erases."""
    record = Record(Log.ERASURES, owner, b"null", dumps([owner.hex(), time]))
    return record, [(log, owner) for log in PERSONAL]


def is_from_before_erasure(record: Record, erased: Mapping[bytes, float]) -> bool:
    """Say whether the record is dated no later than the erasure of someone that it is about."""
    if record.log == Log.VISITORS:
        *people, time = loads(record.body)
        return any(time <= erased.get(owner_of(key), -1) for key in people)
    if record.owner not in erased or record.log not in (Log.EVENTS, Log.USERS):
        return False
    return bool(loads(record.body)[2] <= erased[record.owner])


def read_erasures(bodies: list[Any]) -> dict[bytes, float]:
    return {bytes.fromhex(owner): time for owner, time, *_ in bodies}
