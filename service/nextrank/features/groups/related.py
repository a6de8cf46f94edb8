"""Measures what shares orders with the cart, and what shares users with the history."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextrank.features.group import FILTER_MASK, Past, Signal, fill
from nextrank.features.layout import Layout
from nextrank.features.lineup import UNKNOWN, Lineup
from nextrank.models.related import NO_RELATED, fit_related
from nextrank.numeric.arrays import Floats, Ints, Times
from nextrank.numeric.compiled import kernel, leaf
from nextrank.schema.activity import DAY
from nextrank.schema.sequences import Events

BASKET_HALF_LIFE, USER_HALF_LIFE = 60 * DAY, 120 * DAY
BASKET_PENALTY, USER_PENALTY = 100, 300
BASKET_ENTRIES, USER_ENTRIES = 400, 100  # for each item


class Cart(NamedTuple):
    """The other groups read the cart too, as the history's newest basket."""

    cart_offsets: Ints = NO_RELATED.offsets
    cart_columns: NDArray[np.int32] = NO_RELATED.columns
    cart_weights: Floats = NO_RELATED.weights

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        parts = ("ease", "best_ease", "share", "best_share", "mean_ease", "members")
        signals = [
            Signal("cart", parts, "It often shares an order with the items in the cart."),
            Signal("user", ("cart_size", "only_cart")),
        ]
        return signals if layout.reads_cart else []

    @classmethod
    def fit(cls, past: Past) -> "Cart":
        if not past.layout.reads_cart:
            return cls()
        events = past.events.where(past.is_target)
        events = events.where((np.diff(events.basket_offsets) > 1)[events.baskets])
        table = events.baskets, events.items, _recency(events, BASKET_HALF_LIFE), past.items
        return cls(*fit_related(*table, BASKET_PENALTY, BASKET_ENTRIES))

    def compute(self, lineup: Lineup, out: Floats) -> None:
        cart, rows = lineup.cart, lineup.rows
        if not len(cart):
            return
        heads, links = _chains(rows)
        for row in cart:
            start, stop = _span(self.cart_offsets, row)
            for entry in range(start, stop):
                c = _find(self.cart_columns[entry], rows, heads, links)
                if c >= 0:
                    ease, share = self.cart_weights[entry, 0], self.cart_weights[entry, 1]
                    out[0, c], out[1, c] = out[0, c] + ease, max(out[1, c], ease)
                    out[2, c], out[3, c] = out[2, c] + share / len(cart), max(out[3, c], share)
                    out[5, c] += 1 / len(cart)
        for c in range(len(rows)):
            out[4, c] = out[0, c] / len(cart)
            for part in range(5):
                out[part, c] = _signed_root(out[part, c])
        fill(out[6], math.log1p(len(cart)))
        fill(out[7], 1.0 if len(lineup.history.rows) <= len(cart) else 0.0)


class Affinity(NamedTuple):
    """It finds items that are new to the user, among those that people like them have."""

    affinity_offsets: Ints = NO_RELATED.offsets
    affinity_columns: NDArray[np.int32] = NO_RELATED.columns
    affinity_weights: Floats = NO_RELATED.weights
    affinity_events: int = 150
    affinity_decay: float = 0.97

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        meaning = "People who have this user's items have it too."
        return [Signal("affinity", ("all", "lately"), meaning)] if layout.reads_affinity else []

    @classmethod
    def fit(cls, past: Past) -> "Affinity":
        if not past.layout.reads_affinity:
            return cls()
        events = past.events.where(past.is_target)
        table = events.users, events.items, _recency(events, USER_HALF_LIFE), past.items
        return cls(*fit_related(*table, USER_PENALTY, USER_ENTRIES))

    def compute(self, lineup: Lineup, out: Floats) -> None:
        history, rows = lineup.history.rows, lineup.rows
        (heads, links), weight = _chains(rows), 1.0
        for back in range(min(len(history), self.affinity_events)):
            start, stop = _span(self.affinity_offsets, history[len(history) - 1 - back])
            for entry in range(start, stop):
                c = _find(self.affinity_columns[entry], rows, heads, links)
                if c >= 0:
                    out[0, c] += self.affinity_weights[entry, 0]
                    out[1, c] += self.affinity_weights[entry, 0] * weight
            weight *= self.affinity_decay
        for c in range(len(rows)):
            out[0, c], out[1, c] = _signed_root(out[0, c]), _signed_root(out[1, c])


def _recency(events: Events, half_life: float) -> Times:
    if not events.by_clock:
        return np.ones(len(events.items))
    weights: Times = np.exp2((events.times - events.times.max()) / half_life)
    return weights


@kernel
def _chains(rows: Ints) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return a chained hash table from a row to its place, counted from 1."""
    heads, links = np.zeros(FILTER_MASK + 1, np.int32), np.zeros(len(rows) + 1, np.int32)
    for c in range(len(rows)):
        links[c + 1], heads[rows[c] & FILTER_MASK] = heads[rows[c] & FILTER_MASK], c + 1
    return heads, links


@leaf
def _find(row: int, rows: Ints, heads: NDArray[np.int32], links: NDArray[np.int32]) -> int:
    link = heads[row & FILTER_MASK]
    while link and rows[link - 1] != row:
        link = links[link]
    return int(link) - 1


@leaf
def _span(offsets: Ints, row: int) -> tuple[int, int]:
    return (0, 0) if row == UNKNOWN else (int(offsets[row]), int(offsets[row + 1]))


@leaf
def _signed_root(value: float) -> float:
    return math.copysign(math.sqrt(abs(value)), value)
