"""Reads the messages of Segment's tracking API, whether they are posted or come in an export."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from nextrank.schema.event_types import BY_NAME, PURCHASE, RETURN, type_by_sign, type_key
from nextrank.schema.ids import key_of_ids, read_id, read_order_id
from nextrank.schema.items import LONGEST_ID, MISSING, Attributes, Value
from nextrank.schema.spelling import plain_name
from nextrank.schema.times import read_time
from nextrank.schema.values import MOST_QUANTITY, MOST_VALUE, read_amount, read_number, read_value
from nextrank.schema.writes import (
    LONGEST_NAME,
    MOST_ATTRIBUTES,
    Event,
    Profile,
    added_up,
    line_value,
)

CALLS = ("track", "identify", "alias", "page", "screen", "group")
# The names of the e-commerce spec, and those of its first version.
EVENT_TYPES = {
    **dict.fromkeys(("Product Viewed", "Viewed Product"), "view"),
    **dict.fromkeys(("Product Clicked", "Clicked Product"), "click"),
    **dict.fromkeys(("Product Added", "Added Product"), "cart"),
    **dict.fromkeys(("Order Completed", "Completed Order"), PURCHASE),
    **dict.fromkeys(("Order Refunded", "Refunded Order", "Order Cancelled"), RETURN),
}
ITEM_KEYS = ("product_id", "sku", "id")
MOST_PRODUCTS = 1000
LONGEST_KEY = 64
UNMAPPED = "unmapped_event"
REASONS = {
    "not_a_message": f"a `type` that is none of {', '.join(CALLS)}",
    "no_user": "no usable `userId` or `anonymousId`",
    "bad_time": "a `timestamp` that is not ISO 8601, from 1970 on",
    UNMAPPED: "an event that no type is set for",
    "no_product": "no usable product id",
    "too_many_products": f"more than {MOST_PRODUCTS} products",
    "bad_amount": "a price or a quantity that is not a number within the limits, and was left out",
    "unknown_order": "a refund without products, of an order that is not known",
    "bad_trait": f"a trait beyond the first {MOST_ATTRIBUTES}, or too long, which was left out",
}
Fields = dict[str, Any]


class Message(NamedTuple):
    events: tuple[Event, ...] = ()
    profile: Profile | None = None
    refund: Event | None = None  # of a whole order, so it has no item yet
    problem: str | None = None  # one of REASONS. What the message still has can be used
    name: str | None = None  # of a `track` call's event

    @property
    def lines(self) -> int:
        """Count what the message costs of a batch's limit and of a key's rate."""
        return max(len(self.events), 1)

    @property
    def is_skipped(self) -> bool:
        return self.problem not in (None, "bad_trait") and not self.events

    def at(self, time: float) -> "Message":
        return self._replace(
            events=tuple(event._replace(time=time) for event in self.events),
            profile=self.profile and self.profile._replace(time=time),
            refund=self.refund and self.refund._replace(time=time),
        )


class SegmentReader:
    def __init__(self, event_types: Mapping[str, str], item_key: str | None = None) -> None:
        """`event_types` adds to EVENT_TYPES, and an empty type turns an event off."""
        pairs = (*EVENT_TYPES.items(), *event_types.items())
        self._types = {type_key(name): kind.strip() for name, kind in pairs}
        self._item_keys = [plain_name(key) for key in ([item_key] if item_key else ITEM_KEYS)]

    def type_of(self, event_name: str) -> str | None:
        return self._types.get(type_key(event_name[:LONGEST_NAME])) or None

    def read(self, message: Fields, time: float | None) -> Message:
        """Read a message that `fields_of` gave. `time` is None if its own is unreadable."""
        if (call := (_text(message.get("type")) or "").lower()) not in CALLS:
            return Message(problem="not_a_message")
        user_id = _id(message.get("userid"))
        visitor = _id(message.get("previousid" if call == "alias" else "anonymousid"))
        if (key := key_of_ids(user_id, visitor)) is None:
            return Message(problem="no_user")
        if time is None or time < 0:
            return Message(problem="bad_time")
        profile = Profile(key, time, anonymous_id=visitor if user_id else None)
        if call == "identify":
            sent = message.get("traits") or fields_of(message.get("context")).get("traits")
            traits, is_whole = _traits(sent)
            problem = None if is_whole else "bad_trait"
            return Message(profile=profile._replace(attributes=traits), problem=problem)
        found = self._track(message, profile) if call == "track" else Message()
        return found._replace(
            profile=profile if profile.anonymous_id else None, name=_text(message.get("event"))
        )

    def _track(self, message: Fields, who: Profile) -> Message:
        name, properties = message.get("event"), fields_of(message.get("properties"))
        if not (kind := isinstance(name, str) and self.type_of(name)):
            return Message(problem=UNMAPPED)
        shared = Event(
            who.key,
            "",
            who.time,
            kind,
            _text(properties.get("rankingid")),
            order_id=_id(read_order_id(properties.get("orderid"))),
            query=_text(properties.get("query")),
            anonymous_id=who.anonymous_id,
        )
        listed = properties.get("products")
        if not (isinstance(listed, list) and listed):
            listed = [properties]
        if len(listed) > MOST_PRODUCTS:
            return Message(problem="too_many_products")
        # Entries that differ, if only in their size or SKU, are lines of their own and add up.
        products = {repr(fields): fields for fields in map(fields_of, listed)}.values()
        lines, by_item = [self._line(product, shared) for product in products], defaultdict(list)
        for event in filter(None, (event for event, _ in lines)):
            by_item[event.item_id, event.type].append(event)
        events = tuple(map(added_up, by_item.values()))
        is_refund = shared.order_id and BY_NAME.of(kind).negative
        if is_refund and not events and listed[0] is properties:
            return Message(refund=shared)
        return Message(events, problem=next((problem for _, problem in lines if problem), None))

    def _line(self, product: Fields, shared: Event) -> tuple[Event | None, str | None]:
        if not (item_id := next(filter(None, map(_id, map(product.get, self._item_keys))), None)):
            return None, "no_product"
        sent = product.get("quantity"), product.get("price")
        quantity, price = map(_amount, sent, (MOST_QUANTITY, MOST_VALUE))
        kind = type_by_sign(shared.type, read_number(sent[0]))
        if (read_number(sent[1]) or 0) < 0 and not BY_NAME.of(kind).negative:
            price = None  # a discount line
        event = shared._replace(
            item_id=item_id,
            type=kind,
            ranking_id=_text(product.get("rankingid")) or shared.ranking_id,
            quantity=quantity,
            value=line_value(kind, quantity, price),
        )
        lost = (quantity is None and sent[0] is not None) or (price is None and sent[1] is not None)
        return event, "bad_amount" if lost else None


def fields_of(sent: object) -> Fields:
    """Return an object's fields under plain names, as SDKs write `productId` and `product_id`."""
    pairs = sent.items() if isinstance(sent, dict) else ()
    return {plain_name(key): v for key, v in pairs if len(key) <= LONGEST_KEY and v is not None}


def own_time(message: Fields) -> float | None:
    """Return when the message says that it happened. NaN means that it does not say."""
    sent = message.get("timestamp") or message.get("originaltimestamp")
    return math.nan if sent is None else read_time(sent)


def _id(sent: object) -> str | None:
    return found if (found := read_id(sent)) and len(found) <= LONGEST_ID else None


def _text(sent: object) -> str | None:
    return (sent.strip()[:LONGEST_NAME] or None) if isinstance(sent, str) else None


def _amount(sent: object, most: float) -> float | None:
    return None if math.isnan(amount := read_amount(sent, most)) else amount


def _traits(sent: object) -> tuple[Attributes, bool]:
    """Return the traits as attributes, and whether all of them fitted. A null removes one."""
    found = dict(_flattened(sent, "", 2))
    fitting = [
        (name, value)
        for name, value in found.items()
        if len(name) <= LONGEST_NAME and len(str(value)) <= LONGEST_ID
    ][:MOST_ATTRIBUTES]
    return dict(fitting), len(fitting) == len(found)


def _flattened(sent: object, prefix: str, depth: int) -> Iterator[tuple[str, Value]]:
    for name, each in sent.items() if isinstance(sent, dict) and depth else ():
        if isinstance(each, dict):
            yield from _flattened(each, f"{prefix}{name}.", depth - 1)
        elif (value := MISSING if each is None else read_value(each)) is not None:
            yield prefix + name, value
