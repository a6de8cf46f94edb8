"""Holds a request's lists as columns: `Entries` as they were sent, and `Items` once looked up."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar, overload

import numpy as np

from nextrank.numeric.arrays import Bools, Ints, Times
from nextrank.schema.items import NO_ATTRIBUTES, NO_ROW, Attributes, ItemText, Mention

T = TypeVar("T")
Places = Sequence[int] | Ints | slice
Computed = dict[Hashable, dict[ItemText, Any]]


@dataclass(slots=True)
class Entries:
    """Entries are items as sent. Texts and attributes are keyed by place, where any were sent."""

    ids: list[str]
    texts: dict[int, ItemText] = field(default_factory=dict)
    attributes: dict[int, Attributes] = field(default_factory=dict)
    times: Times | None = None  # None if no entry has one
    types: list[str | None] | None = None  # likewise

    @classmethod
    def of(cls, entries: Sequence[str | Mention]) -> "Entries":
        spelt = {at: entry for at, entry in enumerate(entries) if not isinstance(entry, str)}
        made = cls(
            [entry if isinstance(entry, str) else entry.id for entry in entries],
            {at: entry.text for at, entry in spelt.items() if any(entry.text)},
            {at: entry.attributes for at, entry in spelt.items() if entry.attributes},
        )
        if any(entry.time is not None for entry in spelt.values()):
            made.times = np.array([getattr(entry, "time", None) for entry in entries], np.float64)
        if any(entry.type is not None for entry in spelt.values()):
            made.types = [getattr(entry, "type", None) for entry in entries]
        return made

    def __len__(self) -> int:
        return len(self.ids)


class Stored(Protocol):
    def text(self, row: int) -> ItemText: ...

    def attributes(self, row: int) -> Attributes: ...


@dataclass(slots=True, eq=False)
class Items:
    """`Catalog.items` makes these from entries. The bundle's fields are decoded only on demand."""

    ids: list[str]
    rows: Ints  # in the bundle's arrays, or NO_ROW
    has_text: Bools
    own_texts: dict[int, ItemText]  # by place, only where the text is not the bundle's
    own_attributes: dict[int, Attributes]  # by place, only what lies on top of the bundle's
    stored: Stored
    # Rows that text tables computed ahead of scoring, by table and text.
    computed: Computed = field(default_factory=dict)

    def text(self, place: int) -> ItemText:
        if (own := self.own_texts.get(place)) is not None:
            return own
        return self.stored.text(self.rows[place]) if self.has_text[place] else ItemText()

    def attributes(self, place: int) -> Attributes:
        row, own = self.rows[place], self.own_attributes.get(place)
        stored = NO_ATTRIBUTES if row == NO_ROW else self.stored.attributes(row)
        return {**stored, **own} if own else stored

    def take(self, places: Places) -> "Items":
        chosen: Sequence[int]
        if isinstance(places, slice):
            chosen, ids = range(len(self.ids))[places], self.ids[places]
        else:
            places = np.asarray(places, np.int64)
            chosen = places.tolist()
            ids = list(map(self.ids.__getitem__, chosen))
        return Items(
            ids,
            self.rows[places],
            self.has_text[places],
            moved(self.own_texts, chosen),
            moved(self.own_attributes, chosen),
            self.stored,
            self.computed,
        )

    def __add__(self, other: "Items") -> "Items":
        start = len(self.ids)
        return Items(
            self.ids + other.ids,
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.has_text, other.has_text]),
            self.own_texts | {start + at: text for at, text in other.own_texts.items()},
            self.own_attributes | {start + at: own for at, own in other.own_attributes.items()},
            self.stored,
            other.computed,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator["Item"]:
        return (Item(self, place) for place in range(len(self.ids)))

    @overload
    def __getitem__(self, at: int) -> "Item": ...
    @overload
    def __getitem__(self, at: slice) -> "Items": ...
    def __getitem__(self, at: int | slice) -> "Item | Items":
        return self.take(at) if isinstance(at, slice) else Item(self, range(len(self.ids))[at])


class Item(NamedTuple):
    """An item is one place of `Items`, for code that is slow anyway, such as writing a prompt."""

    items: Items
    place: int

    @property
    def id(self) -> str:
        return self.items.ids[self.place]

    @property
    def text(self) -> ItemText:
        return self.items.text(self.place)


def moved(by_place: dict[int, T], chosen: Sequence[int], start: int = 0) -> dict[int, T]:
    """Return the values at the `chosen` places, under new places that count from `start`."""
    if not by_place:
        return {}
    return {new: by_place[old] for new, old in enumerate(chosen, start) if old in by_place}
