"""Notes which attributes have changed since the last training."""

from collections.abc import Collection
from dataclasses import replace

from nextrank.bundle import Bundle
from nextrank.schema.attribute_history import FormerValues, values_at
from nextrank.schema.items import MISSING, ItemData
from nextrank.schema.sources import Sources

MOST_PERIODS = 100


def with_attribute_history(sources: Sources, old: Bundle, names: Collection[str]) -> Sources:
    """Return `sources` with `old`'s attribute history, plus its values that have since changed.

    Nobody knows when they changed, so every event so far counts as coming before the change.
    """
    stored, times = old.items, sources.log.times
    if times is None:
        return sources
    names, changed = stored.attribute_names.intersection(names), {}
    for row, item_id in enumerate(stored.ids if names else ()):
        then, now = stored.attributes(row), sources.items.get(item_id, ItemData()).attributes
        if former := {n: then.get(n, MISSING) for n in names if then.get(n) != now.get(n)}:
            changed[item_id] = former
    history = old.attribute_history()
    if changed:
        later = [*(case.time or 0 for case in sources.cases), *(each.until for each in history)]
        until = max([times.max(), *later])
        history.append(FormerValues(float(until), changed))
    if len(history) > MOST_PERIODS:  # merge the oldest two, which prolongs the oldest values
        history[:2] = [FormerValues(history[1].until, values_at(history[:2], history[0].until))]
    return replace(sources, attribute_history=history)
