"""The values that items' attributes had earlier, so that no list learns from a later value."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nextrank.schema.items import Attributes


class FormerValues(NamedTuple):
    """These values held up to `until`, when a training found that they had changed."""

    until: float
    by_item: Mapping[str, Attributes]  # MISSING where an item had no value


AttributeHistory = Sequence[FormerValues]  # oldest first


def values_at(history: AttributeHistory, time: float) -> dict[str, Attributes]:
    """Return, by item, the attributes that were other than today's at that time."""
    values: dict[str, Attributes] = {}
    for until, by_item in reversed(history):
        if until < time:
            break
        for item_id, former in by_item.items():
            values[item_id] = {**values.get(item_id, {}), **former}
    return values
