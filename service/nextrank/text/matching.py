"""Measures how well a query's words match a row of letters, despite typos and partial words."""

from typing import NamedTuple

import numpy as np

from nextrank.numeric.arrays import Bools, Floats, Ints
from nextrank.numeric.compiled import compiled, leaf
from nextrank.numeric.vectors import Rows
from nextrank.schema.spelling import QUERY_LETTERS, plain_query
from nextrank.text.letters import SPACE, TITLE_END, Letters, spelt
from nextrank.text.terms import hashed

MATCHES = ("words", "weakest", "letters", "whole", "phrase", "ending")
WORDS, WEAKEST, LETTERS, WHOLE, PHRASE, ENDING = range(len(MATCHES))
GRAM_MASK = 2**12 - 1
MOST_WORDS = 16
ZERO, NINE, PLURAL = map(ord, "09s")
BESIDE_TITLE = 0.7  # a word of the categories or the description counts this much


class Pattern(NamedTuple):
    """Holds a query as the matcher reads it."""

    letters: Letters  # without spaces
    starts: Ints  # of each word, and then the end of the last
    weights: Floats  # of each word; they add up to 1
    grams: Bools  # by hash, the runs of three letters that it has
    least_letters: float = 0.0  # a row with a smaller share of those is compared no further


def pattern_of(query: str, idf: Floats) -> Pattern:
    """Read a query. Rare words weigh more, by `idf` as `terms.fit_idf` gives it."""
    words = plain_query(query).split()[:MOST_WORDS]
    starts = np.cumsum([0, *map(len, words)], dtype=np.int64)
    letters = spelt(["".join(words)], QUERY_LETTERS)[0, : starts[-1]]
    weights = idf[[hashed(word) % len(idf) for word in words]] + np.float32(1e-3)
    grams, points = np.zeros(GRAM_MASK + 1, np.bool_), letters.astype(np.int64)
    grams[_gram(points[:-2], points[1:-1], points[2:])] = True  # type: ignore[arg-type]
    return Pattern(letters, starts, weights / weights.sum(), grams)


@compiled
def _match(pattern: Pattern, rows: Rows, out: Floats) -> None:
    """Write the MATCHES of each row, each from 0 to 1, into that column of `out`."""
    width = rows.table.shape[1]
    text, bounds = np.empty(width, np.uint16), np.empty(width + 1, np.int64)
    met, costs = np.full(GRAM_MASK + 1, -1, np.int64), np.empty((3, width + 1), np.int64)
    if len(pattern.weights):
        _match_rows(pattern, rows, text, bounds, met, costs, out)


def matches(pattern: Pattern, rows: Rows) -> Floats:
    found = np.zeros((len(MATCHES), len(rows.places)), np.float32)
    _match(pattern, rows, found)
    return found


@leaf
def _match_rows(
    pattern: Pattern, rows: Rows, text: Letters, bounds: Ints, met: Ints, costs: Ints, out: Floats
) -> None:
    query, starts, weights, grams, least_letters = pattern
    for c in range(len(rows.places)):
        place = rows.places[c]
        count, in_title = _split((rows.table if place >= 0 else rows.others)[place], text, bounds)
        shared = 0
        for at in range(2, bounds[count]):
            gram = _gram(int(text[at - 2]), int(text[at - 1]), int(text[at]))
            if grams[gram] and met[gram] != c:
                met[gram], shared = c, shared + 1
        out[LETTERS, c] = min(shared / max(len(query) - 2, 1), 1)
        if out[LETTERS, c] < least_letters:
            continue

        weakest, covered, previous = 1.0, 0.0, -2
        for word in range(len(weights)):
            wanted, best, found_at = query[starts[word] : starts[word + 1]], 0.0, -2
            first, last = wanted[0], wanted[-1]
            for at in range(count):
                if text[bounds[at]] != first and text[bounds[at + 1] - 1] != last:
                    continue  # every kind of likeness has one end right
                likeness = _likeness(wanted, text, bounds, at, count, costs)
                if _is_part_of(text[bounds[at] : bounds[at + 1]], query, starts, word):
                    likeness = 0.95
                likeness *= 1 if at < in_title else BESIDE_TITLE
                if likeness > best or (likeness and likeness == best and at == previous + 1):
                    best, found_at = likeness, at
            out[WORDS, c] += weights[word] * best
            if best and 0 <= found_at - previous <= 1:
                out[PHRASE, c] += best / (len(weights) - 1)
            if found_at == in_title - 1 and word == len(weights) - 1:
                out[ENDING, c] = best  # a title tends to end in what the thing is
            covered += best * len(wanted) * (found_at < in_title)
            weakest, previous = min(weakest, best), found_at
        out[WEAKEST, c], out[WHOLE, c] = weakest, min(covered / max(bounds[in_title], 1), 1)


@leaf
def _split(row: Letters, text: Letters, bounds: Ints) -> tuple[int, int]:
    """Copy a row without its spaces, and return how many words it and its title have."""
    length = count = bounds[0] = 0
    in_title = -1
    for at in range(len(row) + 1):
        letter = row[at] if at < len(row) else 0
        if letter and letter != SPACE and letter != TITLE_END:
            text[length], length = letter, length + 1
            continue
        if length > bounds[count]:
            bounds[count + 1], count = length, count + 1
        if letter == TITLE_END:
            in_title = count
        if not letter:
            break
    return count, count if in_title < 0 else in_title


@leaf
def _likeness(
    word: Letters, text: Letters, bounds: Ints, at: int, count: int, costs: Ints
) -> float:
    """Say how well the query's word fits the text's word `at`, or the words from there on."""
    start, stop, size = bounds[at], bounds[at + 1], len(word)
    length, same = stop - start, 0
    while same < size and start + same < bounds[count] and text[start + same] == word[same]:
        same += 1
    if same == size == length:
        return 1.0
    if ZERO <= word[0] <= NINE:  # a number is right or wrong, but 12 may stand for 2012
        is_year = size + length == 6 and abs(size - length) == 2
        return 0.7 if is_year and _are_equal(word[-2:], text[stop - 2 : stop]) else 0.0
    if same == size > length:  # it joins words that the text keeps apart
        for following in range(at + 2, count + 1):
            if bounds[following] == start + size:
                return 0.95
        return 0.7 if size > 4 else 0.0
    if min(size, length) >= 3 and same >= min(size, length):
        last = word[-1] if size > length else text[stop - 1]
        if abs(size - length) <= 2 and last == PLURAL:
            return 0.95  # a plural
    if same == size:  # its start was typed
        return 0.5 + 0.35 * size / length if size > 1 else 0.3
    if same and 2 <= size <= count - at and _are_initials(word, text, bounds, at):
        return 0.5 if size == 2 else 0.8
    if 4 <= size <= length - 3 and _are_equal(word, text[stop - size : stop]):
        return 0.7  # the end of a compound
    allowed = (size >= 3) + (size >= 7)
    if size == length <= 4:  # another letter would make another word, so only a swap is a typo
        allowed *= _total(word) == _total(text[start:stop])
    elif size == 3:  # and `red` is no typo of `bred`
        allowed = 0
    if allowed and abs(size - length) <= allowed:
        edits = _edits(word, text[start:stop], costs)
        if edits <= allowed:
            return 0.9 - edits / size
    return 0.7 * same / max(size, length) if same >= 5 else 0.0  # they share a stem


@leaf
def _is_part_of(compound: Letters, query: Letters, starts: Ints, word: int) -> bool:
    """Say whether the query's word and one beside it spell this word, as `tea cup` does."""
    for first in range(max(word - 1, 0), min(word + 1, len(starts) - 2)):
        start, stop = starts[first], starts[first + 2]
        if stop - start == len(compound) and _are_equal(compound, query[start:stop]):
            return True
    return False


@leaf
def _are_initials(word: Letters, text: Letters, bounds: Ints, at: int) -> bool:
    for step in range(len(word)):  # noqa: SIM110 (numba compiles no generators here)
        if text[bounds[at + step]] != word[step]:
            return False
    return True


@leaf
def _are_equal(one: Letters, other: Letters) -> bool:
    for at in range(len(one)):  # noqa: SIM110 (likewise)
        if one[at] != other[at]:
            return False
    return True


@leaf
def _total(letters: Letters) -> int:
    total = 0
    for at in range(len(letters)):
        total += int(letters[at])
    return total


@leaf
def _edits(one: Letters, other: Letters, costs: Ints) -> int:
    """Count the letters to insert, delete, replace or swap. `costs` holds the last three rows."""
    for column in range(len(other) + 1):
        costs[0, column] = column
    for row in range(1, len(one) + 1):
        now, above, before = costs[row % 3], costs[(row + 2) % 3], costs[(row + 1) % 3]
        now[0] = row
        for column in range(1, len(other) + 1):
            replaced = above[column - 1] + (one[row - 1] != other[column - 1])
            now[column] = min(above[column] + 1, now[column - 1] + 1, replaced)
            is_swap = row > 1 and column > 1 and one[row - 1] == other[column - 2]
            if is_swap and one[row - 2] == other[column - 1]:
                now[column] = min(now[column], before[column - 2] + 1)
    return int(costs[len(one) % 3, len(other)])


@leaf
def _gram(first: int, second: int, third: int) -> int:
    return (first * 40503 + second * 1187 + third * 31) >> 1 & GRAM_MASK
