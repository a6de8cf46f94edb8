"""Decides whether there is room for a request, and gives those that got in their turns."""

import asyncio
import math
from collections import deque
from time import perf_counter

from prometheus_client import Gauge

from nextrank.engine.answer import Spent
from nextrank.errors import DeadlineError, OverloadedError

# A queue may take this share of a deadline. A long queue absorbs a burst, but gains nothing in a
# lasting flood, where any hiccup would make all of it late.
SHARE_IN_A_BURST, SHARE_IN_A_FLOOD = 0.7, 0.4
SCORING_MARGIN = 1.25
# Each ranking empties the CPU's cache, so requests are far cheaper to read or refuse in batches.
TURNS_A_ROUND = 4

Waiter = tuple[float, asyncio.Future[None]]


class MovingAverage:
    def __init__(self, value: float = 0.0) -> None:
        self.value = value

    def add(self, sample: float) -> None:
        self.value += (sample - self.value) * (0.15 if self.value else 1)


class RequestQueue:
    """Bounds how many requests run on a backend at once, and how many wait for it.

    For work on the event loop it gives a few turns a round, so that the loop reads in between.
    Otherwise requests would wait unseen in their sockets, and none could be refused in time.
    """

    def __init__(
        self, name: str, concurrency: int, capacity: int, gauge: Gauge, on_loop: bool = False
    ) -> None:
        self.on_loop = on_loop
        self.scoring_s = MovingAverage()
        self._turn_s = MovingAverage(0.001)  # on the loop, with its share of the other work
        self._name, self._capacity, self._gauge = name, capacity, gauge
        self._turns = self._free_turns = TURNS_A_ROUND if on_loop else concurrency
        self._admitted = self._ended_turns = 0
        self._last_empty = self._round_began = 0.0
        self._waiting: deque[Waiter] = deque()

    @property
    def is_busy(self) -> bool:
        return self._admitted >= (1 if self.on_loop else self._turns)

    def admit(self, due: float) -> None:
        """Take a request in, unless the queue is full or would make it miss the time `due`."""
        now, ahead = perf_counter(), self._admitted
        if not ahead:
            self._last_empty = now
        share = SHARE_IN_A_FLOOD if now - self._last_empty > due - now else SHARE_IN_A_BURST
        wait_s = (ahead + min(ahead, self._turns)) * self._turn_s.value  # its own round counts too
        if ahead >= self._capacity or (ahead and self.on_loop and wait_s >= share * (due - now)):
            raise OverloadedError(f"{self._name} is full. Try again shortly.")
        self._admitted += 1
        self._gauge.inc()

    def release(self) -> None:
        self._admitted -= 1
        self._gauge.dec()

    async def wait_for_turn(self, spent: Spent, until: float) -> None:
        """Return when an admitted request may run. It must then call `end_turn`."""
        arrived = perf_counter()
        if self._free_turns == self._turns:
            self._round_began = arrived
        if self._free_turns:
            self._free_turns -= 1
            return
        try:
            await self._wait((spent.started, asyncio.get_running_loop().create_future()))
        finally:
            spent.queue_s += perf_counter() - arrived
        # Give up if too little time is left, or a long queue would cut off every request half done.
        if perf_counter() + SCORING_MARGIN * self.scoring_s.value > until:
            self.end_turn()
            raise DeadlineError(f"The wait for {self._name} left it too little time to answer.")

    def end_turn(self) -> None:
        self._ended_turns += 1
        if not self.on_loop:
            self._pass_turns_on()
        elif self._ended_turns == 1:
            asyncio.get_running_loop().call_soon(self._pass_turns_on)

    async def _wait(self, waiter: Waiter) -> None:
        # A request that already waited for a backend, and is now falling back, goes first.
        if self._waiting and waiter[0] < self._waiting[0][0]:
            self._waiting.appendleft(waiter)
        else:
            self._waiting.append(waiter)
        try:
            await waiter[1]
        except BaseException:
            if not waiter[1].cancelled():  # its turn had just come
                self.end_turn()
            elif waiter in self._waiting:
                self._waiting.remove(waiter)
            raise

    def _pass_turns_on(self) -> None:
        began, self._round_began = self._round_began, perf_counter()
        self._turn_s.add((self._round_began - began) / self._ended_turns)
        self._free_turns, self._ended_turns = self._free_turns + self._ended_turns, 0
        while self._free_turns and self._waiting:
            if not (turn := self._waiting.popleft()[1]).done():
                self._free_turns -= 1
                turn.set_result(None)


class Admission:
    """Tracks the places that one request holds in queues, at most one for each backend."""

    def __init__(self) -> None:
        self.due = math.inf  # when its answer is needed
        # A request whose backend failed skips the on-loop queues, because a hanging vendor's
        # callers all fall back at once, and rounds are slow while their calls are cancelled.
        self.is_urgent = False
        self._held: dict[str, RequestQueue] = {}

    def enter(self, backend: str, queue: RequestQueue) -> bool:
        """Move to this queue of the backend. Return False if the request skips it."""
        if self.is_urgent and queue.on_loop:
            return False
        if self._held.get(backend) is not queue:
            self.leave(backend)
            queue.admit(self.due)
            self._held[backend] = queue
        return True

    def leave(self, backend: str) -> None:
        if queue := self._held.pop(backend, None):
            queue.release()
