"""Says what an event's type means: a purchase, a return, a dislike, or one that is new."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from nextrank.schema.spelling import plain_name

NegativeKind = Literal["return", "dislike"]
NEGATIVE_KINDS: tuple[NegativeKind, ...] = ("return", "dislike")
PURCHASE, RETURN = "purchase", "return"

_LONGEST = 512  # characters that are looked at, which bounds the caches
_UNDOING = {"return", "returns", "returned", "chargeback", "reversal"}
_UNDOING_STEMS = ("cancel", "refund")
_DISLIKING = re.compile(r"dislike|downvote|thumbs?down|notinterested")
_BUYING = re.compile(r"purchase[sd]?|buy|bought|order(s|ed)?|transaction|sale|sold|paid")
_LIKING = re.compile(r"liked?|upvoted?|thumbs?up")


def is_return(event_type: str) -> bool:
    """Say whether the type undoes a purchase, as `cancel`, `Order Refunded`, `itemReturned` do."""
    words = _words(event_type)
    if "visit" in words:  # a "return visit" undoes nothing
        return False
    return any(word in _UNDOING or word.startswith(_UNDOING_STEMS) for word in words)


def type_by_sign(event_type: str | None, quantity: float | None) -> str | None:
    """Return an event's type. A negative quantity makes it a return, whatever it says."""
    is_undone = quantity is not None and quantity < 0
    return RETURN if is_undone and not (event_type and is_return(event_type)) else event_type


def type_key(event_type: str) -> str:
    """Return what all spellings of a type share, as `Purchase` and `purchase` are one."""
    return plain_name(event_type[:_LONGEST]) or event_type


class TypeMeaning(NamedTuple):
    name: str | None  # as training spelt it, if it saw the type
    is_unseen: bool = False  # training saw types, and not this one
    negative: NegativeKind | None = None
    is_purchase: bool = False  # a return can undo it
    approves: bool = False  # it outweighs an earlier return or dislike


class TypeMeanings:
    """Interprets types for one bundle. Without one, names alone decide."""

    def __init__(
        self,
        known: Sequence[str] = (),
        targets: Sequence[str] = (),
        negatives: Sequence[str] | None = None,
    ) -> None:
        """`targets` is empty if every type is one. `negatives` is None unless they were named."""
        self.known = [name for name in known if name]
        self._spellings = {type_key(name): name for name in self.known}
        self._targets = set(map(type_key, targets))
        self._negatives = None if negatives is None else set(map(type_key, negatives))
        positive = [name for name in self.known if not self._negative(name)]
        # These types are read as history, and are not predicted.
        self.browsing = [n for n in positive if targets and n not in targets and not is_return(n)]
        self._bought = {name for name in positive if _is_buying(name)} or set(
            targets if self.browsing else ()
        )
        self._cached = lru_cache(1024)(self._meaning)

    def of(self, sent: str | None) -> TypeMeaning:
        return self._cached(sent and sent[:_LONGEST])

    @property
    def negatives(self) -> dict[str, NegativeKind]:
        """Return the negative types that training saw, with their kinds."""
        return {name: kind for name in self.known if (kind := self._negative(name))}

    def _meaning(self, sent: str | None) -> TypeMeaning:
        if not sent:
            return TypeMeaning(None, is_purchase=True, approves=True)
        name = sent if sent in self.known else self._spellings.get(type_key(sent), sent.strip())
        is_unseen = bool(self.known) and name not in self.known
        if negative := self._negative(name):
            return TypeMeaning(name, is_unseen, negative)
        is_purchase = name in self._bought or _is_buying(name)
        approves = is_purchase or bool(_LIKING.fullmatch(type_key(name)))
        return TypeMeaning(name, is_unseen, None, is_purchase, approves)

    def _negative(self, name: str) -> NegativeKind | None:
        key = type_key(name)
        if self._negatives is not None:
            is_negative = key in self._negatives
        else:
            is_named_so = is_return(name) or bool(_DISLIKING.search(key))
            is_negative = is_named_so and key not in self._targets
        return ("return" if is_return(name) else "dislike") if is_negative else None


BY_NAME = TypeMeanings()


def _words(event_type: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", event_type)]


def _is_buying(event_type: str) -> bool:
    return any(map(_BUYING.fullmatch, _words(event_type))) and not is_return(event_type)
