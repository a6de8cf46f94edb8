"""Has a bundle answer the gate's cases through the engine, as the service would have."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextrank.bundle import Bundle
from nextrank.engine.answer import Spent
from nextrank.engine.engine import Engine
from nextrank.engine.loading import load_engine
from nextrank.engine.parsing import RETRIEVED
from nextrank.engine.request import Request
from nextrank.engine.retrieving import retriever
from nextrank.schema.activity import Activity
from nextrank.schema.cases import Case
from nextrank.schema.columns import Entries
from nextrank.schema.items import Attributes, ItemData
from nextrank.schema.pasts import Pasts
from nextrank.schema.sources import Sources
from nextrank.settings import Settings

BEST_FIRST = ("fusion", "sasrec", "dcnv2", "lightgcn", "popularity")
RULES = ("popularity", "buy-again", "recent", "trending")
MODEL, RETRIEVER = "model", "the retriever's order"

Rankings = dict[str, list[str]]  # by MODEL, RETRIEVER or the name of a rule


class Replay(NamedTuple):
    """A replay holds the log that the cases come from, and says how to play it between them."""

    sources: Sources
    live_from: float  # events and rankings later than this reach the counters at their time
    attributes: Mapping[str, Attributes]  # by item, past values that differ from today's
    device: str


def answers(
    bundle: Bundle, cases: Sequence[Case], replay: Replay, with_rules: Sequence[bool] = ()
) -> list[Rankings]:
    """Rank each case with the bundle's best model, and where `with_rules` says so, by the rules."""
    best = next(name for name in BEST_FIRST if name in bundle.manifest.models)
    backends = list(dict.fromkeys([best, *RULES]))
    engine = load_engine(
        Settings(bundle=bundle.path, enabled_backends=backends, device=replay.device)
    )
    then = {key: ItemData(attributes=values) for key, values in replay.attributes.items()}
    catalog = engine.resources.catalog
    changes = {key: item for key, item in then.items() if key in catalog}
    retriever(engine.resources).indexer.follow(catalog.with_changes(changes), list(changes))
    asking = _ask_all(engine, cases, replay, with_rules or [False] * len(cases))
    with ThreadPoolExecutor(1) as thread:  # in a notebook, this thread already runs an event loop
        return thread.submit(asyncio.run, asking).result()


async def _ask_all(
    engine: Engine, cases: Sequence[Case], replay: Replay, with_rules: Sequence[bool]
) -> list[Rankings]:
    pasts, found = Pasts(replay.sources.log), {}
    feed = _LiveFeed(engine.resources.activity, replay)
    try:
        for place in sorted(range(len(cases)), key=lambda at: cases[at].time or -np.inf):
            feed.play_until((case := cases[place]).time or -np.inf)
            found[place] = await _ask(engine, case, pasts, with_rules[place])
    finally:
        await engine.close()
    return [found[place] for place in range(len(cases))]


async def _ask(engine: Engine, case: Case, pasts: Pasts, with_rules: bool) -> Rankings:
    async def ranked(request: Request) -> list[str]:
        return (await engine.rerank(request, Spent())).ids

    asker = case.user_id, case.anonymous_id
    request = Request(
        pasts.before(*asker, case.time) if case.history is None else Entries.of(case.history),
        Entries.of(case.candidates()),
        user_id=case.user_id,
        anonymous_id=case.anonymous_id,
        time=case.time,
        context=case.context,
        retrieve=0 if case.retrieved else RETRIEVED,
        **case.subject._asdict(),
        retriever=case.retriever or "caller",
    )
    rankings = {MODEL: await ranked(request)}
    if not with_rules:
        return rankings
    if request.retrieve:  # a rule's ties must not borrow retrieval's order
        shuffled = np.random.default_rng(0).permutation(len(ids := sorted(rankings[MODEL])))
        request = replace(request, retrieve=0, candidates=Entries([ids[at] for at in shuffled]))
    else:
        rankings[RETRIEVER] = case.ids()
    for rule in RULES:
        if rule != engine.default:
            rankings[rule] = await ranked(replace(request, backend=rule))
    return rankings


class _LiveFeed:
    """Plays the events and the logged rankings after `live_from` into a bundle's counters."""

    def __init__(self, activity: Activity, replay: Replay) -> None:
        self._activity, self._log = activity, replay.sources.log
        times = replay.sources.log.events.times
        later = np.flatnonzero(times > replay.live_from)
        self._events = later[times[later].argsort(kind="stable")]
        self._times = times[self._events]
        shown = ((case.time or -np.inf, case.shown or case.ids()) for case in replay.sources.cases)
        self._shown = sorted((each for each in shown if each[0] > replay.live_from), reverse=True)

    def play_until(self, time: float) -> None:
        if count := int(self._times.searchsorted(time)):
            events = self._log.entries(self._events[:count])
            queries = self._log.queries.at(self._events[:count]) if self._log.queries else ()
            types = events.types or [None] * count
            self._activity.add_events(events.ids, self._times[:count], types, queries)
            self._events, self._times = self._events[count:], self._times[count:]
        while self._shown and self._shown[-1][0] < time:
            shown_at, ids = self._shown.pop()
            self._activity.add_shown(ids, shown_at)
