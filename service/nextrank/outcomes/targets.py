"""Finds, for an export, what came of each logged ranking: its clicks and its training targets."""

import math
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from nextrank.outcomes.attribution import is_against, keys_of, ranking_of
from nextrank.schema.event_types import TypeMeanings, is_return, type_key
from nextrank.schema.writes import Event

TIME = attrgetter("time")


@dataclass(slots=True)
class Outcome:
    time: float
    shown: tuple[str, ...]
    had: dict[str, bool] = field(default_factory=dict)  # each item, and whether it is a target
    acted_on: tuple[str, ...] = ()  # those that were also shown are its clicks
    earliest: float = math.inf  # of those events


class Outcomes:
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
                user_id = row["user_id"] and row["user_id"].strip()
                for key in keys_of(user_id, row.get("anonymous_id")):
                    self._by_user[key].append(outcome)
        for outcomes in self._by_user.values():
            outcomes.sort(key=TIME)

    def add(self, event: Event) -> None:
        if outcome := ranking_of(event, self, self._window_s):
            types = self._target_types
            is_target = event.type is None or (
                type_key(event.type) in types
                if types
                else not (is_return(event.type) or self._meanings.of(event.type).negative)
            )
            outcome.had[event.item_id] = is_target or outcome.had.get(event.item_id, False)
            if not (is_against(event) or event.item_id in outcome.acted_on):
                outcome.acted_on += (event.item_id,)
            outcome.earliest = min(outcome.earliest, event.time)

    def named(self, ranking_id: str) -> Outcome | None:
        return self.by_id.get(ranking_id)

    def between(self, key: str, start: float, end: float) -> Iterable[Outcome]:
        found = self._by_user.get(key, [])
        places = range(bisect_left(found, start, key=TIME), bisect_right(found, end, key=TIME))
        return map(found.__getitem__, reversed(places))
