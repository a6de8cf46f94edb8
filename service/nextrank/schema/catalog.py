"""Holds the known items: the bundle's, overridden by a catalog file, then by live changes."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from itertools import chain, compress, islice
from typing import Any, NamedTuple

import numpy as np

from nextrank.numeric.arrays import Ints
from nextrank.schema.columns import Entries, Items
from nextrank.schema.id_index import IdIndex
from nextrank.schema.items import (
    MISSING,
    NO_ATTRIBUTES,
    NO_ROW,
    Attributes,
    ItemData,
    ItemText,
    ItemUpdate,
)
from nextrank.schema.stored_items import StoredItems

RECENT_CHANGES = 1000  # beyond this many, changes are settled, so snapshots stay cheap to copy
SEARCH_CHUNK = 1000
TEXT_FIELDS = ItemText._fields


class Change(NamedTuple):
    """A change holds all that overrides the bundle's item, including the lower layers' fields."""

    text: ItemText | None = None  # the whole text, or None if it equals the bundle's
    attributes: Attributes = NO_ATTRIBUTES  # MISSING hides the bundle's value
    deleted: bool = False
    is_listed: bool = True


Layer = Mapping[str, Change]
UNCHANGED = Change()
UNLISTED = Change(is_listed=False)
DELETED = Change(deleted=True, is_listed=False)
Edit = ItemUpdate | ItemData | None


class Catalog:
    """A catalog is an immutable snapshot, so a request sees the same items from start to end."""

    def __init__(
        self, stored: StoredItems | None = None, file: Mapping[str, ItemData] | None = None
    ) -> None:
        self.stored = stored or StoredItems.pack([], {})
        self._index = IdIndex(self.stored.ids)
        self.rows = self._index.rows
        self._has_text = np.append(self.stored.has_text, False)  # NO_ROW reads the last entry
        changes = {
            key: self._merged(key, ItemUpdate(*item), UNCHANGED)
            for key, item in (file or {}).items()
        }
        # The catalog file, settled live changes and recent ones. The later layer wins.
        self.layers: tuple[Layer, Layer, Layer] = (changes, {}, {})
        self._size = int(self.stored.is_listed.sum()) + sum(not self._lists(key) for key in changes)
        # This marks the rows that a layer may override. The last entry, for NO_ROW, is always set.
        self._is_changed = np.append(np.zeros(len(self.stored.ids), np.bool_), True)
        self._is_changed[self._index.find(list(changes))] = True

    def with_changes(self, edits: Mapping[str, Edit] | Iterable[tuple[str, Edit]]) -> "Catalog":
        """Return a new snapshot with these edits applied in turn. None deletes an item.

        A deleted item that an update lists again has only the fields sent since. Plain `ItemData`,
        which format 1 stored, brings it back with the bundle's and the file's.
        """
        if not (edits := list(edits.items() if isinstance(edits, Mapping) else edits)):
            return self
        file, settled, recent = self.layers
        recent, ids = dict(recent), list(dict(edits))
        for item_id, edit in edits:
            below = recent.get(item_id) or settled.get(item_id) or self._unedited(item_id)
            if edit is None:
                recent[item_id] = self._cleared(item_id)
            elif isinstance(edit, ItemUpdate):
                recent[item_id] = self._merged(item_id, edit, below)
            else:
                below = self._unedited(item_id) if below.deleted else below
                recent[item_id] = self._merged(item_id, ItemUpdate(*edit), below)
        if len(recent) > RECENT_CHANGES:
            settled, recent = {**settled, **recent}, {}
        following = copy(self)
        following.layers = (file, settled, recent)
        following._size += sum((key in following) - (key in self) for key in ids)
        following._is_changed = self._is_changed.copy()
        following._is_changed[self._index.find(ids)] = True
        return following

    def without_edits(self) -> "Catalog":
        """Return the bundle's and the file's items, to look up what live changes have hidden."""
        unedited = copy(self)
        unedited.layers = (self.layers[0], {}, {})
        return unedited

    def items(self, entries: Entries, is_history: bool = False) -> Items:
        """Look up the entries. An unknown id gets NO_ROW and only the fields sent with it.

        In a history, a deleted item stays the bundle's, as it still says what the user likes.
        """
        ids, rows = entries.ids, self._index.find(entries.ids)
        if others := (rows == NO_ROW).nonzero()[0].tolist():
            ids = self._respelt(ids, others, rows)
        items = Items(ids, rows, self._has_text[rows], {}, {}, self.stored)
        if any(self.layers):
            self._put_layers_on_top(items, is_history)
        if entries.texts or entries.attributes:
            _put_inline_on_top(items, entries)
        return items

    def id_of(self, sent: str) -> str:
        """Return the id that is meant: without padding, and 7 for 7.0 if only that is known."""
        if (trimmed := sent.strip()) == sent and not sent.endswith(".0"):
            return sent
        whole = trimmed[:-2] if trimmed.endswith(".0") and trimmed[:-2].isdecimal() else trimmed
        known = (key for key in (sent, trimmed, whole) if key in self.rows or key in self)
        return next(known, trimmed or sent)

    def change(self, item_id: str) -> Change:
        file, settled, recent = self.layers
        found = recent.get(item_id) or settled.get(item_id) or file.get(item_id) or UNCHANGED
        return DELETED if found.deleted else found

    def ids(self) -> Iterator[str]:
        """Return the id of every listed item: the bundle's in row order, then the others."""
        changes = {key: change for layer in self.layers for key, change in layer.items()}
        is_listed = self.stored.is_listed.copy()
        for key in changes.keys() & self.rows.keys():
            is_listed[self.rows[key]] = changes[key].is_listed
        added = (key for key in changes if key not in self.rows and changes[key].is_listed)
        return chain(compress(self.stored.ids, is_listed.tolist()), added)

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
                return change.is_listed
        return self._lists(item_id)

    def __len__(self) -> int:
        return self._size

    def _lists(self, item_id: str) -> bool:
        return item_id in self.rows and bool(self.stored.is_listed[self.rows[item_id]])

    def _respelt(self, ids: list[str], unknown: list[int], rows: Ints) -> list[str]:
        """Return the ids that are meant, and put their rows into `rows`."""
        meant = {at: key for at in unknown if (key := self.id_of(ids[at])) != ids[at]}
        if meant:
            ids = [meant.get(at, key) for at, key in enumerate(ids)]
            rows[list(meant)] = self._index.find(list(meant.values()))
        return ids

    def _put_layers_on_top(self, items: Items, is_history: bool) -> None:
        file, settled, recent = self.layers
        deleted = []
        for place in self._is_changed[items.rows].nonzero()[0].tolist():
            item_id = items.ids[place]
            change = recent.get(item_id) or settled.get(item_id) or file.get(item_id) or UNCHANGED
            if change.deleted and not is_history:
                items.rows[place], items.has_text[place] = NO_ROW, False
                deleted.append(item_id)
                continue
            if change.deleted:
                change = file.get(item_id) or UNCHANGED
            if change.text:
                items.own_texts[place] = change.text
                items.has_text[place] = any(change.text)
            if change.attributes:
                items.own_attributes[place] = change.attributes
        items.deleted = frozenset(deleted)

    def _unedited(self, item_id: str) -> Change:
        is_left_out = item_id in self.rows and not self._lists(item_id)
        return self.layers[0].get(item_id) or (UNLISTED if is_left_out else UNCHANGED)

    def _cleared(self, item_id: str) -> Change:
        row = self.rows.get(item_id, NO_ROW)
        stored = NO_ATTRIBUTES if row == NO_ROW else self.stored.attributes(row)
        text = ItemText() if self._has_text[row] else None
        return Change(text, dict.fromkeys(stored, MISSING), deleted=True, is_listed=False)

    def _merged(self, item_id: str, update: ItemUpdate, below: Change) -> Change:
        text, attributes = below.text, update.attributes
        blanked = {name: getattr(ItemText(), name) for name in update.unset if name in TEXT_FIELDS}
        if blanked or not update.text.is_blank:
            row = self.rows.get(item_id, NO_ROW)
            stored = self.stored.text(row) if self._has_text[row] else ItemText()
            merged = update.text.over((text or stored)._replace(**blanked))
            text = None if merged == stored else merged
        if below.attributes or update.unset:
            hidden = {name: MISSING for name in update.unset if name not in TEXT_FIELDS}
            attributes = {**below.attributes, **hidden, **attributes}
        if update.lists:
            return Change(text, attributes)
        return below._replace(text=text, attributes=attributes)


def _put_inline_on_top(items: Items, entries: Entries) -> None:
    for place, inline in entries.texts.items():
        known = items.text(place)
        if inline != known and not inline.is_blank and (merged := inline.over(known)) != known:
            items.own_texts[place], items.has_text[place] = merged, True
    below = items.own_attributes
    items.own_attributes = below | entries.attributes
    for place in below.keys() & entries.attributes.keys():
        items.own_attributes[place] = {**below[place], **entries.attributes[place]}
