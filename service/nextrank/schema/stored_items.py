"""Holds a bundle's items as packed JSON lines, which are decoded only on demand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from nextrank.numeric.arrays import Bools, Ints
from nextrank.schema.items import (
    NO_ATTRIBUTES,
    Attributes,
    ItemData,
    ItemText,
)


@dataclass(frozen=True)
class StoredItems:
    """Stores items as JSON Lines in one buffer, which workers share when it is memory-mapped.

    A line ends with its `attributes`, and leaves the key out if it has none.
    """

    ids: Sequence[str]
    lines: NDArray[np.uint8]
    offsets: Ints
    has_text: Bools
    is_listed: Bools  # false for an item that has events, but that the catalog lacks

    @classmethod
    def pack(
        cls, ids: Sequence[str], items: Mapping[str, ItemData], listed: frozenset[str] | None = None
    ) -> "StoredItems":
        ordered = [items.get(item_id) or ItemData() for item_id in ids]
        lines = list(map(_line, ids, ordered))
        return cls(
            ids,
            np.frombuffer(b"".join(lines), np.uint8),
            np.cumsum([0, *map(len, lines)], dtype=np.int64),
            np.array([not item.text.is_blank for item in ordered], dtype=np.bool_),
            np.array([listed is None or item_id in listed for item_id in ids], dtype=np.bool_),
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


def _line(item_id: str, item: ItemData) -> bytes:
    attributes = {"attributes": dict(item.attributes)} if item.attributes else {}
    line = {"item_id": item_id, **item.text._asdict(), **attributes}
    return orjson.dumps(line) + b"\n"  # a copy, as each of orjson's results holds at least 4 KiB
