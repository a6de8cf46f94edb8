"""Holds a request's lists as columns: `Entries` as they were sent, and `Items` once looked up."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Protocol, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Bools, Ints, Times
from nextrank.schema.baskets import NO_ORDER, basket_times
from nextrank.schema.event_types import BY_NAME
from nextrank.schema.items import MISSING, NO_ATTRIBUTES, NO_ROW, Attributes, ItemText, Mention

T = TypeVar("T")
Places = Sequence[int] | Ints | slice
Amounts = NDArray[np.float64]  # a quantity and a value for each event, NaN where absent
QUANTITY, VALUE = 0, 1
Computed = dict[Hashable, dict[ItemText, Any]]


@dataclass(slots=True)
class Entries:
    """Entries are items as sent. Texts and attributes are keyed by place, where any were sent."""

    ids: list[str]
    texts: dict[int, ItemText] = field(default_factory=dict)
    attributes: dict[int, Attributes] = field(default_factory=dict)
    times: Times | None = None  # None if no entry has one
    types: list[str | None] | None = None  # likewise, as are the next two
    amounts: Amounts | None = None
    orders: list[str | None] | None = None  # `in_baskets` turns these into times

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
        if any(entry.quantity is not None or entry.value is not None for entry in spelt.values()):
            made.amounts = np.full((len(entries), 2), np.nan)
            made.amounts[list(spelt)] = [(each.quantity, each.value) for each in spelt.values()]
        if any(entry.order_id for entry in spelt.values()):
            made.orders = [getattr(entry, "order_id", None) for entry in entries]
        return made.in_baskets()

    @classmethod
    def by_time(cls, parts: Sequence["Entries"]) -> "Entries":
        """Join stored histories, which have no text. Events without a time come first."""
        if len(parts := [part for part in parts if part.ids]) < 2:
            return parts[0] if parts else cls([])
        joined = cls.chained(parts)
        if joined.times is None:
            return joined
        return joined.take(np.nan_to_num(joined.times, nan=-np.inf).argsort(kind="stable"))

    @classmethod
    def chained(cls, parts: Sequence["Entries"]) -> "Entries":
        """Put stored histories one after another."""
        joined = cls(list(chain.from_iterable(part.ids for part in parts)))
        for name, shape in (("times", ()), ("amounts", (2,))):
            arrays = [getattr(part, name) for part in parts]
            if any(array is not None for array in arrays):
                blanks = (np.full((len(part), *shape), np.nan) for part in parts)
                filled = [b if a is None else a for a, b in zip(arrays, blanks, strict=True)]
                setattr(joined, name, np.concatenate(filled))
        for name in ("types", "orders"):
            if any(getattr(part, name) for part in parts):
                lists = (getattr(part, name) or [None] * len(part) for part in parts)
                setattr(joined, name, list(chain.from_iterable(lists)))
        return joined

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, places: Ints | slice) -> "Entries":
        chosen = range(len(self))[places] if isinstance(places, slice) else places.tolist()

        def taken(values: list[T]) -> list[T]:
            return values[places] if isinstance(places, slice) else [values[at] for at in chosen]

        return Entries(
            taken(self.ids),
            moved(self.texts, chosen),
            moved(self.attributes, chosen),
            None if self.times is None else self.times[places],
            self.types and taken(self.types),
            None if self.amounts is None else self.amounts[places],
            self.orders and taken(self.orders),
        )

    def newest(self, count: int) -> "Entries":
        return self if len(self) <= count else self.take(slice(-count, None))

    def count_before(self, time: float) -> int:
        """Count the events strictly before `time`, in a history that is in order."""
        return len(self) - (0 if self.times is None else int(np.count_nonzero(self.times >= time)))

    def before(self, time: float) -> "Entries":
        return self if (count := self.count_before(time)) == len(self) else self.take(slice(count))

    def of_orders(self, order_ids: Collection[str | None]) -> "Entries":
        return self.take(np.flatnonzero([order in order_ids for order in self.orders or ()]))

    def sizes(self) -> tuple[list[float | None], list[float | None]]:
        """Return the quantities and the values, with None where they are absent."""
        if self.amounts is None:
            return [None] * len(self), [None] * len(self)
        quantities, values = (
            [None if n != n else n for n in each] for each in self.amounts.T.tolist()
        )
        return quantities, values

    def in_baskets(self) -> "Entries":
        """Return the events with each order's lines at one time, as `basket_times` has it."""
        if not self.orders:
            return self
        if (times := self.times) is None or not np.all(times[1:] >= times[:-1]):
            return replace(self, orders=None)
        lines = list(zip(self.orders, self.types or [None] * len(self), strict=True))
        named = [line for line in set(lines) if line[0] and not BY_NAME.of(line[1]).negative]
        named.sort(key=lambda line: (line[0], line[1] or ""))
        ranks = {line: rank for rank, line in enumerate(named)}
        orders = np.array([ranks.get(line, NO_ORDER) for line in lines], np.int64)
        settled = basket_times(np.zeros(len(self), np.int64), times, orders)
        baskets = replace(self, times=settled, orders=None)
        is_in_order = np.all(settled[1:] >= settled[:-1])
        return baskets if is_in_order else baskets.take(settled.argsort(kind="stable"))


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
    deleted: frozenset[str] = frozenset()  # the ids that the catalog no longer has

    def text(self, place: int) -> ItemText:
        if (own := self.own_texts.get(place)) is not None:
            return own
        return self.stored.text(self.rows[place]) if self.has_text[place] else ItemText()

    def attributes(self, place: int) -> Attributes:
        row, own = self.rows[place], self.own_attributes.get(place)
        stored = NO_ATTRIBUTES if row == NO_ROW else self.stored.attributes(row)
        return without_missing({**stored, **own}) if own else stored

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
            self.deleted,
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


def without_missing(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value != MISSING}


def moved(by_place: dict[int, T], chosen: Sequence[int], start: int = 0) -> dict[int, T]:
    """Return the values at the `chosen` places, under new places that count from `start`."""
    if not by_place:
        return {}
    return {new: by_place[old] for new, old in enumerate(chosen, start) if old in by_place}
