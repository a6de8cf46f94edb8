"""Turns an answer into a row of the ranking log."""

from collections.abc import Sequence
from time import perf_counter

from nextrank.backends.base import NO_MATCH
from nextrank.backends.resources import Resources
from nextrank.engine.answer import Answer, Spent
from nextrank.engine.request import Request
from nextrank.engine.resolve import Resolved
from nextrank.engine.retrieving import rulebook
from nextrank.live.rankings import Ranked
from nextrank.rules.ruling import Ruling


def as_logged(
    resources: Resources,
    learned: Sequence[str],
    request: Request,
    lists: Resolved,
    ruling: Ruling | None,
    answer: Answer,
    spent: Spent,
) -> Ranked:
    """Describe a ranking for the log: what was asked, what was known, and what was shown.

    `learned` names the attributes whose values are kept.
    """
    attributes = {}
    if learned:
        candidates = lists.against(resources.catalog).candidates
        attributes = rulebook(resources).values(learned, candidates)
    return Ranked(
        ranking_id=answer.ranking_id,
        time=lists.time,
        user_id=request.user_id and request.user_id.strip(),
        anonymous_id=request.anonymous_id,
        history=request.history,
        context=request.context,
        item_id=request.item_id,
        cart=request.cart or None,
        query=request.query,
        retriever=request.retriever,
        retrieved=request.candidates,
        kept=lists.indices if len(lists.indices) < len(lists.sent) else None,
        attributes=attributes,
        catalog=resources.catalog_file,
        shown=answer.ids,
        pinned=ruling.pinned if ruling else (),
        backend=answer.backend,
        bundle=answer.bundle,
        scenario=answer.route.scenario,
        arm=answer.route.arm,
        split=answer.route.split,
        test=answer.route.test,
        no_match=NO_MATCH in answer.warnings if request.query else False,
        fallback=answer.fallback.reason if answer.fallback else None,
        latency_ms=(perf_counter() - spent.started) * 1000,
        cost_usd=spent.usage.cost_usd if spent.usage else None,
    )
