"""Defines what a ranking is about, and the kinds of request that follow from it."""

from typing import Literal, NamedTuple

RetrievedBy = Literal["caller", "nextrank"]  # who chose a list's candidates
# `fusion` may hold a network for each kind, and the gate judges each kind apart.
Kind = Literal["rerank", "recommend", "similar"]
KINDS: dict[Kind, str] = {
    "rerank": "your retriever's lists",
    "recommend": "recommendations",
    "similar": "similar items",
}


class Subject(NamedTuple):
    """A ranking is about an item, or else about nothing but its user."""

    item_id: str | None = None

    @property
    def stand_in(self) -> list[str] | None:
        """Return the ids that replace the user's history, or None if the ranking is personal."""
        return None if self.item_id is None else [self.item_id]

    def kind(self, retriever: RetrievedBy) -> Kind:
        """Return the kind of a request about this subject, given who chose its candidates."""
        if self.item_id is not None:
            return "similar"
        return "rerank" if retriever == "caller" else "recommend"


NO_SUBJECT = Subject()
