"""Checks a request's lists of items and turns them into columns.

It works on a column at a time, because checking an object for each of a thousand events would take
longer than ranking them.
"""

from itertools import chain, compress
from typing import Annotated, Any

import numpy as np
from msgspec import Struct
from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationInfo

from nextrank.backends.base import Notice
from nextrank.errors import RequestError
from nextrank.schema.columns import QUANTITY, Entries
from nextrank.schema.event_types import type_by_sign
from nextrank.schema.ids import read_order_id
from nextrank.schema.items import LONGEST_ID, ItemText
from nextrank.schema.times import TIME_FORMATS, read_times
from nextrank.schema.values import (
    LARGEST_INTEGER,
    MOST_QUANTITY,
    MOST_VALUE,
    read_attributes,
    read_number,
)
from nextrank.text.cleaning import clean_item
from nextrank.text.messages import some_names

NULL = type(None)
LIMIT_CODES = {"candidates": "too_many_candidates", "history": "history_too_long"}
AN_ITEM = "an id (a string or a whole number), or an object with `id` or `title`"
CATEGORIES = "a list of strings, or one string"
Objects = list[dict[str, Any]]


class Candidate(BaseModel):
    """Needs `id` or `title`. Any other key is an attribute. What is sent wins over the catalog."""

    model_config = ConfigDict(extra="allow")

    id: str | int | None = Field(None, description="Without it, the title is the id.")
    title: str | None = None
    main_category: str | None = None
    categories: list[str] | str | None = None
    description: str | None = None


class HistoryItem(Candidate):
    """As a candidate, with the fields of an event."""

    time: float | str | None = Field(None, description=TIME_FORMATS)
    type: Any = Field(None, description="A string, such as `purchase`.")
    quantity: Any = Field(None, description="A number; a negative one makes it a return.")
    value: Any = Field(None, description="The whole line's money.")
    order_id: Any = Field(None, description="Events with the same one are a basket.")


class PlainEvent(Struct, forbid_unknown_fields=True, gc=False):
    """Holds a history item that has no text and no attributes."""

    id: str
    time: Any = None
    type: str | None = None
    quantity: float | None = None
    value: float | None = None
    order_id: str | None = None


def list_field(name: str, limit: int) -> Any:
    """Return the annotation of `history` or `candidates`. The models above only document it."""

    def read(sent: object, info: ValidationInfo[EntryReader]) -> Entries | None:
        if sent is None and name == "history":
            return None
        if type(sent) is not list:
            raise ValueError(f"`{name}`: Input should be a valid list.")
        if len(sent) > limit:
            message = f"`{name}` has more than the limit of {limit} items."
            raise RequestError(message, code=LIMIT_CODES[name])
        entries = info.context.read(name, sent)
        if max(map(len, entries.ids), default=0) > LONGEST_ID:
            _refuse_long_ids(name, entries)
        return entries

    documented: dict[str, Any] = {
        "history": Annotated[list[str | int | HistoryItem], Field(max_length=limit)] | None,
        "candidates": Annotated[list[str | int | Candidate], Field(max_length=limit)],
    }
    return Annotated[Any, PlainValidator(read, documented[name])]


class EntryReader:
    """Reads one request's lists, and empties their objects as it goes."""

    def __init__(self) -> None:
        self.keys: dict[str, bool] = {}  # each attribute, and whether its values could be read
        self.warnings: list[Notice] = []

    def read(self, name: str, sent: list[Any]) -> Entries:
        """Return the list as columns, or raise a ValueError that names the first bad item."""
        if _are_strings(sent):
            return Entries(sent)
        if type(sent[0]) is PlainEvent:
            entries, types = Entries([each.id for each in sent]), [each.type for each in sent]
            entries.types = types if any(types) else None
            self._read_times([each.time for each in sent], entries)
            amounts = [each.quantity for each in sent], [each.value for each in sent]
            return _with_details(entries, *amounts, [each.order_id for each in sent])
        if set(map(type, sent)) != {dict}:
            _check(sent, (str, int, dict), f"`{name}[%d]` must be {AN_ITEM}.")
            sent = [entry if type(entry) is dict else {"id": entry} for entry in sent]
        entries = Entries(_popped(sent, "id"))
        if name == "history":
            self._read_times(_popped(sent, "time"), entries)
        details: list[list[Any]] = []
        if any(sent):
            if name == "history":
                if any(types := _popped(sent, "type")):
                    entries.types = types if _are_strings(types) else list(map(_event_type, types))
                details = [_numbers(sent, "quantity"), _numbers(sent, "value")]
                details.append(_popped(sent, "order_id"))
            keys = dict.fromkeys(chain.from_iterable(sent), True)
            if not keys.keys().isdisjoint(ItemText._fields):
                keys = {key: True for key in keys if key not in ItemText._fields}
                _read_texts(name, sent, entries)
            if keys:
                self.keys = self.keys | keys | self.keys  # in the order met, and False stays
                self._read_attributes(sent, entries)
        entries.ids = _as_ids(name, entries.ids)
        return _with_details(entries, *details) if details else entries

    def _read_times(self, sent: list[Any], entries: Entries) -> None:
        if sent[0] is None and sent.count(None) == len(sent):
            return
        entries.times = read_times(sent)
        if absent := np.isnan(entries.times).nonzero()[0].tolist():
            _check(
                sent, (str, int, float, NULL), "`history[%d].time` must be a number or a string."
            )
        if unread := [str(sent[place]) for place in absent if sent[place] is not None]:
            message = (
                f"{len(unread)} of the history's times cannot be read, and count as absent: "
                f"{some_names(unread)}. Send ISO 8601 or an epoch."
            )
            self.warnings.append(Notice("unreadable_time", message))

    def _read_attributes(self, sent: Objects, entries: Entries) -> None:
        values = list(chain.from_iterable(map(dict.values, sent)))
        are_plain = (v if type(v) is str else abs(v) < LARGEST_INTEGER for v in values)
        if set(map(type, values)) <= {bool, int, float, str} and all(are_plain):
            entries.attributes = {place: fields for place, fields in enumerate(sent) if fields}
            return
        for place, fields in enumerate(sent):
            if attributes := read_attributes(fields):
                entries.attributes[place] = attributes
            if len(attributes) < len(fields):
                self.keys |= {
                    key: False for key in fields.keys() - attributes.keys() if fields[key]
                }


def _with_details(
    entries: Entries, quantities: list[Any], values: list[Any], orders: list[Any]
) -> Entries:
    if min(quantities.count(None), values.count(None)) < len(entries):
        amounts = np.array([quantities, values], np.float64).T
        for at in np.flatnonzero(amounts[:, QUANTITY] < 0).tolist():
            entries.types = entries.types or [None] * len(entries)
            entries.types[at] = type_by_sign(entries.types[at], -1)
        sizes = np.abs(amounts, order="C")
        entries.amounts = np.where(sizes <= (MOST_QUANTITY, MOST_VALUE), sizes, np.nan)
    if any(orders):
        read = {sent: read_order_id(sent) for sent in set(map(str, filter(None, orders)))}
        entries.orders = [read[str(sent)] if sent else None for sent in orders]
    return entries.in_baskets()


def _numbers(sent: Objects, key: str) -> list[float | None]:
    """Take the numbers under this key. Any other value stays, as an attribute."""
    numbers = [read_number(entry[key]) if key in entry else None for entry in sent]
    for entry in compress(sent, (number is not None for number in numbers)):
        del entry[key]
    return numbers


def _read_texts(name: str, sent: Objects, entries: Entries) -> None:
    columns = {field: _popped(sent, field) for field in ItemText._fields}
    for field, values in columns.items():
        expected = "a string"
        if field == "categories":
            expected = CATEGORIES
            values = ["" if type(v) is list and set(map(type, v)) <= {str} else v for v in values]
        _check(values, (str, NULL), f"`{name}[%d].{field}` must be {expected}.")
    texts = map(clean_item, *columns.values())
    entries.texts = {place: text for place, text in enumerate(texts) if any(text)}
    for place, title in enumerate(columns["title"]):
        if entries.ids[place] is None and title and title.strip():
            entries.ids[place] = title


def _as_ids(name: str, ids: list[Any]) -> list[str]:
    if _are_strings(ids):
        return ids
    _check(ids, (str, int, NULL), f"`{name}[%d].id` must be a string or a whole number.")
    _check(ids, (str, int), f"`{name}[%d]` needs an `id`, or a `title` that is not blank.")
    return list(map(str, ids))


def _refuse_long_ids(name: str, entries: Entries) -> None:
    """Refuse an id beyond the limit, unless it is a title that stands in for one."""
    for place, item_id in enumerate(entries.ids):
        if len(item_id) > LONGEST_ID and place not in entries.texts:
            raise ValueError(f"`{name}[{place}]` has an id of more than {LONGEST_ID} characters.")


def _event_type(sent: object) -> str | None:
    return str(sent) if type(sent) in (str, int) else None


def _are_strings(values: list[Any]) -> bool:
    try:
        "".join(values)  # several times as fast as asking each for its type
    except TypeError:
        return False
    return True


def _popped(sent: Objects, key: str) -> list[Any]:
    return [entry.pop(key, None) for entry in sent]


def _check(values: list[Any], allowed: tuple[type, ...], message: str) -> None:
    """Raise `message`, filled in with the place of the first value of another type."""
    if not set(map(type, values)).issubset(allowed):
        raise ValueError(message % [type(value) in allowed for value in values].index(False))
