"""Writes held-out moments, and the user's own cases, as lines of a cases file."""

import math
from typing import Any

import numpy as np

from nextrank.schema.cases import Case
from nextrank.schema.columns import Items
from nextrank.schema.items import ItemText, Mention
from nextrank.schema.moment import Moment
from nextrank.training.evaluate.evaluation import Question

Asker = tuple[str | None, str | None]  # a user id and an anonymous id


def case_line(question: Question, asker: Asker, popularity: int) -> dict[str, Any]:
    moment, targets = question.moment, list(question.targets)
    line = {
        "user_id": asker[0],
        "anonymous_id": asker[1],
        "time": None if math.isnan(moment.time) else moment.time,
        "cart": moment.cart.ids if moment.cart else None,
        "query": question.query,
        "context": dict(moment.context) or None,
        "history": _history(moment),
        **({"target": targets[0]} if len(targets) == 1 else {"targets": targets}),
        "retrieved": [_spelt(moment.candidates, at) for at in range(len(moment.candidates))],
        "target_popularity": popularity,
    }
    return {key: value for key, value in line.items() if value is not None}


def own_case_line(case: Case) -> dict[str, Any]:
    """Return a line of a cases file that reads back as the same case."""
    line = {
        "user_id": case.user_id,
        "anonymous_id": case.anonymous_id,
        "time": case.time,
        "scenario": case.scenario,
        "item_id": case.subject.item_id,
        "cart": case.subject.cart or None,
        "query": case.subject.query,
        "retriever": None if case.retriever == "caller" else case.retriever or "unknown",
        "context": dict(case.context) or None,
        "history": None if case.history is None else list(map(_mentioned, case.history)),
        "retrieved": list(map(_mentioned, case.retrieved)),
        "attributes": dict(case.attributes) or None,
        "shown": case.shown,
        "pinned": case.pinned or None,
        "targets": case.targets,
    }
    return {key: value for key, value in line.items() if value is not None}


def _history(moment: Moment) -> list[Any]:
    types = moment.history_types or [None] * len(moment.history)
    amounts = moment.history_amounts
    sizes = np.full((len(types), 2), np.nan) if amounts is None else amounts
    numbers = np.column_stack([moment.history_times, sizes])
    rows = np.where(np.isnan(numbers), None, numbers).tolist()  # type: ignore[call-overload]
    return [
        _spelt(moment.history, at, time, kind, quantity, value)
        for at, (kind, (time, quantity, value)) in enumerate(zip(types, rows, strict=True))
    ]


def _spelt(items: Items, place: int, *event: Any) -> str | dict[str, Any]:
    text, attributes = items.own_texts.get(place, ItemText()), items.own_attributes.get(place, {})
    return _mentioned(Mention(items.ids[place], text, attributes, *event))


def _mentioned(item: str | Mention) -> str | dict[str, Any]:
    if isinstance(item, str):
        return item
    event = dict(list(item._asdict().items())[Mention._fields.index("time") :])
    fields = {
        **item.attributes,
        **{name: value for name, value in item.text._asdict().items() if value},
        **{name: value for name, value in event.items() if value is not None},
    }
    return {**fields, "id": item.id} if fields else item.id
