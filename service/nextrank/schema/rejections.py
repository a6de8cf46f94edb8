"""Finds the items that a user has rejected: disliked, or sent back in full, and not taken since."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from nextrank.schema.columns import QUANTITY, Entries
from nextrank.schema.event_types import TypeMeaning

Meanings = Mapping[str | None, TypeMeaning]


class Step(NamedTuple):
    time: float
    meaning: TypeMeaning
    quantity: float


def rejected_ids(
    ids: Sequence[str], events: Entries, meanings: Meanings, negative: Collection[str | None]
) -> set[str]:
    """Return the items that stand rejected, going by the events of these `negative` types."""
    by_item = steps_by_item(ids, events, meanings, negative)
    return {key for key, steps in by_item.items() if list(verdicts(steps))[-1]}


def steps_by_item(
    ids: Sequence[str], events: Entries, meanings: Meanings, negative: Collection[str | None]
) -> dict[str, list[Step]]:
    """Return the events that speak for or against each item with a negative one, in order."""
    types, by_item = events.types or (), defaultdict(list)
    doubted = set(compress(ids, map(negative.__contains__, types)))
    for at in compress(range(len(ids)), map(doubted.__contains__, ids)):
        if (meaning := meanings[types[at]]).approves or types[at] in negative:
            time = math.nan if events.times is None else events.times.item(at)
            quantity = math.nan if events.amounts is None else events.amounts.item(at, QUANTITY)
            by_item[ids[at]].append(Step(time, meaning, quantity))
    for steps in by_item.values():
        if not any(math.isnan(step.time) for step in steps):  # at one time, the purchase came first
            steps.sort(key=lambda step: (step.time, step.meaning.negative is not None))
    return by_item


def verdicts(steps: Sequence[Step]) -> Iterator[bool]:
    """Say after each step whether the item stands rejected."""
    balance, last_line, is_rejected = 0.0, 1.0, False
    for _, meaning, quantity in steps:
        if meaning.negative == "return":  # without a quantity, it undoes the last purchase
            balance = max(balance - (last_line if math.isnan(quantity) else quantity), 0)
            is_rejected |= balance < 1e-6
        elif meaning.is_purchase:
            last_line = 1 if math.isnan(quantity) else quantity
            balance, is_rejected = balance + last_line, False
        else:
            is_rejected = meaning.negative is not None
        yield is_rejected
