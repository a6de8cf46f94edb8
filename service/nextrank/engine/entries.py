"""Turns a request's decoded lists into columns, a column at a time."""

from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np

from nextrank.backends.base import Notice
from nextrank.engine.event_columns import EventColumns
from nextrank.engine.request import some_names
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemText
from nextrank.schema.times import read_time_lines, read_times
from nextrank.schema.values import read_attributes
from nextrank.text.cleaning import clean_item

NULL = type(None)
Objects = list[dict[str, Any]]


class InvalidError(ValueError):
    """It gives no cause: the request's schema is asked for that."""


class EntryReader:
    """Reads one request's lists, and empties their objects as it goes."""

    def __init__(self, all_finite: bool) -> None:
        self._all_finite = all_finite  # whether the decoder has ruled out NaN and huge numbers
        self.keys: dict[str, bool] = {}  # each attribute, and whether its values could be read
        self.warnings: list[Notice] = []

    def read(self, sent: object, limit: int, is_history: bool) -> Entries:
        if type(sent) is EventColumns and sent.size <= limit:
            return self._read_events(sent)
        if type(sent) is not list or len(sent) > limit:
            raise InvalidError
        if _are_strings(sent):
            return Entries(sent)
        if _kinds(sent, str, int, dict) != {dict}:
            sent = [entry if type(entry) is dict else {"id": entry} for entry in sent]
        entries = Entries(_popped(sent, "id"))
        if is_history:
            self._read_times(_popped(sent, "time"), entries)
            entries.types = _event_types(_popped(sent, "type"))
        if any(sent):
            keys = dict.fromkeys(chain.from_iterable(sent), True)
            if not keys.keys().isdisjoint(ItemText._fields):
                keys = {key: True for key in keys if key not in ItemText._fields}
                _read_texts(sent, entries)
            if keys:
                self.keys = self.keys | keys | self.keys  # in the order met, and False stays
                self._read_attributes(sent, entries)
        entries.ids = _as_ids(entries.ids)
        return entries

    def _read_events(self, events: EventColumns) -> Entries:
        entries = Entries(_as_ids(events.decoded(events.ids)))
        if events.times.startswith(b'"'):
            with suppress(ValueError):
                entries.times = read_time_lines(events.times[1:] + b'"', b'","', events.size)
        if events.times and entries.times is None:
            self._read_times(events.decoded(events.times), entries)
        if events.types:
            entries.types = _event_types(events.decoded(events.types))
        return entries

    def _read_times(self, sent: list[Any], entries: Entries) -> None:
        if sent[0] is None and sent.count(None) == len(sent):
            return
        entries.times = read_times(sent)
        absent = [sent[place] for place in np.isnan(entries.times).nonzero()[0].tolist()]
        _kinds(absent, str, int, float, NULL)
        if unread := [str(time) for time in absent if time is not None]:
            message = (
                f"{len(unread)} of the history's times cannot be read, and count as absent: "
                f"{some_names(unread)}. Send ISO 8601 or an epoch."
            )
            self.warnings.append(Notice("unreadable_time", message))

    def _read_attributes(self, sent: Objects, entries: Entries) -> None:
        values = list(chain.from_iterable(map(dict.values, sent)))
        kinds = set(map(type, values))
        has_blank = str in kinds and "" in values
        if self._all_finite and kinds <= {bool, int, float, str} and not has_blank:
            entries.attributes = {place: fields for place, fields in enumerate(sent) if fields}
            return
        for place, fields in enumerate(sent):
            if attributes := read_attributes(fields):
                entries.attributes[place] = attributes
            if len(attributes) < len(fields):
                self.keys |= {
                    key: False for key in fields.keys() - attributes.keys() if fields[key]
                }


def _event_types(sent: list[Any]) -> list[str | None] | None:
    if not any(sent):
        return None
    if _are_strings(sent):
        return sent
    return [str(kind) if type(kind) in (str, int) else None for kind in sent]


def _read_texts(sent: Objects, entries: Entries) -> None:
    columns = [_popped(sent, field) for field in ItemText._fields]
    titles, main_categories, categories, descriptions = columns
    _kinds(titles + main_categories + descriptions, str, NULL)
    _kinds(categories, str, list, NULL)
    _kinds([name for names in categories if type(names) is list for name in names], str)
    texts = map(clean_item, *columns)
    entries.texts = {place: text for place, text in enumerate(texts) if any(text)}
    for place, title in enumerate(titles):
        if entries.ids[place] is None and title and title.strip():
            entries.ids[place] = title


def _popped(sent: Objects, key: str) -> list[Any]:
    return list(map(dict.pop, sent, repeat(key), repeat(None)))


def _kinds(values: list[Any], *allowed: type) -> set[type]:
    kinds = set(map(type, values))
    if not kinds.issubset(allowed):
        raise InvalidError
    return kinds


def _as_ids(ids: list[Any]) -> list[str]:
    if _are_strings(ids):
        return ids
    _kinds(ids, str, int)
    return list(map(str, ids))


def _are_strings(values: list[Any]) -> bool:
    try:
        "".join(values)  # several times as fast as asking each for its type
    except TypeError:
        return False
    return True
