"""Writes and reads the cursors of `next` and `after`. They hold all that a later page needs.

A cursor lists what has been shown, so a ranking may change between pages. So that it stays short,
/recommend goes through the rest of the catalog by id once the list is long.
"""

import binascii
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np

from nextrank.engine.request import Request
from nextrank.engine.resolve import Resolved
from nextrank.errors import RequestError
from nextrank.rules.model import Rules
from nextrank.rules.ruling import Ruling

RANKED_ITEMS, RANKED_CHARS = 1000, 50_000  # of the ids that a cursor lists
CHECK_BYTES = 4


class Cursor(msgspec.Struct, array_like=True, gc=False):
    request: int = 0  # a digest of what must stay the same
    anchor: str | None = None  # without a user, an item that the history must still have
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0  # how many results came before
    ids: list[str] = []
    places: list[int] = []
    last_id: str | None = None  # once /recommend goes by id

    def on_this_page(self, rules: Rules) -> Rules:
        """Return the rules with the pins that are still to come, at their places on this page."""
        if not rules.pin:
            return rules
        coming = (pin for pin in rules.pin if pin.position > self.offset and self.last_id is None)
        moved = (pin._replace(position=pin.position - self.offset) for pin in coming)
        return replace(rules, pin=tuple(moved))


FIRST_PAGE = Cursor()
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Cursor).decode


def read_cursor(sent: str, request: Request) -> Cursor:
    try:
        cursor = _decode(urlsafe_b64decode(f"{sent}==")[CHECK_BYTES:])
    except (binascii.Error, ValueError):
        cursor = None
    if cursor is None or _written(cursor) != sent:
        message = "`after` is damaged. Send the `next` of the previous response as it is."
        raise RequestError(message, code="bad_cursor")
    history = request.history.ids if request.history else ()
    if cursor.request != _digest(request) or cursor.anchor not in (None, *map(str.strip, history)):
        raise RequestError(
            "`after` belongs to another request. Keep the route, the user, the subject, the "
            "candidates, the rules, the objective, the scenario and the backend as they were.",
            code="bad_cursor",
        )
    return cursor


def without_later_pins(rules: Rules, size: int) -> Rules:
    """Leave a pin beyond the retrieved list to its own page, or it would end this one."""
    return replace(rules, pin=tuple(pin for pin in rules.pin if pin.position <= size))


def leave_out_shown(cursor: Cursor, lists: Resolved) -> None:
    shown = set(cursor.places)
    lists.keep(np.flatnonzero([index not in shown for index in lists.indices.tolist()]))


def next_cursor(
    cursor: Cursor,
    request: Request,
    lists: Resolved,
    ruling: Ruling | None,
    shown: Sequence[int],
) -> str:
    """Return `next`, after a page with these places among the candidates."""
    following = Cursor(cursor.request, cursor.anchor, cursor.offset + len(shown))
    if cursor is FIRST_PAGE:
        following.request = _digest(request)
        if request.history and not (request.user_id or request.anonymous_id):
            following.anchor = request.history.ids[-1].strip()
    sent = lists.sent.ids
    if not request.retrieve:
        following.places = [*cursor.places, *shown]
    elif cursor.last_id is not None:
        following.ids, following.last_id = cursor.ids, max(sent)
    else:
        removed = (each["id"] for each in ruling.removed) if ruling else ()
        ids = following.ids = [*cursor.ids, *map(sent.__getitem__, shown), *removed]
        if len(ids) >= RANKED_ITEMS or sum(map(len, ids)) >= RANKED_CHARS:
            following.last_id = ""
    return _written(following)


def _written(cursor: Cursor) -> str:
    body = _encode(cursor)
    return urlsafe_b64encode(zlib.crc32(body).to_bytes(CHECK_BYTES) + body).decode().rstrip("=")


def _digest(request: Request) -> int:
    candidates = None if request.retrieve else request.candidates.ids
    who, rules = request.anonymous_id or request.user_id, request.rules.digest
    asked = request.subject, request.objective, request.scenario, request.backend
    return zlib.crc32(_encode((who, rules, asked, candidates)))
