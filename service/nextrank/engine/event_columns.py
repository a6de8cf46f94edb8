"""Cuts a history of plain events out of a body as columns, before any of it is decoded.

A long history otherwise spends most of its time on an object for each event. This only finds where
values start and end. The decoder checks them, and reads any body that has another shape.
"""

from secrets import token_hex
from typing import Any, NamedTuple

import numpy as np
import orjson

from nextrank.arrays import Bytes, Ints
from nextrank.compiled import compiled_brief, leaf

KEY = b'"history"'
STAND_IN = token_hex(16)  # which no caller can have sent
NAMES, NULL = b'"id""time""type"', b"null"
NAME_STARTS = (0, 4, 10, 16)
QUOTE, BACKSLASH, COMMA, COLON, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b'"\\,:[]{}'
SPACE, TAB, NEWLINE, RETURN = b" \t\n\r"


class EventColumns(NamedTuple):
    """Each is JSON values that end with a comma: null where absent, and empty if all are."""

    size: int
    ids: bytes
    times: bytes
    types: bytes

    def decoded(self, column: bytes) -> list[Any]:
        values: list[Any] = orjson.loads(b"[%b]" % column[:-1]) if column else [None] * self.size
        return values


def decode_with_columns(body: bytes) -> Any:
    """As `orjson.loads`, but that `history` may be `EventColumns`."""
    if body.rfind(b"{") > 0 and (start := body.find(KEY)) > 0:  # some item may be an object
        start += len(KEY)
        text, lengths = np.empty((3, len(body)), np.uint8), np.zeros(3, np.int64)
        size, end = _cut(body, start, text, lengths)
        if size:
            document = orjson.loads(b'%b:"%b"%b' % (body[:start], STAND_IN.encode(), body[end:]))
            if type(document) is dict and document.get("history") == STAND_IN:
                columns = (text[at, :length].tobytes() for at, length in enumerate(lengths))
                return document | {"history": EventColumns(size, *columns)}
    return orjson.loads(body)


@compiled_brief
def _cut(body: bytes, at: int, text: Bytes, lengths: Ints) -> tuple[int, int]:
    """From before the colon. Returns the events' number, or 0, and where their list ends."""
    at, size, present = _after(body, _after(body, at, COLON), OPEN_LIST), 0, 0
    while True:
        at, had = _after(body, at, OPEN_OBJECT), 0
        while True:
            at, column = _name(body, _skip_spaces(body, at))
            start = _skip_spaces(body, _after(body, at, COLON))
            at = _value_end(body, start)
            if at == start or had >> column & 1:
                return 0, 0
            _append(body, start, at, text, lengths, column)
            at, had = _skip_spaces(body, at), had | 1 << column
            if _byte(body, at) != COMMA:
                break
            at += 1
        for column in range(3):
            if not had >> column & 1:
                _append(NULL, 0, len(NULL), text, lengths, column)
        at = _skip_spaces(body, _after(body, at, CLOSE_OBJECT))
        size, present = size + 1, present | had
        if _byte(body, at) != COMMA:
            break
        at += 1
    for column in range(3):
        lengths[column] *= present >> column & 1
    return (size if _byte(body, at) == CLOSE_LIST else 0), at + 1


@leaf
def _byte(body: bytes, at: int) -> int:
    """0 at the end, which is where every step goes once the shape is wrong."""
    return body[np.uint64(at)] if at < len(body) else 0


@leaf
def _skip_spaces(body: bytes, at: int) -> int:
    while _is_space(_byte(body, at)):
        at += 1
    return at


@leaf
def _is_space(byte: int) -> bool:
    return byte <= SPACE and (byte == SPACE or byte == NEWLINE or byte == TAB or byte == RETURN)  # noqa: SIM109


@leaf
def _after(body: bytes, at: int, expected: int) -> int:
    at = _skip_spaces(body, at)
    return at + 1 if _byte(body, at) == expected else len(body)


@leaf
def _name(body: bytes, at: int) -> tuple[int, int]:
    """Where the key ends, and its column."""
    for column in range(3):
        first, matched = NAME_STARTS[column], 0
        length = NAME_STARTS[column + 1] - first
        while matched < length and _byte(body, at + matched) == NAMES[first + matched]:
            matched += 1
        if matched == length:
            return at + length, column
    return len(body), 0


@leaf
def _value_end(body: bytes, start: int) -> int:
    """`start` itself for a list, an object or a string without an end."""
    at, first = start, _byte(body, start)
    if first == QUOTE:
        at += 1
        while at < len(body) and _byte(body, at) != QUOTE:
            at += 2 if _byte(body, at) == BACKSLASH else 1
        return at + 1 if at < len(body) else start
    while first != OPEN_LIST and first != OPEN_OBJECT and _byte(body, at) > SPACE:
        if _byte(body, at) == COMMA or _byte(body, at) == CLOSE_OBJECT:
            break
        at += 1
    return at


@leaf
def _append(source: bytes, start: int, stop: int, text: Bytes, lengths: Ints, column: int) -> None:
    """A column has room: an event has seven bytes beside its values, and its null takes five."""
    row, at = text[column], lengths[column]
    for offset in range(stop - start):
        row[np.uint64(at + offset)] = source[np.uint64(start + offset)]
    row[at + stop - start], lengths[column] = COMMA, at + stop - start + 1
