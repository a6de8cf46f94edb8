"""Defines an item's text and attributes."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

NO_ROW = -1
# In characters. Percent-encoded, an id this long still fits in a request's head.
LONGEST_ID = 4096

Value = bool | int | float | str | tuple[str, ...]  # a missing value is left out
Attributes = Mapping[str, Value]  # of an item or of a request's context
NO_ATTRIBUTES: Attributes = MappingProxyType({})
MISSING: Value = ()  # overriding an attribute with this hides it from the models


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
        """Return this text with its empty fields filled from `other`."""
        return ItemText(
            self.title.strip() or other.title,
            self.main_category.strip() or other.main_category,
            self.categories or other.categories,
            self.description.strip() or other.description,
        )


class ItemData(NamedTuple):
    text: ItemText = ItemText()
    attributes: Attributes = NO_ATTRIBUTES


class ItemUpdate(NamedTuple):
    """Changes the fields that it gives, and removes those in `unset`."""

    text: ItemText = ItemText()
    attributes: Attributes = NO_ATTRIBUTES
    unset: tuple[str, ...] = ()
    lists: bool = True  # it puts the item into the catalog, if it was deleted or left out

    @property
    def fields(self) -> list[str]:
        """Return the names of all that it sets or removes."""
        texts = (name for name, text in self.text._asdict().items() if text)
        return [*texts, *self.attributes, *self.unset]


class Mention(NamedTuple):
    """Spells out an item in a request or a case. The retriever's `score` is an attribute."""

    id: str
    text: ItemText = ItemText()
    attributes: Attributes = NO_ATTRIBUTES
    # The other fields are those of an event in a history.
    time: float | None = None  # seconds since 1970
    type: str | None = None
    quantity: float | None = None
    value: float | None = None
    order_id: str | None = None
