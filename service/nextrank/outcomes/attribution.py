"""Decides which ranking an event came from, and which events are clicks and purchases."""

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import Protocol, TypeVar

from nextrank.schema.event_types import BY_NAME, type_key
from nextrank.schema.ids import visitor_key
from nextrank.schema.writes import Event

WINDOW_S = 30 * 60  # from a ranking to an event that does not name it
CLICK_WINDOW_S = 7 * 86_400  # from a click to a purchase of that item


class ShownList(Protocol):
    @property
    def time(self) -> float: ...

    @property
    def shown(self) -> Sequence[str]: ...


Found = TypeVar("Found", bound=ShownList, covariant=True)


class RankingIndex(Protocol[Found]):
    def named(self, ranking_id: str) -> Found | None: ...

    def between(self, key: str, start: float, end: float) -> Iterable[Found]:
        """Yield a person's rankings from `start` to `end`, both included, the latest first."""


def ranking_of(
    event: Event, rankings: RankingIndex[Found], window_s: float = WINDOW_S
) -> Found | None:
    """Return the ranking that an event names.

    For one that names none, return the latest ranking for either of its ids that showed the item,
    within the window.
    """
    if event.ranking_id:
        return rankings.named(event.ranking_id)
    latest = []
    for key in keys_of(event.key, event.anonymous_id):
        for ranking in rankings.between(key, event.time - window_s, event.time):
            if event.item_id in ranking.shown:
                latest.append(ranking)
                break
    return max(latest, key=attrgetter("time"), default=None)


def keys_of(key: str | None, anonymous_id: str | None) -> list[str]:
    """Return a user's key and a visitor's, or whichever there is."""
    return list(filter(None, (key, anonymous_id and visitor_key(anonymous_id))))


def is_against(event: Event) -> bool:
    """Say whether the event is a return or a dislike, which is never a click."""
    return BY_NAME.of(event.type).negative is not None


def is_purchase(event: Event, order_types: Collection[str] = ()) -> bool:
    """Say whether the event is a line of an order. `order_types` holds the keys of types."""
    if order_types:
        return type_key(event.type or "") in order_types
    if event.type is None:  # a publisher's untyped reads are no orders
        return event.value is not None or event.order_id is not None
    return BY_NAME.of(event.type).is_purchase
