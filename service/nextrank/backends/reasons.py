"""Builds what `explain` says about each candidate, for `fusion` and the text rankers."""

from collections.abc import Mapping, Sequence
from typing import Any

from nextrank.numeric.arrays import Floats

NAMED_HISTORY_ITEMS = 3


def reasons(
    history_ids: Sequence[str], by_history: Floats, by_signal: Mapping[str, Floats]
) -> dict[str, list[Any]]:
    """Explain each candidate from [history, candidates] lifts and each signal's [candidates]."""
    explained = []
    for candidate, lifts in enumerate(by_history.T):
        strongest = (-lifts).argsort(kind="stable")[:NAMED_HISTORY_ITEMS]
        explained.append(
            {
                "history": [
                    {"id": history_ids[place], "lift": _rounded(lifts[place])}
                    for place in strongest
                    if _rounded(lifts[place]) > 0
                ],
                "signals": {name: _rounded(lift[candidate]) for name, lift in by_signal.items()},
            }
        )
    return {"reasons": explained}


def _rounded(lift: float) -> float:
    return round(float(lift), 4)
