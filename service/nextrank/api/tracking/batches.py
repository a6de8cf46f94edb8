"""Reads a tracking request's body into messages, each with its time and its receipt."""

import math
from hashlib import blake2b
from time import time as now
from typing import NamedTuple

from nextrank.data.segment import Fields, Message, SegmentReader, fields_of, own_time
from nextrank.engine.parsing import decode
from nextrank.errors import RequestError
from nextrank.live.records import owner_of, whole_microseconds
from nextrank.schema.times import read_time

WRONG_CLOCK_S = 60  # a sender's clock that is off by less is left alone


class Received(NamedTuple):
    message: Message
    time: float
    receipt: bytes | None  # the digest of its `messageId`
    content: str  # a digest of what it says, without its time


def read_batch(
    reader: SegmentReader, most: int, call: str | None, is_from_a_page: bool, body: bytes
) -> list[Received]:
    """Read one message of this `call`, or without one a batch of up to `most` lines."""
    document, arrived = fields_of(decode(body)), now()
    sent = [document | {"type": call}] if call else document.get("batch")
    if not isinstance(sent, list):
        raise RequestError('The body must be {"batch": [...]}.')
    found, lines = [], 0
    for fields in sent if call else map(fields_of, sent):
        time = _time(fields, document.get("sentat"), arrived, is_from_a_page)
        message = reader.read(fields, time)
        if (lines := lines + message.lines) > most:
            raise too_large(most)
        name = fields.get("messageid")
        receipt = owner_of(f"message {name}") if name and isinstance(name, str | int) else None
        content = blake2b(repr(message.at(0)).encode(errors="replace"), digest_size=4)
        found.append(Received(message, time or 0, receipt, content.hexdigest()))
    return found


def too_large(most: int) -> RequestError:
    message = f"The batch has over {most} messages or products. Send it in parts."
    return RequestError(message, code="batch_too_large")


def _time(
    fields: Fields, batch_sent_at: object, arrived: float, is_from_a_page: bool
) -> float | None:
    """Return the message's time, corrected for a wrong clock as Segment does.

    A `timestamp` from a server may be that of an old event, and is kept unless it is yet to come.
    """
    if (time := own_time(fields)) is None:
        return None
    if math.isnan(time):
        return whole_microseconds(arrived)
    sent_at = read_time(fields.get("sentat") or batch_sent_at)
    is_by_the_clock = is_from_a_page or "timestamp" not in fields or time > arrived
    if sent_at is not None and is_by_the_clock and abs(arrived - sent_at) > WRONG_CLOCK_S:
        time += arrived - sent_at
    return whole_microseconds(time)
