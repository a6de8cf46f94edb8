"""Recognises the event types that undo a purchase."""

import re

RETURN = "return"

_UNDOING = {"return", "returns", "returned", "chargeback", "reversal"}
_UNDOING_STEMS = ("cancel", "refund")


def is_return(event_type: str) -> bool:
    """Say whether the type undoes a purchase, as `cancel`, `Order Refunded`, `itemReturned` do."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", event_type)]
    if "visit" in words:  # a "return visit" undoes nothing
        return False
    return any(word in _UNDOING or word.startswith(_UNDOING_STEMS) for word in words)
