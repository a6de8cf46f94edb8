"""`max_per`: each place goes to the best item that breaks no cap, or else to the best one left."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain, count

import numpy as np

from nextrank.numeric.arrays import Ints
from nextrank.numeric.compiled import compiled_brief
from nextrank.rules.column import FEW_VALUES, MISSING, Cells, Codes
from nextrank.rules.model import Cap


def capped(order: Ints, caps: Sequence[Cap], cells: Mapping[str, Cells]) -> Ints:
    """`order` holds places in each of `cells`."""
    starts, labels = _labels(cells[caps[0].attribute])
    for cap in caps[1:]:
        its_starts, its_labels = _labels(cells[cap.attribute])
        starts = np.append(starts, its_starts[1:] + len(labels))
        labels = np.append(labels, its_labels)
    limits = np.array([limit for cap in caps for limit in (cap.most, cap.window or len(order))])
    return _capped(order, starts, labels, limits)


def _labels(cells: Cells) -> tuple[Ints, Codes]:
    """Where each item's labels start, and the labels: small numbers that stand for its values."""
    if cells.codes is not None and tuple not in cells.types and len(cells.values) <= FEW_VALUES:
        return np.arange(len(cells.codes) + 1), cells.codes
    held: Sequence[Hashable] = cells.by_item()
    starts = np.arange(len(held) + 1)
    if not cells.types.isdisjoint((tuple, bool)):
        each = list(map(_distinct, held))
        starts = np.cumsum([0, *map(len, each)])
        held = list(chain.from_iterable(each))
    label_of: dict[Hashable, int] = {None: MISSING}
    return starts, np.fromiter(map(label_of.setdefault, held, count(1)), np.int32, len(held))


def _distinct(value: Hashable) -> Sequence[Hashable]:
    if isinstance(value, tuple):
        return tuple(dict.fromkeys(value))
    return ((value,) if isinstance(value, bool) else value,)


@compiled_brief
def _capped(order: Ints, starts: Ints, labels: Codes, limits: Ints) -> Ints:
    """`starts` runs through the candidates once for each cap. `limits` has its count and window."""
    caps = len(limits) // 2
    candidates, last_label = (len(starts) - 1) // caps, 0
    for label in labels:
        last_label = label if label > last_label else last_label
    room = np.empty((last_label + 1) * caps, np.int64)  # by label and cap, in the current window
    for key in range(len(room)):
        room[key] = len(labels) + 1 if key // caps == MISSING else limits[key % caps * 2]
    # The key that last held a candidate back most likely still does, which saves a search.
    held_by, result = np.empty(candidates, np.int64), np.empty(len(order), np.int64)
    for place in range(len(order)):
        result[place], held_by[order[place]] = order[place], MISSING

    for place in range(len(result)):
        chosen = place
        for waiting in range(place, len(result)):
            item = result[waiting]
            if room[held_by[item]] > 0:
                for cap in range(caps):
                    entry = cap * candidates + item
                    for at in range(starts[entry], starts[entry + 1]):
                        if room[labels[at] * caps + cap] <= 0:
                            held_by[item] = labels[at] * caps + cap
                if room[held_by[item]] > 0:
                    chosen = waiting
                    break
        item = result[chosen]
        for waiting in range(chosen, place, -1):
            result[waiting] = result[waiting - 1]
        result[place] = item
        for cap in range(caps):
            entry = cap * candidates + item
            for at in range(starts[entry], starts[entry + 1]):
                room[labels[at] * caps + cap] -= 1
            leaving = place + 1 - limits[2 * cap + 1]
            if leaving >= 0:
                entry = cap * candidates + result[leaving]
                for at in range(starts[entry], starts[entry + 1]):
                    room[labels[at] * caps + cap] += 1
    return result
