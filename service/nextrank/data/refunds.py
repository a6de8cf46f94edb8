"""Turns a refund that names only an order into a return of each item that is left of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nextrank.data.segment import Message
from nextrank.schema.event_types import BY_NAME, type_key
from nextrank.schema.ids import visitor_key
from nextrank.schema.writes import MONEY_DIGITS, Event, added_up, with_lines_added


def with_refunds(messages: Sequence[Message], stored: Iterable[Event] = ()) -> list[Message]:
    """Return the messages with each such refund's events filled in.

    `stored` has the earlier events of those orders, each under the key that its refund has.
    """
    refunds = {at: message.refund for at, message in enumerate(messages) if message.refund}
    if not refunds:
        return list(messages)
    wanted = {refund.order_id for refund in refunds.values()}
    sent = (event for each in messages for event in each.events if event.order_id in wanted)
    orders: dict[str | None, list[Event]] = defaultdict(list)
    for event in (*stored, *with_lines_added(sent)):
        orders[event.order_id].append(event)
    visitors = defaultdict(set)  # an order that a guest placed may be refunded to their account
    for message in messages:
        if message.profile and message.profile.anonymous_id:
            visitors[message.profile.key].add(visitor_key(message.profile.anonymous_id))

    settled, undone = list(messages), set[tuple[str, str | None]]()
    for at, refund in sorted(refunds.items(), key=lambda pair: pair[1].time):
        if (refund.key, refund.order_id) in undone:
            continue
        own = visitors[refund.key]
        lines = [e for e in orders[refund.order_id] if e.key == refund.key or e.key in own]
        if any(BY_NAME.of(line.type).is_purchase for line in lines):
            undone.add((refund.key, refund.order_id))
            settled[at] = messages[at]._replace(events=_returns(refund, lines))
        else:
            settled[at] = messages[at]._replace(problem="unknown_order")
    return settled


def _returns(refund: Event, lines: Sequence[Event]) -> tuple[Event, ...]:
    """Leave out what went back earlier, as when an order is first cancelled and then refunded."""
    # A line that is both stored and sent again counts once, as it was stored.
    once = {(e.item_id, type_key(e.type or ""), round(e.time, 3)): e for e in reversed(lines)}
    bought, sent_back = defaultdict(list), defaultdict(list)
    for line in reversed(once.values()):
        if (meaning := BY_NAME.of(line.type)).is_purchase:
            bought[line.item_id].append(line)
        elif meaning.negative == "return" and line.time < refund.time:
            sent_back[line.item_id].append(line.quantity)
    returns = []
    for item_id, purchases in bought.items():
        whole = added_up(purchases)
        quantity, value = whole.quantity, whole.value
        if earlier := sent_back[item_id]:
            if not quantity or (left := quantity - sum(n or quantity for n in earlier)) <= 0:
                continue
            quantity, value = left, value and round(value * left / quantity, MONEY_DIGITS)
        returns.append(refund._replace(item_id=item_id, quantity=quantity, value=value))
    return tuple(returns)
