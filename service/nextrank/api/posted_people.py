"""Reads the bodies of POST /events and POST /users."""

from typing import Annotated, Any, NotRequired

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from nextrank.api.batches import Batch, Id, Name, OptionalId, Time
from nextrank.data.typed_values import as_its_column
from nextrank.live.doubts import Doubts
from nextrank.live.records import whole_microseconds
from nextrank.schema.event_types import TypeMeanings, type_by_sign
from nextrank.schema.ids import key_of_ids, read_id, read_order_id
from nextrank.schema.items import LONGEST_ID, MISSING, Value
from nextrank.schema.spelling import plain_name
from nextrank.schema.times import read_times
from nextrank.schema.values import MOST_QUANTITY, MOST_VALUE, read_number
from nextrank.schema.writes import LONGEST_NAME, MOST_ATTRIBUTES, Event, Profile

Amount = int | float | str | None
DATES_AS_NUMBERS = 1970_01_01, 2100_12_31
DETAILS = frozenset({"quantity", "value", "order_id", "query"})


@with_config(strict=True, extra="forbid")
class PostedEvent(TypedDict):
    """It needs `user_id`, `anonymous_id` or both, which links them. `time` is now unless given.

    `value` is the whole line's money. `ranking_id` is that of the ranking that showed the item.
    """

    user_id: NotRequired[OptionalId]
    anonymous_id: NotRequired[OptionalId]
    item_id: Id
    time: NotRequired[Time]
    type: NotRequired[Name | None]
    ranking_id: NotRequired[Name | None]
    quantity: NotRequired[Amount]
    value: NotRequired[Amount]
    order_id: NotRequired[OptionalId]
    query: NotRequired[Name | None]


class PostedUser(BaseModel):
    """It needs `id`, `anonymous_id` or both, which links them. Any other key is an attribute."""

    model_config = ConfigDict(strict=True, extra="allow")

    id: OptionalId = None
    anonymous_id: OptionalId = None
    time: Time = None
    unset: Annotated[list[Name], Field(description="Attributes to remove.")] | None = None


def posted_events(
    batch: Batch[PostedEvent], body: bytes, arrived: float, meanings: TypeMeanings, doubts: Doubts
) -> tuple[list[Event], int]:
    """Return the usable events and the number sent. Those without a time are given `arrived`."""
    sent, events = batch.read(body), []
    times = _times(batch, [event.get("time") for event in sent], arrived, doubts)
    for at, (posted, time) in enumerate(zip(sent, times, strict=True)):
        user_id, visitor = posted.get("user_id"), posted.get("anonymous_id")
        key, visitor = _who(batch, at, "user_id", user_id, visitor, doubts)
        if (item_id := read_id(posted["item_id"])) is None:
            _note_placeholder(batch, at, "item_id", posted["item_id"], doubts, key is not None)
        kind, ranking_id = (
            (posted.get("type") or "").strip() or None,
            posted.get("ranking_id") or None,
        )
        event = Event(key or "", item_id or "", time, kind, ranking_id, anonymous_id=visitor)
        if not DETAILS.isdisjoint(posted):
            event = _with_details(batch, at, event, posted, meanings)
        if key and item_id:
            events.append(event)
    return events, len(sent)


def posted_profiles(
    batch: Batch[PostedUser], body: bytes, arrived: float, doubts: Doubts
) -> list[Profile]:
    sent, profiles = batch.read(body), []
    times = _times(batch, [user.time for user in sent], arrived, doubts)
    for at, (user, time) in enumerate(zip(sent, times, strict=True)):
        fields = user.model_extra or {}
        user_id = _take(fields, "userid") if user.id is None else user.id
        device = _take(fields, "anonymousid") if user.anonymous_id is None else user.anonymous_id
        key, visitor = _who(batch, at, "id", user_id, device, doubts)
        attributes: dict[str, Value] = dict.fromkeys(user.unset or (), MISSING)
        for name, each in fields.items():
            if len(name) > LONGEST_NAME or len(str(each)) > LONGEST_ID:
                limits = f"{LONGEST_NAME} characters in its name and {LONGEST_ID} in its value"
                raise batch.refusal(at, name, f"may have up to {limits}")
            value = batch.attribute(at, name, each)
            if value is not None and (value := as_its_column(name, value, ())) is not None:
                attributes[name] = value
            elif name not in attributes:
                message = "is empty, so any stored value stays. To remove it, name it in `unset`."
                doubts.note("empty_value", f"{batch.place(at, name)} {message}")
        if len(attributes) > MOST_ATTRIBUTES:
            raise batch.refusal(at, "id", f"has over {MOST_ATTRIBUTES} attributes")
        if key:
            profiles.append(Profile(key, time, attributes, visitor))
    return profiles


def _take(fields: dict[str, Any], name: str) -> object:
    """Remove and return the field that a file's header would have spelt in any such way."""
    key = next((key for key in fields if plain_name(key[:LONGEST_NAME]) == name), None)
    return None if key is None else fields.pop(key)


def _times(batch: Batch[Any], sent: list[Any], arrived: float, doubts: Doubts) -> list[float]:
    times = read_times([arrived if time is None else time for time in sent])
    if len(unread := np.flatnonzero(~(times >= 0))):
        raise batch.refusal(int(unread[0]), "time")
    if len(odd := np.flatnonzero((times >= DATES_AS_NUMBERS[0]) & (times <= DATES_AS_NUMBERS[1]))):
        message = "is read as seconds since 1970. Write a date with hyphens."
        doubts.note("doubtful_time", f"{batch.place(odd[0], 'time')} {message}", len(odd))
    return list(map(whole_microseconds, times.tolist()))


def _who(
    batch: Batch[Any], at: int, field: str, sent_user: object, sent_visitor: object, doubts: Doubts
) -> tuple[str | None, str | None]:
    """Return the entry's key, or None if it is to be skipped, and the visitor that it links."""
    user_id = read_id(sent_user)
    visitor = None if sent_visitor is None else read_id(sent_visitor)
    if user_id is None and visitor is None:
        given = {field: sent_user, "anonymous_id": sent_visitor}
        name = next(
            (n for n, sent in given.items() if isinstance(sent, str) and sent.strip()), None
        )
        if name is None and sent_user is None:
            raise batch.refusal(at, field, "is required, unless there is an `anonymous_id`")
        if name is None:
            raise batch.refusal(at, field)
        _note_placeholder(batch, at, name, given[name], doubts)
    elif user_id and user_id.endswith(".0") and user_id[:-2].isdecimal():
        message = f"is {user_id!r}, and so another user than {user_id[:-2]!r}."
        doubts.note("doubtful_id", f"{batch.place(at, field)} {message}")
    return key_of_ids(user_id, visitor), visitor if user_id else None


def _note_placeholder(
    batch: Batch[Any], at: int, field: str, sent: object, doubts: Doubts, counts: bool = True
) -> None:
    message = f"{batch.place(at, field)} is {sent!r}, which is no id, so that entry was skipped."
    doubts.note("placeholder_id", message, counts)


def _with_details(
    batch: Batch[PostedEvent], at: int, event: Event, posted: PostedEvent, meanings: TypeMeanings
) -> Event:
    quantity = _amount(batch, at, "quantity", posted.get("quantity"), MOST_QUANTITY)
    value = _amount(batch, at, "value", posted.get("value"), MOST_VALUE)
    kind = type_by_sign(event.type, quantity)
    if value is not None and value < 0 and not meanings.of(kind).negative:
        raise batch.refusal(at, "value")
    return event._replace(
        type=kind,
        quantity=quantity and abs(quantity),
        value=value and abs(value),
        order_id=read_order_id(posted.get("order_id")),
        query=(posted.get("query") or "").strip() or None,
    )


def _amount(
    batch: Batch[PostedEvent], at: int, field: str, sent: Amount, most: float
) -> float | None:
    if sent is None or sent == "":
        return None
    if (number := read_number(sent)) is None or abs(number) > most:
        raise batch.refusal(at, field)
    return number
