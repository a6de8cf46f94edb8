"""Checks the new data against the last run's.

No comparison of models can do this: on cases from a damaged export, a model of that export wins.
"""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from nextrank.bundle import Bundle
from nextrank.bundle.manifest import DataRecord
from nextrank.data.options import Report
from nextrank.schema.events import EventLog
from nextrank.schema.sources import Sources
from nextrank.training.write.contents import data_record

LARGEST_FALL = 0.2  # in events, users or items
LARGEST_LOSS = 0.5  # of the time span, of one type's events, or of the titles
LARGEST_GAP = 0.1  # the share of the last run's events that may be gone
TOO_FEW_TO_TELL = 30
SAMPLE = 2000
DAY_S = 86_400


def signs_of_collapse(sources: Sources, old: Bundle, report: Report) -> list[str]:
    before, now = old.manifest.data, data_record(sources.log)
    if before is None:
        report("Gate: the old bundle does not record its data, so only its totals are compared.")
        counts = old.arrays("popularity")["items"]
        totals = {"events": int(counts.sum()), "items": np.count_nonzero(counts), "users": 0}
        before = DataRecord(**totals, first_time=None, last_time=None, types={})
    return [*_counts(before, now), *_times(before, now), *_lost_events(sources.log, old, report)]


def _counts(before: DataRecord, now: DataRecord) -> Iterator[str]:
    for name in ("events", "users", "items"):
        had, has = getattr(before, name), getattr(now, name)
        if has < (1 - LARGEST_FALL) * had:
            yield f"The number of {name} fell from {had:,} to {has:,}."
    for name, had in before.types.items():
        if had >= TOO_FEW_TO_TELL and (has := now.types.get(name, 0)) < (1 - LARGEST_LOSS) * had:
            yield f"Events of the type {name!r} fell from {had:,} to {has:,}."


def _times(before: DataRecord, now: DataRecord) -> Iterator[str]:
    if before.first_time is None or before.last_time is None:
        return
    if now.first_time is None or now.last_time is None:
        yield "The events have no times, and the last run's had."
        return
    if now.last_time < before.last_time - 1:
        yield (
            f"The events end at {moment(now.last_time)}, and the last run's went on to "
            f"{moment(before.last_time)}."
        )
    had, has = before.last_time - before.first_time, now.last_time - now.first_time
    if has < (1 - LARGEST_LOSS) * had:
        yield f"The time span fell from {had / DAY_S:,.2f} days to {has / DAY_S:,.2f}."


def _lost_events(log: EventLog, old: Bundle, report: Report) -> Iterator[str]:
    """Yield a reason to refuse if users have lost items from the period that both runs cover."""
    if (users := old.users) is None:
        report("Gate: ids are not checked against the last run's, as its bundle has no users/.")
        return
    # The export may start later than the last did. A quantile ignores a stray old event.
    start = None if log.times is None else np.quantile(log.times, 0.01)
    places = {user_id: place for place, user_id in enumerate(log.user_ids)}
    items, offsets, shares = log.sequences.items, log.sequences.offsets, []
    for user_id in map(users.id, _sample(len(users))):
        history = users.history(user_id)
        had = np.array(history.ids, object)
        if start is not None and history.times is not None:
            had = had[history.times > start]
        user = places.get(user_id)
        has = [] if user is None else items[offsets[user] : offsets[user + 1]].tolist()
        if wanted := set(had):
            shares.append(len(wanted.difference(map(log.item_ids.__getitem__, has))) / len(wanted))
    if len(shares) < TOO_FEW_TO_TELL:
        report("Gate: ids are not checked against the last run's, as the two share too few events.")
    # Without times, an export that starts later looks like a loss, so the limit is looser.
    elif (lost := np.mean(shares)) > (LARGEST_LOSS if start is None else LARGEST_GAP):
        yield (
            f"On average {lost:.0%} of a user's items from the last run are gone from the same "
            "period. The export is cut short, or its ids have changed or are mixed up."
        )


def lost_titles(sources: Sources, old: Bundle) -> Iterator[str]:
    stored, in_use = old.items, set(sources.log.item_ids)
    rows = [row for row in stored.has_text.nonzero()[0].tolist() if stored.ids[row] in in_use]
    kept = [
        (item := sources.items.get(stored.ids[rows[at]])) is not None
        and item.text.title == stored.text(rows[at]).title
        for at in _sample(len(rows))
    ]
    if len(kept) >= TOO_FEW_TO_TELL and np.mean(kept) < 1 - LARGEST_LOSS:
        yield f"{1 - np.mean(kept):.0%} of the items have lost the title that they had."


def _sample(count: int) -> list[int]:
    return [int(at) for at in np.random.default_rng(0).permutation(count)[:SAMPLE]]


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"
