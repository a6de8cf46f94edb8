"""Quotes a user's own names in a message, briefly."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

NAMES_SHOWN = PROBLEMS_SHOWN = 5
NAME_CHARS = 60


def some_names(names: Iterable[str]) -> str:
    first = [repr(name[:NAME_CHARS]) for name in islice(names, NAMES_SHOWN + 1)]
    return ", ".join(first[:NAMES_SHOWN]) + (" and more" if len(first) > NAMES_SHOWN else "")


def suggestion(word: str, known: list[str]) -> str:
    close = get_close_matches(word, known, n=1, cutoff=0.75)
    return f" Did you mean `{close[0]}`?" if close else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
