"""Decides what a log can teach of returns and dislikes.

With enough of them, the network reads them. It would still rank an item that was sent back above
most others, since its user is likelier to buy it than a random one. Such an item therefore goes
last, unless the log shows that people usually come back to it, as they do for another size.
"""

from collections import Counter

import numpy as np

from nextrank.schema.activity import DAY
from nextrank.schema.columns import Entries
from nextrank.schema.event_types import NEGATIVE_KINDS, NegativeKind
from nextrank.schema.rejections import steps_by_item, verdicts
from nextrank.training.fit.job import Job

FEWEST_NEGATIVES = 300
USUALLY, MOST_USERS = 0.5, 5000


def learned_kinds(job: Job) -> list[NegativeKind]:
    """Return the kinds that enough of the training lists will have in their histories."""
    stage, corpus = job.validation, job.corpus
    whole, counts = stage.whole, Counter[NegativeKind | None]()
    if job.mask_seen or whole.is_negative is None:  # then no list has an item of its history
        return []
    asked_until = np.zeros(len(whole), np.int64)
    np.maximum.at(asked_until, stage.users, stage.starts)
    is_met = whole.is_negative & (np.arange(len(whole.items)) < asked_until[whole.users])
    for at, count in enumerate(np.bincount(whole.types[is_met]).tolist()):
        counts[corpus.meanings.of(corpus.type_names[at]).negative] += count
    return [kind for kind in NEGATIVE_KINDS if counts[kind] >= FEWEST_NEGATIVES]


def forgiven_kinds(job: Job, learned: list[NegativeKind]) -> list[NegativeKind]:
    """Return the learned kinds after which the item is usually taken again."""
    return [kind for kind in learned if _share_taken_again(job, kind) > USUALLY]


def _share_taken_again(job: Job, kind: NegativeKind) -> float:
    """Leave out what is taken again within a day: that is a corrected order, and needs no help."""
    events, corpus = job.validation.whole, job.corpus
    assert events.is_negative is not None
    names = np.array([*(name or None for name in corpus.type_names), None], object)
    meanings = {name: corpus.meanings.of(name) for name in names}
    negative = {name for name in meanings if meanings[name].negative == kind}
    outcomes = []
    for user in np.unique(events.users[events.is_negative])[:MOST_USERS].tolist():
        span = slice(*events.offsets[user : user + 2])
        ids, types = list(map(str, events.items[span].tolist())), names[events.types[span]].tolist()
        amounts = None if events.amounts is None else events.amounts[span]
        past = Entries(ids, times=events.times[span], types=types, amounts=amounts)
        for steps in steps_by_item(ids, past, meanings, negative).values():
            if True in (after := list(verdicts(steps))):
                first = after.index(True)
                again = after.index(False, first) if False in after[first:] else None
                if again is None or not steps[again].time - steps[first].time < DAY:
                    outcomes.append(again is not None)
    return float(np.mean(outcomes or [False]))
