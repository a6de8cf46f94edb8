"""What is odd about a log that was read without a fault."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from nextrank.data.columns import listed, quoted
from nextrank.schema.event_types import BY_NAME
from nextrank.schema.events import EventLog
from nextrank.schema.ids import ids_of_key
from nextrank.schema.people import MOST_VISITORS
from nextrank.text.messages import counted

_NOBODY = re.compile(r"[0-]+|-1|9{4,}|guest|anon(ymous)?|unknown|na|none|default|test", re.I)


def cautions(log: EventLog, user_column: str) -> Iterator[str]:
    lengths, events = log.sequences.lengths, len(log.sequences.items)
    busiest = int(lengths.argmax())
    user, most = log.user_ids[busiest], int(lengths[busiest])
    others = np.delete(lengths, busiest)
    if len(others) and most >= 10:
        stands_out = most > 3 * others.max()
        if (stands_out and _NOBODY.fullmatch(user)) or (
            most > events / 2 and most > 2 * others.max()
        ):
            yield (
                f"{described(user)} has {most / events:.0%} of the events. If that is a "
                f"placeholder for guests or a bot, drop it: --where {f'{user_column}!={user}'!r}"
            )
    counts = np.bincount(log.sequences.items)
    item = log.item_ids[int(counts.argmax())]
    if _NOBODY.fullmatch(item) and len(counts) > 1 and counts.max() > 3 * np.sort(counts)[-2]:
        yield f"item {quoted(item)} has {counts.max() / events:.0%} of the events. A placeholder?"
    if log.times is not None and log.times.min() == 0 and np.median(log.times) > 1e8:
        undated = counted(int((log.times == 0).sum()), "event")
        yield f"the time of {undated} is 0, or 1970, which puts them first. Is it a placeholder?"
    if log.times is not None and events > len(lengths):
        firsts, lasts = log.sequences.offsets[:-1], log.sequences.offsets[1:] - 1
        if (log.times[firsts] == log.times[lasts]).all():
            yield (
                "all times of each user are equal, so they cannot order the events. Choose "
                "another --time-column, or keep the file's order with --time-column none"
            )
    negatives = [at for at, name in enumerate(log.type_names) if BY_NAME.of(name).negative]
    if negatives and log.types is not None:
        yield (
            f"taking {counted(int(np.isin(log.types, negatives).sum()), 'event')} of type "
            f"{listed([log.type_names[at] for at in negatives])} as returns or dislikes, which "
            "count against their items; --negative-types changes that"
        )
    pairs = {(login.visitor, login.user_id) for login in log.logins}
    for side, noun in enumerate(("users", "visitors")):
        for key, count in Counter(pair[side] for pair in pairs).most_common(1):
            if count > MOST_VISITORS:
                yield f"{described(key)} is linked to {count:,} {noun}. A placeholder or a kiosk?"


def described(key: str) -> str:
    """Name a user or a visitor."""
    user_id, anonymous_id = ids_of_key(key)
    return f"visitor {quoted(anonymous_id)}" if user_id is None else f"user {quoted(user_id)}"
