"""Defines a moment: what is known of one user and their candidates when a ranking is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nextrank.numeric.arrays import Ints, Times
from nextrank.schema.columns import Amounts, Items
from nextrank.schema.items import Attributes


@dataclass(slots=True)
class Moment:
    time: float
    history: Items  # oldest first
    history_times: Times
    history_types: Sequence[str | None] | None
    candidates: Items  # in the retriever's order, each id once
    context: Attributes  # the request's, over the user's stored attributes
    history_amounts: Amounts | None = None

    def with_history(self, places: Ints) -> "Moment":
        types, amounts = self.history_types, self.history_amounts
        return replace(
            self,
            history=self.history.take(places),
            history_times=self.history_times[places],
            history_types=types and [types[place] for place in places.tolist()],
            history_amounts=None if amounts is None else amounts[places],
        )
