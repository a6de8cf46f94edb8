"""Keeps items' former attribute values, so that training never sees a value from the future."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nextrank.schema.items import Attributes


class FormerValues(NamedTuple):
    """These values held up to `until`, when a training found that they had changed."""

    until: float
    by_item: Mapping[str, Attributes]  # MISSING where an item had no value


AttributeHistory = Sequence[FormerValues]  # oldest first


def values_at(history: AttributeHistory, time: float) -> dict[str, Attributes]:
    """Return, by item, the attribute values at `time` that differ from today's."""
    values: dict[str, Attributes] = {}
    for until, by_item in reversed(history):
        if until < time:
            break
        for item_id, former in by_item.items():
            values[item_id] = {**values.get(item_id, {}), **former}
    return values
