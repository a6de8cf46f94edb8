"""Calls a hosted backend directly, with no engine around it."""

import asyncio

import numpy as np

from nextrank.backends.base import Query
from nextrank.backends.registry import PRESETS, backend_class
from nextrank.backends.resources import Resources
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemText

CHOICE = ["jev", "decisions"]
OPENAI = ["decisions", "gpt-6-luna"]
ALL = [*CHOICE, "gpt-6-luna"]
HISTORY = ["Two-person tent", "Camp stove"]
CANDIDATES = ["Desk lamp", "Camp stove fuel", "Tent pegs"]


def build(name, **settings):
    settings = PRESETS.get(name, {"type": name}) | settings
    backend = backend_class(settings.pop("type"))
    return backend(backend.Settings(**settings), Resources())


def query(candidates=CANDIDATES, history=HISTORY):
    catalog = Catalog()

    def items(texts):
        texts = [ItemText(text) if isinstance(text, str) else text for text in texts]
        ids = [f"sku-{n}" for n in range(len(texts))]
        return catalog.items(Entries(ids, dict(enumerate(texts))))

    return Query(
        items(history), items(candidates), np.full(len(history), np.nan), user_id="user-4711"
    )


def score(name, candidates=CANDIDATES, history=HISTORY, **settings):
    async def once():
        backend = build(name, **settings)
        try:
            return await backend.score(query(candidates, history))
        finally:
            await backend.close()

    return asyncio.run(once())


def titles(count):
    return [f"Item {n}" for n in range(count)]
