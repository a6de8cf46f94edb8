"""What can be said of one item."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

NO_ROW = -1

Value = bool | int | float | str | tuple[str, ...]  # a missing one is left out
Attributes = Mapping[str, Value]  # of an item or of a request's context
NO_ATTRIBUTES: Attributes = MappingProxyType({})
MISSING: Value = ()  # laid over an item's attribute, it hides that from the models


class ItemText(NamedTuple):
    title: str = ""
    main_category: str = ""
    categories: tuple[str, ...] = ()
    description: str = ""

    @property
    def is_blank(self) -> bool:
        others = (self.main_category, *self.categories, self.description)
        return not (self.title.strip() or any(map(str.strip, others)))

    def over(self, other: "ItemText") -> "ItemText":
        """These fields, with `other`'s where they are empty."""
        return ItemText(
            self.title.strip() or other.title,
            self.main_category.strip() or other.main_category,
            self.categories or other.categories,
            self.description.strip() or other.description,
        )


class ItemData(NamedTuple):
    """What a catalog says about an item."""

    text: ItemText = ItemText()
    attributes: Attributes = NO_ATTRIBUTES


class Mention(NamedTuple):
    """An item as a request or a case spells it out. The retriever's `score` is an attribute."""

    id: str
    text: ItemText = ItemText()
    attributes: Attributes = NO_ATTRIBUTES
    time: float | None = None  # in a history: seconds since 1970
    type: str | None = None  # in a history
