"""Bounds how many requests run on a backend, and how many wait for it."""

import asyncio
import math
from collections import deque
from time import perf_counter

from prometheus_client import Gauge

from nextrank.engine.request import Spent
from nextrank.errors import DeadlineError, OverloadedError

SCORING_MARGIN = 1.25
# A queue may take this share of a deadline. A long one absorbs a burst, but gains nothing in a
# lasting flood, where any hiccup would make all of it late.
SHARE_IN_A_BURST = 0.8
SHARE_IN_A_FLOOD = 0.4
PACE_WEIGHT = 0.1
FIRST_PACE_S = 0.001

Waiter = tuple[float, asyncio.Future[None]]


class MovingAverage:
    value = 0.0

    def add(self, sample: float) -> None:
        self.value += (sample - self.value) * (0.2 if self.value else 1)


class Admission:
    def __init__(self, name: str, concurrency: int, capacity: int, gauge: Gauge) -> None:
        self.scoring_s = MovingAverage()
        self.pace_s = 0.0  # on the loop: from one turn to the next, with all else that it does
        self.full = f"{name} is full. Try again shortly."
        # The arrival times of requests that were let past the door, and are on their way here.
        self.expected: set[float] = set()
        self._name = name
        self._concurrency = self._free = concurrency
        self._capacity = capacity
        self._admitted = 0
        self._last_free = 0.0
        self._waiting: deque[Waiter] = deque()
        self._gauge = gauge

    @property
    def must_wait(self) -> bool:
        return self._admitted >= self._concurrency

    def has_room(self, left_s: float, others: int = 0, beside_s: float = 0) -> bool:
        """With `others` on their way too, and `beside_s` of other work in each round."""
        return self._admitted + others < self._capacity

    def refuse_if_full(self, spent: Spent, until: float) -> None:
        # Callers of a hanging backend all fall back at once, and that round misleads the forecast.
        left_s = math.inf if spent.has_fallen_back else until - perf_counter()
        if self._admitted and not self.has_room(left_s):
            raise OverloadedError(self.full)

    async def enter(self, spent: Spent, until: float) -> None:
        self.refuse_if_full(spent, until)
        self._count(+1)
        if self._free:
            self._free, self._last_free = self._free - 1, spent.started
            return self._begin_turn()
        arrived = perf_counter()
        try:
            await self._wait((spent.started, asyncio.get_running_loop().create_future()))
        finally:
            spent.queue_s += perf_counter() - arrived
        # Otherwise, in a long queue, every request would start too late and be cut off half done.
        if perf_counter() + SCORING_MARGIN * self.scoring_s.value > until:
            self.leave()
            raise DeadlineError(f"The wait for {self._name} left it too little time to answer.")

    def leave(self) -> None:
        self._count(-1)
        self._pass_on()

    async def _wait(self, waiter: Waiter) -> None:
        # One that has already waited elsewhere, as for the backend that it falls back from.
        if self._waiting and waiter[0] < self._waiting[0][0]:
            self._waiting.appendleft(waiter)
        else:
            self._waiting.append(waiter)
        try:
            await waiter[1]
        except BaseException:
            self._count(-1)
            if not waiter[1].cancelled():  # its turn had just come
                self._pass_on()
            elif waiter in self._waiting:
                self._waiting.remove(waiter)
            raise

    def _pass_on(self) -> None:
        while self._waiting:
            _, turn = self._waiting.popleft()
            if not turn.done():
                self._begin_turn()
                return turn.set_result(None)
        self._free += 1

    def _begin_turn(self) -> None:
        pass

    def _count(self, change: int) -> None:
        self._admitted += change
        self._gauge.inc(change)


class LoopAdmission(Admission):
    """For work done on the event loop: one request a round, so that the loop reads in between.

    Otherwise requests would wait unseen in their sockets, and none could be refused in time.
    """

    def __init__(self, name: str, capacity: int, gauge: Gauge) -> None:
        super().__init__(name, 1, capacity, gauge)
        self.pace_s = FIRST_PACE_S
        self._turn_began = 0.0
        self._out_of_turn = 0

    async def enter(self, spent: Spent, until: float) -> None:
        if not spent.has_fallen_back:
            return await super().enter(spent, until)
        # It has waited once already, and rounds are slow while many calls are being cancelled.
        self._out_of_turn += 1
        self._count(+1)

    def has_room(self, left_s: float, others: int = 0, beside_s: float = 0) -> bool:
        ahead = self._admitted + others
        if ahead >= self._capacity:
            return False
        is_flooded = not self._free and perf_counter() - self._last_free > left_s
        share = SHARE_IN_A_FLOOD if is_flooded else SHARE_IN_A_BURST
        return not ahead or (ahead + 1) * (self.pace_s + beside_s) < share * left_s

    def leave(self) -> None:
        self._count(-1)
        if self._out_of_turn:
            self._out_of_turn -= 1
        else:
            asyncio.get_running_loop().call_soon(self._end_turn)

    def _begin_turn(self) -> None:
        self._turn_began = perf_counter()

    def _end_turn(self) -> None:
        self.pace_s += PACE_WEIGHT * (perf_counter() - self._turn_began - self.pace_s)
        self._pass_on()
