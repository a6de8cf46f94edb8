"""Writes items out as text for every language backend, local or hosted."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from pydantic import NonNegativeInt, PositiveInt

from nextrank.backends.base import Notice, Query
from nextrank.backends.settings import BackendSettings
from nextrank.errors import RequestError
from nextrank.schema.items import ItemText

SHORTEST_FIELD = 16
LABELS = ("Title: ", "Main category: ", "Categories: ", "Description: ")


class LanguageSettings(BackendSettings):
    history_items: PositiveInt = 10
    description_chars: NonNegativeInt = 250
    field_chars: PositiveInt = 1000


def render_item(text: ItemText, description_chars: int, field_chars: int) -> str:
    """Render an item as one line, so that it cannot pose as another item or as the prompt."""
    return _line(_fields(text, description_chars), field_chars)


def fill(template: str, **values: str) -> str:
    """Replace each `{name}` in one pass; other braces, and braces in the values, stay text."""
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)


def recent_history(query: Query, settings: LanguageSettings) -> list[ItemText]:
    """Return the latest items, then the cart and the search, which `labelled` tells apart."""
    items = [*query.history[-settings.history_items :], *(query.cart or ())]
    return [*(item.text for item in items), *([ItemText(query.search)] if query.search else ())]


def labelled(lines: Sequence[str], query: Query) -> list[str]:
    """Say which of the rendered `recent_history` is the cart, and which the search."""
    stop = len(lines) - bool(query.search)
    start = stop - len(query.cart or ())
    typed = (json.dumps(line.removeprefix(LABELS[0]), ensure_ascii=False) for line in lines[stop:])
    return [
        *lines[:start],
        *(
            f"In the cart now, so the next item joins this order: {line}"
            for line in lines[start:stop]
        ),
        *(f"Searching now, so the next item must match this query: {text}" for text in typed),
    ]


def field_limits(texts: Sequence[ItemText], settings: LanguageSettings) -> Iterator[int]:
    """Yield ever shorter field lengths to try, skipping those that would cut nothing more."""
    limit = settings.field_chars
    yield limit
    longest = longest_field(texts, settings)
    while limit > SHORTEST_FIELD:
        limit = max(SHORTEST_FIELD, limit * 3 // 4)
        if limit < longest:
            yield limit


def cut_warnings(longest: int, limit: int) -> list[Notice]:
    if longest <= limit:
        return []
    return [Notice("truncated", f"Item fields were cut to {limit} characters to fit the prompt.")]


def too_long(tokens: int, budget: int, advice: str) -> RequestError:
    return RequestError(
        f"The prompt needs {tokens} tokens with every field cut to at most {SHORTEST_FIELD} "
        f"characters, and the limit is {budget}. {advice}",
        code="input_too_long",
    )


def render_to_fit(
    query: Query,
    settings: LanguageSettings,
    count_tokens: Callable[[Sequence[str], Sequence[str]], int],
    budget: int,
) -> tuple[list[str], list[str], list[Notice]]:
    """Return history lines, candidate lines and warnings, with fields cut alike to fit `budget`."""
    history = recent_history(query, settings)
    texts = history + [item.text for item in query.candidates]
    items = [_fields(text, settings.description_chars) for text in texts]
    for limit in field_limits(texts, settings):
        rendered = [_line(fields, limit) for fields in items]
        history_lines, lines = labelled(rendered[: len(history)], query), rendered[len(history) :]
        tokens = count_tokens(history_lines, lines)
        if tokens <= budget:
            return history_lines, lines, cut_warnings(_longest(items), limit)
    raise too_long(tokens, budget, "Send fewer candidates or set `shortlist`.")


def _fields(text: ItemText, description_chars: int) -> tuple[str, ...]:
    return (
        text.title.strip(),
        text.main_category.strip(),
        " > ".join(filter(None, map(str.strip, text.categories))),
        text.description.strip()[:description_chars],
    )


def _line(fields: tuple[str, ...], limit: int) -> str:
    line = " | ".join([LABELS[at] + value[:limit] for at, value in enumerate(fields) if value])
    # The space is the only printable whitespace, so most lines need no splitting.
    return line.rstrip() if line.isprintable() and "  " not in line else " ".join(line.split())


def _longest(items: Iterable[tuple[str, ...]]) -> int:
    return max(map(len, chain.from_iterable(items)), default=0)


def longest_field(texts: Sequence[ItemText], settings: LanguageSettings) -> int:
    return _longest(_fields(text, settings.description_chars) for text in texts)
