"""Defines a moment: what is known of one user and their candidates when a ranking is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nextrank.numeric.arrays import Floats, Ints, Times
from nextrank.schema.columns import Amounts, Items
from nextrank.schema.items import Attributes


class Matched(NamedTuple):
    """Holds a query, and how each candidate matches it."""

    plain: str
    measures: Floats  # [text.queries.MEASURES, candidates]
    embedding: Floats | None


@dataclass(slots=True)
class Moment:
    time: float
    history: Items  # oldest first
    history_times: Times
    history_types: Sequence[str | None] | None
    candidates: Items  # in the retriever's order, each id once
    context: Attributes  # the request's, over the user's stored attributes
    history_amounts: Amounts | None = None
    cart: Items | None = None
    query: Matched | None = None

    def with_history(self, places: Ints) -> "Moment":
        types, amounts = self.history_types, self.history_amounts
        return replace(
            self,
            history=self.history.take(places),
            history_times=self.history_times[places],
            history_types=types and [types[place] for place in places.tolist()],
            history_amounts=None if amounts is None else amounts[places],
        )

    def with_cart_as_history(self) -> "Moment":
        """Return the moment with the cart as the history's newest basket, sorted by id."""
        if not (cart := self.cart):
            return self
        times, types, amounts = self.history_times, self.history_types, self.history_amounts
        time = np.nan if len(times) and np.isnan(times[-1]) else self.time
        blanks = np.full((len(cart), 2), np.nan)
        return replace(
            self,
            history=self.history + cart.take(sorted(range(len(cart)), key=cart.ids.__getitem__)),
            history_times=np.append(times, [time] * len(cart)),
            history_types=types and [*types, *[None] * len(cart)],
            history_amounts=None if amounts is None else np.concatenate([amounts, blanks]),
        )
