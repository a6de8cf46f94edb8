"""Defines what a caller can tell the service about people, once it has been read."""

import math
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

from nextrank.schema.columns import Entries
from nextrank.schema.event_types import BY_NAME
from nextrank.schema.items import NO_ATTRIBUTES, Attributes
from nextrank.schema.values import MOST_VALUE, read_number

LONGEST_NAME = 512  # characters of a type, a query, a ranking's id or an attribute's name
MOST_ATTRIBUTES = 100  # of one user in one write
MONEY_DIGITS = 6


class Event(NamedTuple):
    key: str  # of its user, or else of its visitor
    item_id: str
    time: float
    type: str | None = None
    ranking_id: str | None = None
    quantity: float | None = None  # this and `value` are sizes: a return's are not negative
    value: float | None = None
    order_id: str | None = None
    query: str | None = None
    anonymous_id: str | None = None  # only beside a user's key


class Profile(NamedTuple):
    """A profile changes someone's attributes, and with both ids it is a login too."""

    key: str
    time: float
    attributes: Attributes = NO_ATTRIBUTES  # MISSING removes one
    anonymous_id: str | None = None  # only beside a user's key


def events_of(key: str, history: Entries, queries: Iterable[str | None] = ()) -> Iterator[Event]:
    """Return a stored history as events. Those of a log without times have NaN."""
    none = repeat(None)
    times = repeat(math.nan) if history.times is None else (history.times * 1e6).round() / 1e6
    details = *history.sizes(), history.orders or none, queries or none
    return map(
        Event, repeat(key), history.ids, map(float, times), history.types or none, none, *details
    )


def line_value(kind: str | None, quantity: float | None, price: float | None) -> float | None:
    """Return quantity times price. A purchase that gives no quantity is of one."""
    if quantity is None and kind and BY_NAME.of(kind).is_purchase:
        quantity = 1
    if quantity is None or price is None or not 0 <= quantity * price <= MOST_VALUE:
        return None
    return round(quantity * price, MONEY_DIGITS)


def price_of(attributes: Attributes) -> float | None:
    prices = (value for name, value in attributes.items() if name.strip().lower() == "price")
    return read_number(next(prices, None))


def with_lines_added(events: Iterable[Event]) -> list[Event]:
    """Return the events with those of one key, item, time, type and order as one.

    Copies count once. Lines that differ, such as two sizes of one product, add up.
    """
    lines: dict[object, dict[object, Event]] = {}
    for event in events:
        alike = lines.setdefault((event[:4], event.order_id), {})
        alike.setdefault((event.quantity, event.value), event)
    return [added_up(list(alike.values())) for alike in lines.values()]


def added_up(lines: list[Event]) -> Event:
    """Return the first line with the quantity and the value of all."""
    if len(lines) == 1:
        return lines[0]
    quantities = [line.quantity for line in lines if line.quantity is not None]
    values = [line.value for line in lines if line.value is not None]
    return lines[0]._replace(
        quantity=round(sum(quantities), MONEY_DIGITS) if quantities else None,
        value=round(sum(values), MONEY_DIGITS) if values else None,
    )
