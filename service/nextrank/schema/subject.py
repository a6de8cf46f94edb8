"""Defines what a ranking is about, and the kinds of request that follow from it."""

from typing import Literal, NamedTuple

RetrievedBy = Literal["caller", "nextrank"]  # who chose a list's candidates
# `fusion` may hold a network for each kind, and the gate judges each kind apart.
Kind = Literal["rerank", "recommend", "similar", "cart", "search", "hits"]
KINDS: dict[Kind, str] = {
    "rerank": "your retriever's lists",
    "recommend": "recommendations",
    "similar": "similar items",
    "cart": "carts",
    "search": "searches",
    "hits": "your search engine's hits",
}
WITH_QUERY: tuple[Kind, ...] = ("search", "hits")
LONGEST_QUERY, LARGEST_CART = 512, 500


class Subject(NamedTuple):
    """A ranking is about an item, a cart or a query, or else about nothing but its user."""

    item_id: str | None = None
    cart: tuple[str, ...] = ()
    query: str | None = None

    @property
    def stand_in(self) -> list[str] | None:
        """Return the ids that replace the user's history, or None if the ranking is personal."""
        return None if self.item_id is None else [self.item_id]

    def kind(self, retriever: RetrievedBy) -> Kind:
        """Return the kind of a request about this subject, given who chose its candidates."""
        if self.query:
            return "hits" if retriever == "caller" else "search"
        if self.item_id is not None:
            return "similar"
        if self.cart:
            return "cart"
        return "rerank" if retriever == "caller" else "recommend"


NO_SUBJECT = Subject()
