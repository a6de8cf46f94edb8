"""The rival of real_logs.py: LambdaMART on the features that an engineer would count by hand.

It shares no code with nextrank. Every feature of a case comes from strictly earlier events.
"""

from datetime import datetime
from itertools import pairwise

import lightgbm
import numpy as np
import polars as pl
from scipy import sparse

HOUR, DAY = 3600, 86400
HALF_LIVES = np.array([600, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, np.inf])
SETTINGS = {
    "objective": "lambdarank",
    "learning_rate": 0.07,
    "num_leaves": 31,
    "min_data_in_leaf": 50,
    "feature_fraction": 0.7,
    "max_bin": 63,
    "eval_at": [10],
    "verbose": -1,
}


def ndcg(scores, hits):
    gains = 1 / np.log2(np.arange(2, 12))
    top = hits[np.argsort(-scores, kind="stable")[:10]]
    return top @ gains[: len(top)] / gains[: hits.sum()].sum()


def tallies(times, items, size, lists, untils):
    """For each list: decayed counts, age and idle time, and each as a share of the list's most."""
    counts, first, last = np.zeros((size, 7)), np.full(size, np.nan), np.full(size, np.nan)
    done = 0
    for listed, until in zip(lists, untils, strict=True):
        stop = times.searchsorted(until)
        if stop > done:
            new, when, touched = items[done:stop], times[done:stop], np.unique(items[done:stop])
            before = np.nan_to_num(last[touched])
            np.fmin.at(first, new, when)
            np.fmax.at(last, new, when)
            counts[touched] *= 0.5 ** ((last[touched] - before)[:, None] / HALF_LIVES)
            np.add.at(counts, new, 0.5 ** ((last[new] - when)[:, None] / HALF_LIVES))
            done = stop
        idle = until - last[listed]
        decayed = counts[listed] * 0.5 ** (np.nan_to_num(idle)[:, None] / HALF_LIVES)
        found = np.column_stack([decayed, until - first[listed], idle])
        yield np.hstack([found, found / (np.nan_to_num(found).max(0) + 1e-9)])


def own_past(past, now, listed, kinds):
    """`past` has the user's times, items and types, newest first."""
    times, items, types = past
    if not len(times):
        return np.zeros((len(listed), 13 + kinds))
    same, back, ago = listed[:, None] == items, np.arange(len(times)) + 1, now - times
    visits = np.cumsum(np.diff(times, prepend=np.inf) != 0)
    sums = [back * 0 + 1, 0.98**back, 0.5 ** (ago / HOUR), 0.5 ** (ago / 30 / DAY), 0.8**visits]
    sums = same @ np.column_stack([*sums, *(types == kind for kind in range(kinds))])
    had, newest, oldest = same.any(1), same.argmax(1), len(times) - 1 - same[:, ::-1].argmax(1)
    lately = [had / back[newest], had / ago[newest], had / visits[newest], had * ago[oldest]]
    user = np.tile([len(times), ago[0], visits[-1]], (len(listed), 1))
    return np.column_stack([sums, *lately, user, sums[:, 0] / (visits[-1] + 1)])


def covisits(users, items, size):
    """Of events in order by user and time. Also each item's share of users who return to it."""
    pairs = sparse.csr_array((size, size))
    for gap in range(1, 11):
        near = np.flatnonzero(users[gap:] == users[:-gap])
        pairs += sparse.csr_array(
            (np.ones(len(near)), (items[near], items[near + gap])), pairs.shape
        )
    pairs += pairs.T
    scale = sparse.diags_array((pairs.sum(1) + 10) ** -0.5)
    had = sparse.csr_array((np.ones(len(users)), (users, items)), (users.max() + 1, size))
    return (scale @ pairs @ scale).tocsr(), (had > 1).sum(0) / ((had > 0).sum(0) + 5)


def fit_and_score(events, train, test):
    """Each test case's NDCG@10, with counters frozen at the first test case and with live ones."""
    cases, numbers, people = [*train, *test], {}, {}
    events = events.sort("timestamp", maintain_order=True)
    times = events["timestamp"].str.to_datetime(time_zone="UTC").dt.epoch("s").to_numpy() * 1.0
    items = np.array([numbers.setdefault(name, len(numbers)) for name in events["item_id"]])
    users = np.array([people.setdefault(name, len(people)) for name in events["user_id"]])
    types = events["event_type"].rank("dense").cast(pl.Int64).to_numpy() - 1
    lists = [np.array([numbers.setdefault(n, len(numbers)) for n in c["retrieved"]]) for c in cases]
    hits = [np.isin(case["retrieved"], case["targets"]) for case in cases]
    nows = np.array([datetime.fromisoformat(case["time"]).timestamp() for case in cases])
    cuts = np.repeat([nows[0], nows[len(train)]], [len(train), len(test)])

    by_user = users.argsort(kind="stable")
    own = [by_user[a:b] for a, b in pairwise(np.append(0, np.bincount(users).cumsum()))]
    tables = {}
    for cut in np.unique(cuts):
        earlier = by_user[times[by_user] < cut]
        tables[cut] = covisits(users[earlier], items[earlier], len(numbers))
    common = []
    for case, listed, now, cut in zip(cases, lists, nows, cuts, strict=True):
        past = own[people[case["user_id"]]]
        past, (together, again) = past[times[past] < now][::-1], tables[cut]
        near = together[items[past[:100]]][:, listed].toarray() if len(past) else 0 * listed[None]
        summaries = near[0], near[:20].max(0), 0.8 ** np.arange(len(near)) @ near, near.mean(0)
        mine = own_past((times[past], items[past], types[past]), now, listed, types.max() + 1)
        common.append(np.column_stack([*summaries, again[listed], mine, np.arange(len(listed))]))

    frozen, live = (list(tallies(times, items, len(numbers), lists, t)) for t in (cuts, nows))
    shown_at = nows.repeat(list(map(len, lists)))
    shown = list(tallies(shown_at, np.concatenate(lists), len(numbers), lists, nows))
    rates = [a[:, :7] / (b[:, :7] + 3) for a, b in zip(live, shown, strict=True)]
    variants = {"frozen": [frozen], "live": [live, shown, rates]}
    return {name: _boost([common, *more], hits, len(train)) for name, more in variants.items()}


def _boost(blocks, hits, trained):
    rows = [np.hstack(parts).astype(np.float32) for parts in zip(*blocks, strict=True)]

    def data(span):
        sizes = list(map(len, hits[span]))
        return lightgbm.Dataset(np.vstack(rows[span]), np.concatenate(hits[span]), group=sizes)

    checked = int(0.85 * trained)
    stop = lightgbm.early_stopping(30, verbose=False)
    sets = data(slice(checked)), [data(slice(checked, trained))]
    model = lightgbm.train(SETTINGS, sets[0], 400, sets[1], callbacks=[stop])
    ends = np.cumsum(list(map(len, hits[trained:])))
    scores = np.split(model.predict(np.vstack(rows[trained:])), ends[:-1])
    return np.array(list(map(ndcg, scores, hits[trained:])))
