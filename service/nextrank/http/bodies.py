"""Keeps large bodies off the event loop, where they would hold up other requests."""

import asyncio
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from gzip import GzipFile
from io import BytesIO
from typing import TypeVar

from nextrank.numeric.compiled import compiled

LARGE_BODY = 256 * 2**10
QUOTE, BACKSLASH, COMMA, COLON, OPEN_LIST, OPEN_OBJECT = b'"\\,:[{'

Result = TypeVar("Result")
# There is one thread, so that only one large body is ever half decoded in memory.
_thread = ThreadPoolExecutor(1, thread_name_prefix="large-bodies")


async def read_body(read: Callable[[bytes], Result], body: bytes) -> Result:
    """Return `read(body)`, from another thread if the body is large."""
    if len(body) < LARGE_BODY:
        return read(body)
    return await off_the_loop(len(body), partial(read, body))


async def off_the_loop(size: int, work: Callable[[], Result]) -> Result:
    """Return `work()`, from another thread if it is about a large body."""
    if size < LARGE_BODY:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_thread, work)


def inflated(body: bytes, most_bytes: int) -> bytes:
    """Return a gzipped body's content, cut one byte past the limit. Raise ValueError if damaged."""
    try:
        return GzipFile(fileobj=BytesIO(body)).read(most_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(error) from None


@compiled
def count_values(body: bytes) -> int:
    """Weigh a body's JSON values without holding the GIL, which a decoder keeps until it is done.

    A number counts as one, a string or key as three, and a list or object as six.
    """
    values, in_string, is_escaped = 0, False, False
    for byte in body:
        if is_escaped:
            is_escaped = False
        elif byte == QUOTE:
            values, in_string = values + 1, not in_string
        elif in_string:
            is_escaped = byte == BACKSLASH
        elif byte in (COMMA, COLON):
            values += 1
        elif byte in (OPEN_LIST, OPEN_OBJECT):
            values += 5
    return values
