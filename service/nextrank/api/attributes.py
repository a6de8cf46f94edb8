"""Defines the routes with which the rule editor offers values, and counts what a rule matches."""

import asyncio
from collections import Counter
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from nextrank.backends.resources import Resources
from nextrank.engine.retrieving import rulebook
from nextrank.rules.index import CATEGORY_FIELDS, PROSE_FIELDS, CatalogIndex
from nextrank.rules.model import Condition, Scalar
from nextrank.rules.parsing import parse_rules
from nextrank.schema.columns import Entries

VALUES_SHOWN, EXAMPLES_SHOWN, TEXTS_AT_ONCE = 50, 5, 2000

AttributeKind = Literal["text", "number", "boolean"]
KINDS: dict[type, AttributeKind] = {bool: "boolean", int: "number", float: "number"}
Text = Annotated[str, Query(max_length=512)]


class ValueCount(BaseModel):
    value: Scalar
    items: int


class AttributeInfo(BaseModel):
    name: str
    kind: AttributeKind = Field(description="That of most of its values.")
    items: int
    values: list[ValueCount] | None = Field(None, description="With `name`: the commonest.")
    min: float | None = None
    max: float | None = None


class AttributeList(BaseModel):
    attributes: list[AttributeInfo]
    event_types: list[str] = Field(description="Those that the bundle was trained on.")


class ConditionsSent(BaseModel):
    model_config = ConfigDict(extra="forbid")

    where: dict[str, Any] = Field(examples=[{"id": {"ne": "mug"}}], description="As in a filter.")


class MatchingItem(BaseModel):
    id: str
    title: str


class MatchCount(BaseModel):
    count: int
    size: int = Field(description="Of the whole catalog.")
    examples: list[MatchingItem]


def attribute_routes(resources: Resources) -> APIRouter:
    router, rules = APIRouter(generate_unique_id_function=lambda r: r.name), rulebook(resources)
    scanning = asyncio.Lock()  # several scans at once would crowd rankings out of the GIL

    @router.get("/attributes")
    async def attributes(name: Text = "", q: Text = "") -> AttributeList:
        """The items' attributes, or the one called `name` with its values that hold `q`."""
        index = rules.index
        names = [name] if name else [*CATEGORY_FIELDS, *index.attribute_names]
        found = (_describe(index, each, q if name else None) for each in names)
        async with scanning:
            described = await asyncio.to_thread(lambda: list(filter(None, found)))
        return AttributeList(attributes=described, event_types=resources.meanings.known)

    @router.post("/matches")
    async def matches(sent: ConditionsSent) -> MatchCount:
        """Counts the items of the catalog that meet every condition."""
        rules.check(parsed := parse_rules({"filter": sent.where}))
        async with scanning:
            return await asyncio.to_thread(_matching, rules.index, parsed.filter)

    return router


def _describe(index: CatalogIndex, name: str, part: str | None) -> AttributeInfo | None:
    """Describe an attribute that items have, with its values unless `part` is None."""
    kinds: Counter[AttributeKind] = Counter()
    counts: Counter[Scalar] = Counter()
    held = list(index.value_counts(name))
    for value, count in held:
        kinds[KINDS.get(type(value), "text")] += count
    if not kinds:
        return None
    info = AttributeInfo(name=name, kind=kinds.most_common(1)[0][0], items=kinds.total())
    if part is None:
        return info
    for value, count in held:
        if KINDS.get(type(value), "text") == info.kind:
            counts.update(dict.fromkeys(value if isinstance(value, tuple) else [value], count))
    if info.kind == "number":
        info.min, info.max = float(min(counts)), float(max(counts))
    wanted = Counter({v: n for v, n in counts.items() if part.casefold() in str(v).casefold()})
    info.values = [ValueCount(value=v, items=n) for v, n in wanted.most_common(VALUES_SHOWN)]
    return info


def _matching(index: CatalogIndex, conditions: tuple[Condition, ...]) -> MatchCount:
    ids = [index.ids[slot] for slot in np.flatnonzero(index.passing(conditions)).tolist()]
    for condition in (each for each in conditions if each.attribute in PROSE_FIELDS):
        groups = (ids[at : at + TEXTS_AT_ONCE] for at in range(0, len(ids), TEXTS_AT_ONCE))
        items = (index.catalog.items(Entries(group)) for group in groups)
        met = (index.cells(condition.attribute, each).meeting(condition) for each in items)
        ids = [ids[at] for at in np.flatnonzero(np.concatenate([[], *met])).tolist()]
    first = index.catalog.items(Entries(ids[:EXAMPLES_SHOWN]))
    examples = [MatchingItem(id=item.id, title=item.text.title) for item in first]
    return MatchCount(count=len(ids), size=len(index.catalog), examples=examples)
