"""Spells items and queries as rows of letters that compiled code can compare."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextrank.schema.items import ItemText
from nextrank.schema.spelling import plain_words

Letters = NDArray[np.uint16]  # code points, padded with zeros
ITEM_LETTERS = 128
SPACE, TITLE_END = ord(" "), ord("|")


def letters_of(texts: Sequence[ItemText]) -> Letters:
    """Return a row for each item: its title, TITLE_END, its categories and its description."""
    return spelt(list(map(_line, texts)), ITEM_LETTERS)


def spelt(lines: Sequence[str], width: int) -> Letters:
    points = np.array(lines, f"U{width}").view(np.uint32).reshape(len(lines), width)
    return points.astype(np.uint16)  # the rare letters beyond 16 bits wrap around


def _line(text: ItemText) -> str:
    title = text.title.strip()
    rest = [*reversed(text.categories), text.main_category, text.description[:ITEM_LETTERS]]
    words = plain_words((title or text.description)[: 2 * ITEM_LETTERS])
    others = dict.fromkeys(plain_words(" ".join(rest)[: 2 * ITEM_LETTERS]) if any(rest) else ())
    return f"{' '.join(words)}|{' '.join(others)}" if others else " ".join(words)
