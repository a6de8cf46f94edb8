"""Compares names without regard to their case and punctuation."""

import re
import unicodedata
from functools import lru_cache


def without_type(name: str) -> str:
    """Drop the type from a name as RecBole writes it, such as `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$", "", name)


@lru_cache(4096)
def plain_name(name: str) -> str:
    """Return the one form of `Customer ID`, `customerId` and `customer_id`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", without_type(name))).casefold()
