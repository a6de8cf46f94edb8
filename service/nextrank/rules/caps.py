"""`max_per`: each place goes to the best item that breaks no cap, or else to the best one left."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate, count

import numpy as np

from nextrank.arrays import Ints
from nextrank.compiled import compiled
from nextrank.rules.conditions import Values
from nextrank.rules.model import Cap
from nextrank.rules.schema import MAX_PLACE

NO_LABEL = 0


def capped(order: Ints, caps: Sequence[Cap], values: Mapping[str, Values]) -> Ints:
    """`order` holds places in each of `values`."""
    starts, labels, room = [0], list[int](), [MAX_PLACE]
    for cap in caps:
        held: Sequence[Hashable] = values[cap.attribute]
        if {tuple, bool}.isdisjoint(map(type, held)):
            starts += range(len(labels) + 1, len(labels) + len(held) + 1)
        else:
            each = list(map(_distinct, held))
            starts += accumulate(map(len, each), initial=starts.pop())
            held = [value for entry in each for value in entry]
        # A value's label is one more than the place in `labels` where it first stands.
        label_of: dict[Hashable, int] = {None: NO_LABEL}
        labels += map(label_of.setdefault, held, count(len(labels) + 1))
        room += [cap.most] * len(held)
    windows, result = [cap.window or len(order) for cap in caps], order.copy()
    arrays = (np.array(each, np.int64) for each in (starts, labels, room, windows))
    _move_down(result, np.zeros(len(starts) // len(caps), np.int64), *arrays)
    return result


def _distinct(value: Hashable) -> Sequence[Hashable]:
    if isinstance(value, tuple):
        return tuple(dict.fromkeys(value))
    return ((value,) if isinstance(value, bool) else value,)


@compiled
def _move_down(
    result: Ints, held_by: Ints, starts: Ints, labels: Ints, room: Ints, windows: Ints
) -> None:
    """`starts` says where each candidate's `labels` begin, for one cap after another.

    `room` is what each label has left in the current window. `held_by` is the label that last
    held a candidate back: it most likely still does, which saves a search.
    """
    entries = len(starts) - 1
    candidates = entries // len(windows)
    for place in range(len(result)):
        chosen = place
        for waiting in range(place, len(result)):
            item = result[waiting]
            if room[held_by[item]] > 0:
                for entry in range(item, entries, candidates):
                    for at in range(starts[entry], starts[entry + 1]):
                        if room[labels[at]] <= 0:
                            held_by[item] = labels[at]
                if room[held_by[item]] > 0:
                    chosen = waiting
                    break
        item = result[chosen]
        for waiting in range(chosen, place, -1):
            result[waiting] = result[waiting - 1]
        result[place] = item
        for cap in range(len(windows)):
            entry = cap * candidates + item
            for at in range(starts[entry], starts[entry + 1]):
                room[labels[at]] -= 1
            if place + 1 >= windows[cap]:
                entry = cap * candidates + result[place + 1 - windows[cap]]
                for at in range(starts[entry], starts[entry + 1]):
                    room[labels[at]] += 1
