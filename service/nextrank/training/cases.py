"""Held-out moments as lines of a cases file."""

import math
from typing import Any

from nextrank.schema.columns import Items
from nextrank.schema.moment import Moment
from nextrank.training.evaluation import Question


def case_line(question: Question, user_id: str | None, popularity: int) -> dict[str, Any]:
    moment, targets = question.moment, list(question.targets)
    line = {
        "user_id": user_id,
        "time": None if math.isnan(moment.time) else moment.time,
        "context": dict(moment.context) or None,
        "history": _history(moment),
        **({"target": targets[0]} if len(targets) == 1 else {"targets": targets}),
        "retrieved": [_spelt(moment.candidates, at, {}) for at in range(len(moment.candidates))],
        "target_popularity": popularity,
    }
    return {key: value for key, value in line.items() if value is not None}


def _history(moment: Moment) -> list[Any]:
    types = moment.history_types or [None] * len(moment.history)
    return [
        _spelt(moment.history, at, {"time": None if math.isnan(time) else time, "type": kind})
        for at, (time, kind) in enumerate(zip(moment.history_times.tolist(), types, strict=True))
    ]


def _spelt(items: Items, place: int, more: dict[str, Any]) -> str | dict[str, Any]:
    text = items.own_texts.get(place)
    fields = {
        **items.own_attributes.get(place, {}),
        **({name: value for name, value in text._asdict().items() if value} if text else {}),
        **{name: value for name, value in more.items() if value is not None},
    }
    return {**fields, "id": items.ids[place]} if fields else items.ids[place]
