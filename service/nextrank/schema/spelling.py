"""Compares names and queries without regard to their case and punctuation."""

import re
import unicodedata
from functools import lru_cache

QUERY_LETTERS = 64
_MARKS = re.compile("[\u0300-\u036f'\u2019]")  # accents and apostrophes
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # in Chinese and Japanese, each character is a word
_VOWEL_SIGNS = "\u0900-\u0dff\u0e31-\u0e4e"  # of Indic scripts and Thai, which \w leaves out
_WORD = re.compile(rf"[{UNSPACED}]|\d+|(?:[^\W\d_{UNSPACED}]|[{_VOWEL_SIGNS}])+")
_NUMERALS = {"ii": "2", "iii": "3", "iv": "4"}


def without_type(name: str) -> str:
    """Drop the type from a name as RecBole writes it, such as `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$", "", name)


@lru_cache(4096)
def plain_name(name: str) -> str:
    """Return the one form of `Customer ID`, `customerId` and `customer_id`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", without_type(name))).casefold()


def plain_words(text: str) -> list[str]:
    """Return the words without case or accents. Digits stand apart, so `mw3` is two words."""
    text = text.casefold() if text.isascii() else unicodedata.normalize("NFKD", text).casefold()
    return [_NUMERALS.get(word, word) for word in _WORD.findall(_MARKS.sub("", text))]


@lru_cache(4096)
def plain_query(query: str) -> str:
    """Return the form under which a query's choices are counted."""
    return " ".join(plain_words(query))[:QUERY_LETTERS].rstrip()
