"""What an event's type says."""

import re

RETURN = "return"

_UNDOING = {"return", "returns", "returned", "chargeback", "reversal"}
_UNDOING_STEMS = ("cancel", "refund")


def is_return(event_type: str) -> bool:
    """Whether it undoes a purchase: `cancel`, `Order Refunded`, `itemReturned`."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", event_type)]
    if "visit" in words:  # a return visit
        return False
    return any(word in _UNDOING or word.startswith(_UNDOING_STEMS) for word in words)
