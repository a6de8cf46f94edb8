"""Defines a moment: what is known of one user and their candidates when a ranking is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nextrank.numeric.arrays import Ints, Times
from nextrank.schema.columns import Items
from nextrank.schema.items import Attributes


@dataclass(slots=True)
class Moment:
    time: float
    history: Items  # oldest first
    history_times: Times
    history_types: Sequence[str | None] | None
    candidates: Items  # in the retriever's order, each id once
    context: Attributes

    def with_history(self, places: Ints) -> "Moment":
        types = self.history_types
        return replace(
            self,
            history=self.history.take(places),
            history_times=self.history_times[places],
            history_types=types and [types[place] for place in places.tolist()],
        )
