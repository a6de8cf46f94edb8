"""Folds the journal's changes to items into one step for a catalog."""

from collections.abc import Iterable
from typing import Any

from nextrank.live.records import read_item
from nextrank.schema.catalog import Catalog
from nextrank.schema.items import ItemData


class ItemChanges:
    def __init__(self) -> None:
        self._deleted: dict[str, None] = {}
        self._changed: dict[str, ItemData] = {}  # since their deletion, if they had one

    def __bool__(self) -> bool:
        return bool(self._deleted or self._changed)

    def add(self, bodies: Iterable[list[Any]]) -> None:
        for item_id, item in map(read_item, bodies):
            earlier = self._changed.pop(item_id, None)
            if item is None:
                self._deleted[item_id] = None
            elif earlier is None:
                self._changed[item_id] = item
            else:
                attributes = {**earlier.attributes, **item.attributes}
                self._changed[item_id] = ItemData(item.text.over(earlier.text), attributes)

    def applied_to(self, catalog: Catalog) -> Catalog:
        return catalog.with_changes(self._deleted).with_changes(self._changed)
