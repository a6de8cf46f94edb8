"""Holds the known items: the bundle's, overridden by a catalog file, then by live changes."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from nextrank.numeric.arrays import Bools, Ints
from nextrank.schema.columns import Entries, Items
from nextrank.schema.id_index import IdIndex
from nextrank.schema.items import NO_ATTRIBUTES, NO_ROW, Attributes, ItemData, ItemText

RECENT_CHANGES = 1000  # beyond this many, changes are settled, so snapshots stay cheap to copy
SEARCH_CHUNK = 1000


@dataclass(frozen=True)
class StoredItems:
    """Stores items as JSON Lines in one buffer, which workers share when it is memory-mapped.

    A line ends with its `attributes`, and leaves the key out if it has none.
    """

    ids: Sequence[str]
    lines: NDArray[np.uint8]
    offsets: Ints
    has_text: Bools

    @classmethod
    def pack(cls, ids: Sequence[str], items: Mapping[str, ItemData]) -> "StoredItems":
        ordered = [items.get(item_id) or ItemData() for item_id in ids]
        lines = list(map(_line, ids, ordered))
        return cls(
            ids,
            np.frombuffer(b"".join(lines), np.uint8),
            np.cumsum([0, *map(len, lines)], dtype=np.int64),
            np.array([not item.text.is_blank for item in ordered], dtype=np.bool_),
        )

    def text(self, row: int) -> ItemText:
        line = self._decoded(row)
        return ItemText(
            line["title"], line["main_category"], tuple(line["categories"]), line["description"]
        )

    def attributes(self, row: int) -> Attributes:
        if not self.has_attributes[row]:
            return NO_ATTRIBUTES
        stored = self._decoded(row)["attributes"].items()
        return {name: tuple(value) if type(value) is list else value for name, value in stored}

    @cached_property
    def has_attributes(self) -> Bools:
        closes_an_object: Bools = self.lines[self.offsets[1:] - len("}}\n")] == ord("}")
        return closes_an_object

    @cached_property
    def attribute_names(self) -> frozenset[str]:
        """Return the names of all attributes. The first call decodes every line with any."""
        rows = self.has_attributes.nonzero()[0].tolist()
        return frozenset(chain.from_iterable(map(self.attributes, rows)))

    def _decoded(self, row: int) -> Any:
        return orjson.loads(self.lines[self.offsets[row] : self.offsets[row + 1]].data)


class Change(NamedTuple):
    """A change holds all that overrides the bundle's item, including the lower layers' fields."""

    text: ItemText | None = None  # the whole text, or None if it equals the bundle's
    attributes: Attributes = NO_ATTRIBUTES
    deleted: bool = False


Layer = Mapping[str, Change]
UNCHANGED = Change()
DELETED = Change(deleted=True)


class Catalog:
    """A catalog is an immutable snapshot, so a request sees the same items from start to end."""

    def __init__(
        self, stored: StoredItems | None = None, file: Mapping[str, ItemData] | None = None
    ) -> None:
        self.stored = stored or StoredItems.pack([], {})
        self._index = IdIndex(self.stored.ids)
        self.rows = self._index.rows
        self._has_text = np.append(self.stored.has_text, False)  # NO_ROW reads the last entry
        changes = {key: self._merged(key, item, UNCHANGED) for key, item in (file or {}).items()}
        # The catalog file, settled live changes and recent ones. The later layer wins.
        self.layers: tuple[Layer, Layer, Layer] = (changes, {}, {})
        self._size = len(self.rows) + sum(key not in self.rows for key in changes)
        # This marks the rows that a layer may override. The last entry, for NO_ROW, is always set.
        self._is_changed = np.append(np.zeros(len(self.stored.ids), np.bool_), True)
        self._is_changed[self._index.find(list(changes))] = True

    def with_changes(self, changes: Mapping[str, ItemData | None]) -> "Catalog":
        """Return a new snapshot in which the given fields override each item's; None deletes it.

        An item that comes back has lost its live fields, and keeps the bundle's and the file's.
        """
        if not changes:
            return self
        file, settled, recent = self.layers
        recent = dict(recent)
        for item_id, item in changes.items():
            below = recent.get(item_id) or settled.get(item_id)
            if below is None or below.deleted:
                below = file.get(item_id) or UNCHANGED
            recent[item_id] = DELETED if item is None else self._merged(item_id, item, below)
        if len(recent) > RECENT_CHANGES:
            settled, recent = {**settled, **recent}, {}
        following = copy(self)
        following.layers = (file, settled, recent)
        following._size += sum((key in following) - (key in self) for key in changes)
        following._is_changed = self._is_changed.copy()
        following._is_changed[self._index.find(list(changes))] = True
        return following

    def items(self, entries: Entries) -> Items:
        """Look up the entries. An unknown id gets NO_ROW and only the fields sent with it."""
        rows = self._index.find(entries.ids)
        items = Items(entries.ids, rows, self._has_text[rows], {}, {}, self.stored)
        if any(self.layers):
            self._put_layers_on_top(items)
        if entries.texts or entries.attributes:
            _put_inline_on_top(items, entries)
        return items

    def change(self, item_id: str) -> Change:
        file, settled, recent = self.layers
        return recent.get(item_id) or settled.get(item_id) or file.get(item_id) or UNCHANGED

    def ids(self) -> Iterator[str]:
        """Return every known id: the bundle's in row order, then the others."""
        changes = {key: change for layer in self.layers for key, change in layer.items()}
        deleted = {key for key, change in changes.items() if change.deleted}
        added = (key for key in changes if key not in self.rows)
        return (key for key in chain(self.stored.ids, added) if key not in deleted)

    def search(self, phrase: str, limit: int) -> Items:
        """Return the first items whose id, title or categories hold every word of `phrase`.

        This may scan the whole catalog, so do not call it on the event loop.
        """
        words, ids = phrase.casefold().split(), self.ids()
        found: list[str] = []
        while len(found) < limit and (chunk := list(islice(ids, SEARCH_CHUNK))):
            for item in self.items(Entries(chunk)):
                title, main_category, categories, _ = item.text
                label = " ".join([item.id, title, main_category, *categories]).casefold()
                if all(word in label for word in words):
                    found.append(item.id)
        return self.items(Entries(found[:limit]))

    def __contains__(self, item_id: Any) -> bool:
        for layer in reversed(self.layers):
            if change := layer.get(item_id):
                return not change.deleted
        return item_id in self.rows

    def __len__(self) -> int:
        return self._size

    def _put_layers_on_top(self, items: Items) -> None:
        file, settled, recent = self.layers
        for place in self._is_changed[items.rows].nonzero()[0].tolist():
            item_id = items.ids[place]
            change = recent.get(item_id) or settled.get(item_id) or file.get(item_id) or UNCHANGED
            if change.deleted:
                items.rows[place], items.has_text[place] = NO_ROW, False
            if change.text:
                items.own_texts[place], items.has_text[place] = change.text, True
            if change.attributes:
                items.own_attributes[place] = change.attributes

    def _merged(self, item_id: str, item: ItemData, below: Change) -> Change:
        text = below.text
        if not item.text.is_blank:
            row = self.rows.get(item_id, NO_ROW)
            stored = self.stored.text(row) if self._has_text[row] else ItemText()
            merged = item.text.over(text or stored)
            text = None if merged == stored else merged
        attributes = (
            {**below.attributes, **item.attributes} if below.attributes else item.attributes
        )
        return Change(text, attributes)


def _put_inline_on_top(items: Items, entries: Entries) -> None:
    for place, inline in entries.texts.items():
        known = items.text(place)
        if inline != known and not inline.is_blank and (merged := inline.over(known)) != known:
            items.own_texts[place], items.has_text[place] = merged, True
    below = items.own_attributes
    items.own_attributes = below | entries.attributes
    for place in below.keys() & entries.attributes.keys():
        items.own_attributes[place] = {**below[place], **entries.attributes[place]}


def _line(item_id: str, item: ItemData) -> bytes:
    attributes = {"attributes": dict(item.attributes)} if item.attributes else {}
    line = {"item_id": item_id, **item.text._asdict(), **attributes}
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
