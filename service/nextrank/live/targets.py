"""Decides which events are the outcome of which logged ranking."""

import math
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from nextrank.schema.event_types import TypeMeanings, is_return, type_key
from nextrank.schema.ids import visitor_key
from nextrank.schema.writes import Event


@dataclass(slots=True)
class Outcome:
    time: float
    shown: tuple[str, ...]
    had: dict[str, bool] = field(default_factory=dict)  # each item, and whether it is a target
    earliest: float = math.inf  # of those events


class Outcomes:
    """An event goes to the ranking that it names.

    One that names none goes to the latest ranking for either of its ids that showed the item,
    within the window.
    """

    def __init__(
        self,
        rankings: Iterable[dict[str, Any]],
        window_s: float,
        target_types: Collection[str],
        meanings: TypeMeanings,
    ) -> None:
        self.by_id: dict[str, Outcome] = {}
        self._by_user: dict[str, list[Outcome]] = defaultdict(list)
        self._window_s = window_s
        self._target_types, self._meanings = set(map(type_key, target_types)), meanings
        for row in rankings:
            if row["shadow_of"] is None:
                outcome = Outcome(row["time"], tuple(map(sys.intern, row["shown"])))
                self.by_id[row["ranking_id"]] = outcome
                for key in _keys(
                    row["user_id"] and row["user_id"].strip(), row.get("anonymous_id")
                ):
                    self._by_user[key].append(outcome)
        for outcomes in self._by_user.values():
            outcomes.sort(key=attrgetter("time"))

    def add(self, event: Event) -> None:
        outcome = self.by_id.get(event.ranking_id) if event.ranking_id else self._latest(event)
        if outcome is not None:
            types = self._target_types
            is_target = event.type is None or (
                type_key(event.type) in types
                if types
                else not (is_return(event.type) or self._meanings.of(event.type).negative)
            )
            outcome.had[event.item_id] = is_target or outcome.had.get(event.item_id, False)
            outcome.earliest = min(outcome.earliest, event.time)

    def _latest(self, event: Event) -> Outcome | None:
        found = (self._latest_for(key, event) for key in _keys(event.key, event.anonymous_id))
        return max(filter(None, found), key=attrgetter("time"), default=None)

    def _latest_for(self, key: str, event: Event) -> Outcome | None:
        outcomes = self._by_user.get(key, [])
        for at in reversed(range(bisect_right(outcomes, event.time, key=attrgetter("time")))):
            if event.time - outcomes[at].time > self._window_s:
                break
            if event.item_id in outcomes[at].shown:
                return outcomes[at]
        return None


def _keys(key: str | None, anonymous_id: str | None) -> list[str]:
    return list(filter(None, (key, anonymous_id and visitor_key(anonymous_id))))
