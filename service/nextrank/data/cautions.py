"""What is odd about a log that was read without a fault."""

import re
from collections.abc import Iterator

import numpy as np

from nextrank.data.columns import counted, listed, plain_name, quoted
from nextrank.schema.event_types import is_return
from nextrank.schema.events import EventLog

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
                f"user {quoted(user)} has {most / events:.0%} of the events. If that is a "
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
    spellings = [plain_name(name) or name for name in log.type_names]
    if alike := [
        n for n, s in zip(log.type_names, spellings, strict=True) if spellings.count(s) > 1
    ]:
        yield f"the types {listed(alike)} are spelt differently, and are learned apart"
    returns = [at for at, name in enumerate(log.type_names) if is_return(name)]
    if returns and log.types is not None:
        yield (
            f"taking {counted(int(np.isin(log.types, returns).sum()), 'event')} of type "
            f"{listed([log.type_names[at] for at in returns])} as returns, which are not "
            "predicted unless --target-types names them"
        )
