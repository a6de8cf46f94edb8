"""The catalog's attributes as columns, kept in step with live changes.

Each item has a slot: its row in the bundle, or a number after those that it keeps from then on.
Only the engine's event loop may use an index.
"""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
from cachetools import LRUCache

from nextrank.numeric.arrays import Bools, Ints
from nextrank.rules.column import AttributeColumn, Cells
from nextrank.rules.conditions import meeting
from nextrank.rules.model import Condition
from nextrank.schema.catalog import Catalog, Change, Layer
from nextrank.schema.columns import Items
from nextrank.schema.items import NO_ATTRIBUTES, NO_ROW, Value

CATEGORY_FIELDS = ("main_category", "categories")
PROSE_FIELDS = ("title", "description")  # too large to hold in columns
CACHED_FILTERS = 32


class CatalogIndex:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.ids = list(catalog.stored.ids)  # by slot
        self.added: dict[str, int] = {}  # the slots of ids that the bundle lacks
        self.known = np.ones(len(self.ids), np.bool_)  # false once deleted
        self.retitled: set[int] = set()  # slots whose text has changed; retrieval empties it
        self._columns: dict[str, AttributeColumn] = {}
        self._filters: LRUCache[tuple[Condition, ...], Bools] = LRUCache(CACHED_FILTERS)
        stored = catalog.stored
        for row in np.flatnonzero(stored.has_text | stored.has_attributes).tolist():
            self._read(row, Change())
        self._apply(catalog.layers[0])
        self.first_live_slot = len(self.ids)
        self._apply({**catalog.layers[1], **catalog.layers[2]})

    def follow(self, catalog: Catalog) -> None:
        """Takes in a later snapshot, at the cost of the layers that were replaced."""
        if catalog is self.catalog:
            return
        before, self.catalog = self.catalog, catalog
        pairs = zip(before.layers, catalog.layers, strict=True)
        replaced = (new.items() for old, new in pairs if new is not old)
        latest = {key: change for layer in replaced for key, change in layer}
        changes = {key: new for key, new in latest.items() if new is not _change(before, key)}
        self._apply(changes)
        for slot, (key, new) in zip(self.slots(list(changes)), changes.items(), strict=True):
            old = _change(before, key)
            if old.deleted or old.text != new.text:
                self.retitled.add(int(slot))

    def slots(self, ids: Sequence[str]) -> Ints:
        """NO_ROW for an id that the catalog never had."""
        otherwise = map(self.added.get, ids, repeat(NO_ROW)) if self.added else repeat(NO_ROW)
        return np.fromiter(map(self.catalog.rows.get, ids, otherwise), np.int64, len(ids))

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
            own = {
                place: held[name] for place, held in items.own_attributes.items() if name in held
            }
        column = self._columns.get(name)
        if column and not own:
            return column.at(items.rows)
        below = (
            column.at(items.rows).by_item() if column and len(own) < len(items) else repeat(None)
        )
        return Cells.of(list(map(own.get, range(len(items)), below)))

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
            self._filters[conditions] = passed
        return passed

    def _apply(self, changes: Layer) -> None:
        for key in changes:
            if key not in self.catalog.rows and key not in self.added:
                self.added[key] = len(self.ids)
                self.ids.append(key)
        slots = self.slots(list(changes))
        self.known = np.pad(self.known, (0, len(self.ids) - len(self.known)))
        self.known[slots] = [not change.deleted for change in changes.values()]
        for column in self._columns.values():
            column.clear(slots)
        for slot, change in zip(slots.tolist(), changes.values(), strict=True):
            if not change.deleted:
                self._read(slot, change)
        self._filters.clear()

    def _read(self, slot: int, change: Change) -> None:
        stored, text, attributes = self.catalog.stored, change.text, NO_ATTRIBUTES
        if slot < len(stored.ids):
            text = text or (stored.text(slot) if stored.has_text[slot] else None)
            attributes = stored.attributes(slot)
        categories = {name: held for name in CATEGORY_FIELDS if (held := getattr(text, name, ""))}
        for name, value in {**attributes, **change.attributes, **categories}.items():
            if name not in self._columns:
                self._columns[name] = AttributeColumn(len(self.ids))
            self._columns[name].put(slot, value)


def _change(catalog: Catalog, key: str) -> Change:
    file, settled, recent = catalog.layers
    return recent.get(key) or settled.get(key) or file.get(key) or Change()
