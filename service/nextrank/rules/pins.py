"""`pin`: fixed positions, around which the other items keep their order."""

from bisect import bisect_left
from collections.abc import Mapping


def pinned(order: list[int], positions: Mapping[int, int]) -> list[int]:
    """`positions` maps entries of `order` to positions from 1.

    Where two want one position the first gets it, and the other the next that is free.
    """
    at: dict[int, int] = {}
    unplaced = [
        entry
        for entry, position in positions.items()
        if position > len(order) or at.setdefault(position - 1, entry) != entry
    ]
    if unplaced:
        free = [spot for spot in range(len(order)) if spot not in at]
        for done, entry in enumerate(sorted(unplaced, key=positions.__getitem__)):
            latest = len(free) - (len(unplaced) - done)
            at[free.pop(min(bisect_left(free, positions[entry] - 1), latest))] = entry
    result = order.copy()
    for entry in positions:
        result.remove(entry)
    for spot in sorted(at):
        result.insert(spot, at[spot])
    return result
