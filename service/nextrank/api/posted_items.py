"""Reads the body of POST /items, by the rules that an items file follows."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from nextrank.api.batches import Batch, Id, Name
from nextrank.data import names
from nextrank.data.columns import Column
from nextrank.data.typed_values import as_its_column
from nextrank.live.doubts import Doubts
from nextrank.rules.index import CatalogIndex
from nextrank.schema.columns import Entries, Items
from nextrank.schema.ids import read_id
from nextrank.schema.items import ItemText, ItemUpdate, Value
from nextrank.schema.spelling import plain_name
from nextrank.schema.values import EITHER_WAY
from nextrank.text.cleaning import clean_item, strings_in
from nextrank.text.messages import NAME_CHARS

TEXT_COLUMNS = (
    Column("title", names.TITLE),
    Column("main_category", names.MAIN_CATEGORY),
    Column("categories", names.CATEGORIES),
    Column("description", names.DESCRIPTION),
)
ONLY_TO_FILL = ("tags", "genres", "genre")  # these stand in where an item has no categories


class PostedItem(BaseModel):
    """Any other key is an attribute. A field that is left out, null or empty stays as it is."""

    model_config = ConfigDict(strict=True, extra="allow")

    id: Id
    title: str | None = None
    main_category: str | None = None
    categories: Annotated[list[str], Field(fail_fast=True)] | str | None = None
    description: str | None = None
    unset: Annotated[list[Name], Field(description="Fields to remove.")] | None = None


class ItemReader:
    """Reads one batch. It needs the catalog, whose columns say what type each attribute has."""

    def __init__(self, batch: Batch[PostedItem], index: CatalogIndex, doubts: Doubts) -> None:
        self._batch, self._index, self._catalog, self._doubts = batch, index, index.catalog, doubts
        self._spellings = {plain_name(name): name for name in reversed(index.attribute_names)}
        self._text_keys = cache(_text_keys)
        # In a catalog without text, a title cannot be what tells a whole item from an update.
        first = index.ids[index.known.argmax()] if index.known.any() else None
        self._has_titles = first is not None and bool(self._known(first).has_text[0])

    def read(self, body: bytes) -> list[tuple[str, ItemUpdate]]:
        updates = []
        for at, item in enumerate(self._batch.read(body)):
            if read_id(item.id) is None:
                message = f"is {item.id!r}, which is no id, so that item was skipped."
                self._note("placeholder_id", at, "id", message)
                continue
            item_id = self._catalog.id_of(
                item.id if type(item.id) is str else str(read_id(item.id))
            )
            update = self._update(at, item_id, item)
            was_known = item_id in self._catalog.rows or item_id in self._index.added
            if was_known and not (update.lists or item_id in self._catalog):
                message = "is not in the catalog, and stays out until it is sent with a title."
                self._note("item_not_listed", at, "id", message)
            elif not was_known and self._has_titles and update.text.is_blank:
                self._note("new_without_text", at, "id", "is new, and was added without a title.")
            updates.append((item_id, update))
        return updates

    def _update(self, at: int, item_id: str, item: PostedItem) -> ItemUpdate:
        fields, unset = item.model_extra or {}, self._unset(item.unset or ())
        if "id" in unset:
            raise self._batch.refusal(at, "unset", "cannot name `id`")
        if item.model_fields_set == {"id"} and not fields and item_id not in self._catalog:
            before = self._catalog.without_edits().items(Entries([item_id]))
            return ItemUpdate(before.text(0), before.attributes(0))  # the id alone undoes a delete
        attributes = self._attributes(at, fields)
        text = self._text(item_id, item, fields)
        update = ItemUpdate(text, attributes, unset, bool(text.title) or not self._has_titles)
        if both := set(unset).intersection(update._replace(unset=()).fields):
            raise self._batch.refusal(at, "unset", f"names {min(both)!r}, which is also set")
        sent = {name: getattr(item, name) for name in item.model_fields_set & {*ItemText._fields}}
        if empty := [
            n for n, v in (sent | fields).items() if v in (None, "", []) and n not in unset
        ]:
            self._check_empty(at, item_id, empty)
        return update

    def _unset(self, sent: Sequence[str]) -> tuple[str, ...]:
        """Add the catalog's own names for these, as `category` stands for `categories`."""
        meant = [self._spellings.get(plain_name(name), name) for name in sent]
        for place, key in self._text_keys(tuple(sent)):
            if plain_name(key) not in ONLY_TO_FILL:
                meant.append(ItemText._fields[place])
        return tuple(dict.fromkeys([*sent, *meant]))

    def _attributes(self, at: int, fields: dict[str, Any]) -> dict[str, Value]:
        attributes = {}
        for name, sent in fields.items():
            if (value := self._batch.attribute(at, name, sent)) is None:
                if isinstance(sent, float):
                    self._note("unreadable_value", at, name, "is not finite, so it was left out.")
                continue
            usual = self._spellings.get(plain_name(name[:NAME_CHARS]), name)
            if usual != name and usual not in fields and not self._index.types(name):
                self._note("other_spelling", at, name, f"also sets the catalog's {usual!r}.")
            for key in (name, *[usual] * (usual not in fields)):
                if (typed := self._typed(at, key, value, usual)) is not None:
                    attributes[key] = typed
        return attributes

    def _typed(self, at: int, name: str, value: Value, column: str) -> Value | None:
        try:
            typed = as_its_column(column, value, self._index.types(column))
        except ValueError as holds:
            message = f"was left out, since other items have {holds} there."
            self._note("unreadable_value", at, name, message)
            return None
        if type(value) is str and typed != value and "," in value and re.match(EITHER_WAY, value):
            self._note("ambiguous_number", at, name, f"is read as {typed}, which may be wrong.")
        return typed

    def _text(self, item_id: str, item: PostedItem, fields: dict[str, Any]) -> ItemText:
        """Return the text, with a file's other names for its fields, such as `category`."""
        sent: list[Any] = [item.title, item.main_category, item.categories, item.description]
        for place, key in self._text_keys(tuple(fields)):
            is_spare = plain_name(key) in ONLY_TO_FILL
            if not sent[place] and not (is_spare and self._known(item_id).text(0).categories):
                value = fields[key]
                listed = place >= ItemText._fields.index("categories") and isinstance(
                    value, str | list
                )
                sent[place] = value if listed else " ".join(strings_in(value))
        return clean_item(*sent) if any(sent) else ItemText()

    def _check_empty(self, at: int, item_id: str, empty: list[str]) -> None:
        known = self._known(item_id)
        held = {**known.attributes(0), **{n: t for n, t in known.text(0)._asdict().items() if t}}
        if kept := [name for name in empty if name in held]:
            message = "is empty, so it stays as it was. To remove it, name it in `unset`."
            self._note("empty_value", at, kept[0], message)

    def _known(self, item_id: str) -> Items:
        return self._catalog.items(Entries([item_id]))

    def _note(self, code: str, at: int, key: str, message: str) -> None:
        self._doubts.note(code, f"{self._batch.place(at, key)} {message}")


def _text_keys(keys: tuple[str, ...]) -> list[tuple[int, str]]:
    """Return each key that stands for a field of the text, after that field's place."""
    header = [key[:NAME_CHARS] for key in keys]
    tiers = ((place, column.tiers(header)) for place, column in enumerate(TEXT_COLUMNS))
    return [(place, keys[tier[0]]) for place, found in tiers for tier in found]
