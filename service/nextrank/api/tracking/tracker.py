"""Stores Segment's messages, each once. One that cannot be used is counted and skipped."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from nextrank.api.tracking.batches import Received, too_large
from nextrank.backends.resources import Resources
from nextrank.data.refunds import with_refunds
from nextrank.data.segment import REASONS, Message
from nextrank.http.bodies import off_the_loop
from nextrank.live.doubts import Doubts
from nextrank.live.intake import take_in
from nextrank.live.state import Live
from nextrank.schema.ids import ids_of_key
from nextrank.schema.writes import Event, events_of
from nextrank.telemetry.metrics import Metrics
from nextrank.text.messages import some_names


class Tracker:
    def __init__(self, live: Live, resources: Resources, most: int, metrics: Metrics) -> None:
        self._live, self._resources, self._most, self._metrics = live, resources, most, metrics
        self.count = metrics.counter("track_messages", "Segment's messages.", "result")

    async def store(self, received: Sequence[Received], size: int) -> dict[str, Any]:
        """Return the answer to a body of `size` bytes."""
        doubts, messages = Doubts(), await self._each_once(received)
        messages = with_refunds(messages, await self._refunded_orders(messages))
        for message in messages:
            if message.problem:
                which = (
                    f"A message of {some_names([message.name])}" if message.name else "A message"
                )
                doubts.note(message.problem, f"{which} has {REASONS[message.problem]}.")
        events = [event for message in messages for event in message.events]
        profiles = [message.profile for message in messages if message.profile]
        intake = await off_the_loop(
            size, partial(take_in, events, profiles, self._resources, doubts)
        )
        written = await self._live.add(intake) if any(intake) else None
        skipped = sum(message.is_skipped for message in messages)
        self.count("read").inc(len(messages) - skipped)
        self.count("skipped").inc(skipped)
        added, erased = (written.added, written.erased) if written else (0, 0)
        return {
            "success": True,
            "accepted": added,
            "duplicates": len(events) - added - erased + len(received) - len(messages),
            "skipped": skipped,
            "warnings": [warning.model_dump() for warning in doubts.publish(self._metrics)],
        }

    async def _each_once(self, received: Sequence[Received]) -> list[Message]:
        """Give a message that came before its first time, which makes its events duplicates.

        It is stored again, since its first try may have failed after the receipt was written.
        """
        firsts: dict[bytes, Any] = {}
        for message, time, receipt, content in received:
            if receipt and any(message[:3]):
                firsts.setdefault(receipt, [time, content])
        if firsts:
            firsts |= await self._live.first_receipts(firsts)
        messages = []
        for message, time, receipt, content in received:
            first_time, first_content = firsts.get(receipt or b"", (time, content))
            if content == first_content:
                messages.append(message.at(first_time))
        return messages

    async def _refunded_orders(self, messages: Sequence[Message]) -> list[Event]:
        """Return the stored events of the orders that refunds without products name."""
        orders = defaultdict(set)
        for refund in filter(None, (message.refund for message in messages)):
            orders[refund.key, refund.anonymous_id].add(refund.order_id)
        found: list[Event] = []
        for (key, device), order_ids in orders.items():
            user_id, anonymous_id = ids_of_key(key)
            person = await self._live.person(user_id, anonymous_id or device, None)
            for share in person.shares:
                found += events_of(key, share.known.events.of_orders(order_ids))
            if len(found) > self._most:
                raise too_large(self._most)
            await asyncio.sleep(0)  # rankings that are waiting go first
        return found
