"""The items that a service knows: a bundle's, with a catalog file's on top."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import orjson
from numpy.typing import NDArray

from nextrank.schema.items import NO_ROW, Item, ItemText


@dataclass(frozen=True)
class StoredItems:
    """Items as JSON Lines in one buffer, which workers share when it is memory-mapped."""

    ids: Sequence[str]
    lines: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    has_text: NDArray[np.bool_]

    @classmethod
    def pack(cls, ids: Sequence[str], texts: Mapping[str, ItemText]) -> "StoredItems":
        ordered = [texts.get(item_id, ItemText()) for item_id in ids]
        lines = [
            orjson.dumps({"item_id": item_id, **text._asdict()}, option=orjson.OPT_APPEND_NEWLINE)
            for item_id, text in zip(ids, ordered, strict=True)
        ]
        return cls(
            ids,
            np.frombuffer(b"".join(lines), np.uint8),
            np.cumsum([0, *map(len, lines)], dtype=np.int64),
            np.array([not text.is_blank for text in ordered], dtype=np.bool_),
        )

    def text(self, row: int) -> ItemText:
        line = orjson.loads(self.lines[self.offsets[row] : self.offsets[row + 1]].data)
        return ItemText(
            line["title"], line["main_category"], tuple(line["categories"]), line["description"]
        )


class Catalog:
    def __init__(
        self, stored: StoredItems | None = None, updates: Mapping[str, ItemText] | None = None
    ) -> None:
        self.stored = stored or StoredItems.pack([], {})
        self._rows = {item_id: row for row, item_id in enumerate(self.stored.ids)}
        self._has_text: list[bool] = self.stored.has_text.tolist()
        self._read_stored = self.stored.text
        self.updates: dict[str, ItemText] = {}
        for item_id, text in (updates or {}).items():
            merged = self.item(item_id, text).own_text
            if merged is not None:
                self.updates[item_id] = merged

    def item(self, item_id: str, inline: ItemText | None = None) -> Item:
        """Any id resolves; an unknown one has no row and only the text sent with it."""
        row = self._rows.get(item_id, NO_ROW)
        own_text = self.updates.get(item_id)
        has_text = own_text is not None or (row != NO_ROW and self._has_text[row])
        item = Item(item_id, row, has_text, own_text, self._read_stored)
        if inline is not None and not inline.is_blank:
            known = item.text
            merged = inline.over(known)
            if merged != known:
                item.own_text, item.has_text = merged, True
        return item

    def search(self, phrase: str, limit: int) -> list[Item]:
        """The first items whose id or title holds every word. It scans, so keep it off the loop."""
        words = phrase.casefold().split()

        def matches(item: Item) -> bool:
            label = f"{item.id} {item.text.title}".casefold()
            return all(word in label for word in words)

        return list(islice(filter(matches, map(self.item, self._ids())), limit))

    def _ids(self) -> Iterator[str]:
        yield from self.stored.ids
        yield from (item_id for item_id in self.updates if item_id not in self._rows)

    def __len__(self) -> int:
        return len(self._rows) + len(self.updates.keys() - self._rows.keys())


def rows_of(items: Iterable[Item]) -> NDArray[np.int64]:
    return np.array([item.row for item in items], dtype=np.int64)
