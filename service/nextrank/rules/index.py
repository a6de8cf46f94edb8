"""Holds a catalog's attributes as columns. An index is a snapshot, as its catalog is.

Each item has a slot: its row in the bundle, or a number after those that it keeps from then on.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain, repeat

import numpy as np

from nextrank.numeric.arrays import Bools, Ints
from nextrank.rules.column import AttributeColumn, Cells
from nextrank.rules.conditions import meeting
from nextrank.rules.model import Condition
from nextrank.schema.catalog import Catalog, Change
from nextrank.schema.columns import Items, without_missing
from nextrank.schema.items import MISSING, NO_ATTRIBUTES, NO_ROW, Value

CATEGORY_FIELDS = ("main_category", "categories")
PROSE_FIELDS = ("title", "description")  # too large to hold in columns
CACHED_FILTERS = 32


class CatalogIndex:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.ids = list(catalog.stored.ids)  # by slot
        self.added: dict[str, int] = {}  # the slots of ids that the bundle lacks
        self.known = catalog.stored.is_listed.copy()  # by slot: whether it is in the catalog
        self._columns: dict[str, AttributeColumn] = {}
        self._filters: dict[tuple[Condition, ...], Bools] = {}
        stored = catalog.stored
        for row in np.flatnonzero(stored.has_text | stored.has_attributes).tolist():
            for name, value in self._values(row, Change()).items():
                self._column(name).put(row, value)
        self._apply(list(catalog.layers[0]))
        self.first_live_slot = len(self.ids)
        self._apply([*catalog.layers[1], *catalog.layers[2]])

    def after(self, catalog: Catalog, ids: Sequence[str]) -> "CatalogIndex":
        """Return the index of a later catalog. New ids get their slots in the order given."""
        later = copy(self)
        later.catalog, later._filters, later._columns = catalog, {}, dict(self._columns)
        later._apply(ids)
        return later

    def slots(self, ids: Sequence[str]) -> Ints:
        """NO_ROW for an id that the catalog never had."""
        otherwise = map(self.added.get, ids, repeat(NO_ROW)) if self.added else repeat(NO_ROW)
        return np.fromiter(map(self.catalog.rows.get, ids, otherwise), np.int64, len(ids))

    @property
    def attribute_names(self) -> list[str]:
        """Return the attributes in the order that they first came."""
        return [name for name in self._columns if name not in CATEGORY_FIELDS]

    def types(self, name: str) -> set[type]:
        """Of the values that any item has had; empty if none has had one."""
        if name == "id" or name in PROSE_FIELDS:
            return {str}
        return self._columns[name].types if name in self._columns else set()

    def cells(self, name: str, items: Items) -> Cells:
        """What a request sent with an item wins over the catalog."""
        if name == "id":
            return Cells.of(items.ids)
        if name in PROSE_FIELDS:
            return Cells.of([getattr(item.text, name) or None for item in items])
        own: dict[int, Value | None]
        if name in CATEGORY_FIELDS:
            own = {place: getattr(text, name) or None for place, text in items.own_texts.items()}
        else:
            sent = items.own_attributes.items()
            own = {place: held[name] for place, held in sent if name in held}
            if MISSING in own.values():
                own = {place: None if value == MISSING else value for place, value in own.items()}
        column = self._columns.get(name)
        if column and not own:
            return column.at(items.rows)
        below = (
            column.at(items.rows).by_item() if column and len(own) < len(items) else repeat(None)
        )
        return Cells.of(list(map(own.get, range(len(items)), below)))

    def value_counts(self, name: str) -> Iterator[tuple[Value, int]]:
        """Yield each value that items of the catalog have now, with how many have it."""
        if name in self._columns:
            values, _, codes, _ = self._columns[name].first(len(self.known))
            assert codes is not None
            counts = np.bincount(codes[self.known]).tolist()
            pairs = zip(values, counts, strict=False)
            yield from ((value, count) for value, count in pairs if count and value is not None)

    def has_tried(self, conditions: tuple[Condition, ...]) -> bool:
        """Say whether `passing` has its answer ready."""
        return conditions in self._filters

    def passing(self, conditions: tuple[Condition, ...]) -> Bools:
        """By slot: the known items that meet every condition, but those on PROSE_FIELDS."""
        if (passed := self._filters.get(conditions)) is None:
            passed = self.known.copy()
            for condition in conditions:
                if condition.attribute == "id":
                    passed &= meeting(condition, self.ids, {str})
                elif condition.attribute not in PROSE_FIELDS:
                    column = self._columns.get(condition.attribute) or AttributeColumn(0)
                    passed &= column.first(len(passed)).meeting(condition)
            if len(self._filters) >= CACHED_FILTERS:
                self._filters = {}
            self._filters[conditions] = passed
        return passed

    def _apply(self, ids: Sequence[str]) -> None:
        catalog = self.catalog
        if new := [k for k in dict.fromkeys(ids) if k not in catalog.rows and k not in self.added]:
            self.added = self.added | {key: slot for slot, key in enumerate(new, len(self.ids))}
            self.ids = self.ids + new
        slots = self.slots(ids)
        self.known = np.pad(self.known, (0, len(self.ids) - len(self.known)))
        self.known[slots] = is_known = [key in catalog for key in ids]
        items = [
            self._values(slot, catalog.change(key)) if known else {}
            for slot, key, known in zip(slots.tolist(), ids, is_known, strict=True)
        ]
        for name in dict.fromkeys(chain(self._columns, *items)):
            values = [item.get(name) for item in items]
            self._columns[name] = self._column(name).with_values(slots, values)

    def _column(self, name: str) -> AttributeColumn:
        if name not in self._columns:
            self._columns[name] = AttributeColumn(len(self.ids))
        return self._columns[name]

    def _values(self, slot: int, change: Change) -> dict[str, Value]:
        stored, text, attributes = self.catalog.stored, change.text, NO_ATTRIBUTES
        if slot < len(stored.ids):
            text = text or (stored.text(slot) if stored.has_text[slot] else None)
            attributes = stored.attributes(slot)
        categories = {name: held for name in CATEGORY_FIELDS if (held := getattr(text, name, ""))}
        if change.attributes:
            attributes = without_missing({**attributes, **change.attributes})
        return {**attributes, **categories}
