"""Large bodies, which would hold up other requests if they were handled on the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import anyio.to_process
from anyio.lowlevel import RunVar

from nextrank.compiled import compiled
from nextrank.errors import UnavailableError

LARGE_BODY = 256 * 2**10
# A JSON decoder keeps Python's lock until it is done, for a time that follows the body's values and
# not its size. From this many, a thread is no longer enough.
DENSE_BODY = 150_000
QUOTE, BACKSLASH, COMMA, COLON, OPEN_LIST, OPEN_OBJECT = b'"\\,:[{'

Result = TypeVar("Result")
# One thread and one process, so that only so many large bodies are ever half decoded in memory.
_thread = ThreadPoolExecutor(1, thread_name_prefix="large-bodies")
_one_process: RunVar[anyio.CapacityLimiter] = RunVar("one_process")


async def process(work: Callable[[bytes], Result], body: bytes) -> Result:
    """`work`, and what it returns or raises, must pickle."""
    if len(body) < LARGE_BODY:
        return work(body)
    if await values_in(body) < DENSE_BODY:
        return await asyncio.get_running_loop().run_in_executor(_thread, work, body)
    _one_process.set(limiter := _one_process.get(anyio.CapacityLimiter(1)))
    try:
        return await anyio.to_process.run_sync(work, body, cancellable=True, limiter=limiter)
    except anyio.BrokenWorkerProcess:
        raise UnavailableError("The process that reads large bodies failed. Try again.") from None


async def values_in(body: bytes) -> int:
    return await asyncio.get_running_loop().run_in_executor(_thread, count_values, body)


@compiled
def count_values(body: bytes) -> int:
    """A number counts as one, a string or key as three, and a list or object as six."""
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
