"""Large bodies, which would hold up other requests if they were handled on the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

LARGE_BODY = 256 * 2**10
STEP = 32 * 2**10

Result = TypeVar("Result")
# One thread, so that only one large body is ever half decoded in memory.
_thread = ThreadPoolExecutor(1, thread_name_prefix="large-bodies")


async def process(work: Callable[[bytes], Result], body: bytes) -> Result:
    if len(body) < LARGE_BODY:
        return work(body)
    return await asyncio.get_running_loop().run_in_executor(_thread, work, body)


def has_more_values(limit: int, body: bytes) -> bool:
    """A number counts as one, a string or key as three, and a list or object as six.

    A JSON decoder keeps Python's lock until it is done, for a time that follows this number and
    not the body's size. Counting in steps lets other requests through.
    """
    values, in_string, escape = 0, 0, b""
    for start in range(0, len(body), STEP):
        text = (escape + body[start : start + STEP]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if text.endswith(b"\\") else b""
        pieces = text.split(b'"')
        outside = b"".join(pieces[in_string::2])
        in_string = (in_string + len(pieces) - 1) % 2
        values += outside.count(b",") + outside.count(b":") + len(pieces) - 1
        values += 5 * (outside.count(b"[") + outside.count(b"{"))
        if values > limit:
            return True
    return False
