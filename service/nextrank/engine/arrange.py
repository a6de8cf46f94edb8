"""Chooses the orders in which an order-sensitive backend sees candidates, and merges scores."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from nextrank.backends.base import Query, Scores
from nextrank.engine.request import PresentationOrder
from nextrank.schema.columns import Items


def hashed_order(history: Items, candidates: Items, salt: int = 0) -> list[int]:
    """Return places in `candidates`, in an order set only by the ids, the history and `salt`."""
    seed = blake2b(orjson.dumps([salt, history.ids]), digest_size=16).digest()
    keys = [blake2b(seed + key.encode(), digest_size=16).digest() for key in candidates.ids]
    return sorted(range(len(keys)), key=keys.__getitem__)


def presentations(query: Query, order: PresentationOrder, permutations: int) -> list[list[int]]:
    count = permutations if len(query.candidates) > 1 else 1
    given = [list(range(len(query.candidates)))] if order == "given" else []
    salts = range(len(given), count)
    return given + [hashed_order(query.history, query.candidates, salt) for salt in salts]


def combine(orders: Sequence[Sequence[int]], answers: Sequence[Scores]) -> Scores:
    """Return each candidate's mean score over the presentations, in the original order."""
    inverses = [np.argsort(order) for order in orders]
    values = [answer.values[inverse] for answer, inverse in zip(answers, inverses, strict=True)]
    first = answers[0]
    return Scores(
        values[0] if len(values) == 1 else _mean(values),
        warnings=list(dict.fromkeys(notice for answer in answers for notice in answer.warnings)),
        model=first.model,
        per_candidate={
            key: [entries[place] for place in inverses[0]]
            for key, entries in first.per_candidate.items()
        },
        explanation=_joined([answer.explanation for answer in answers]),
    )


def _mean(values: Sequence[NDArray[np.floating[Any]]]) -> NDArray[np.float64]:
    """Return means rounded to twelve digits, so that 0.01 and 0.06 tie with 0.03 and 0.04."""
    means = np.array(values, np.float64).mean(axis=0)
    return np.array([float(f"{mean:.12g}") for mean in means])


def _joined(explanations: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the first explanation, with the prompts of every presentation."""
    prompts = [prompt for each in explanations for prompt in each.get("prompts", ())]
    return explanations[0] | ({"prompts": prompts} if prompts else {})
