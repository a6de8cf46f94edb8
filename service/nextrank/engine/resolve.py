"""Turns a request's entries into items, each candidate once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from nextrank.backends.base import Notice
from nextrank.catalog import Catalog
from nextrank.engine.request import Entry, InlineItem, Request
from nextrank.schema.items import Item

NAMES_SHOWN = 5
NAME_CHARS = 60


@dataclass(slots=True)
class Resolved:
    history: list[Item]
    candidates: list[Item]
    indices: Sequence[int]  # each candidate's place in the request
    warnings: list[Notice]


def resolve(request: Request, catalog: Catalog) -> Resolved:
    ignored: dict[str, None] = {}
    history = _items(request.history, catalog, ignored)
    candidates = _items(request.candidates, catalog, ignored)
    resolved = Resolved(history, candidates, range(len(candidates)), [])
    if len({item.id for item in candidates}) < len(candidates):
        _drop_repeats(resolved)
    if ignored:
        message = f"These item keys were ignored: {some_names(ignored)}."
        resolved.warnings.append(Notice("ignored_keys", message))
    return resolved


def some_names(names: Iterable[str]) -> str:
    first = [repr(name[:NAME_CHARS]) for name in islice(names, NAMES_SHOWN + 1)]
    return ", ".join(first[:NAMES_SHOWN]) + (" and more" if len(first) > NAMES_SHOWN else "")


def _items(entries: Sequence[Entry], catalog: Catalog, ignored: dict[str, None]) -> list[Item]:
    def other(entry: Entry) -> Item:
        if not isinstance(entry, InlineItem):
            return catalog.item(str(entry))
        ignored.update(dict.fromkeys(entry.ignored_keys))
        return catalog.item(entry.id, entry.text)

    by_id = catalog.item
    return [by_id(entry) if type(entry) is str else other(entry) for entry in entries]


def _drop_repeats(resolved: Resolved) -> None:
    first: dict[str, int] = {}
    repeated = {
        item.id: None
        for index, item in enumerate(resolved.candidates)
        if first.setdefault(item.id, index) != index
    }
    resolved.indices = list(first.values())
    resolved.candidates = [resolved.candidates[index] for index in resolved.indices]
    message = f"Repeated candidates count once, at their first index: {some_names(repeated)}."
    resolved.warnings.append(Notice("duplicate_candidates", message))
