"""Runs a request from start to end: route, admit, resolve, filter, score, arrange, record."""

import os
from collections.abc import Mapping
from functools import partial
from time import time as now

from nextrank.backends.base import NO_MATCH
from nextrank.backends.resources import Resources
from nextrank.engine.answer import Answer, Spent
from nextrank.engine.capacity import Admission
from nextrank.engine.fallback import FallbackChain
from nextrank.engine.new_text import NewText
from nextrank.engine.objective import order_by_worth
from nextrank.engine.paging import (
    FIRST_PAGE,
    leave_out_shown,
    next_cursor,
    read_cursor,
    without_later_pins,
)
from nextrank.engine.recording import as_logged
from nextrank.engine.request import Request, Routing
from nextrank.engine.resolve import (
    Resolved,
    ignored_keys,
    keep_amounts_as_attributes,
    resolve,
    respell_history,
    retype_attributes,
)
from nextrank.engine.retrieving import retrieval_size, retrieved, rulebook
from nextrank.engine.scoring import Scoring
from nextrank.engine.served import ServedBackend
from nextrank.engine.shadows import Shadows
from nextrank.errors import RequestError
from nextrank.experiments.scenarios import Route, Scenarios
from nextrank.experiments.staleness import Staleness
from nextrank.live.rankings import Ranked
from nextrank.live.state import Live
from nextrank.rules.model import Rules
from nextrank.rules.ruling import Ruling
from nextrank.schema.columns import Entries
from nextrank.schema.ids import read_id
from nextrank.schema.objective import Objective
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.metrics import Metrics
from nextrank.text.messages import some_names


class Engine:
    def __init__(
        self,
        backends: Mapping[str, ServedBackend],
        default: str,
        resources: Resources,
        scenarios: Scenarios | None = None,
    ) -> None:
        self.backends = backends
        self.default = default
        self.resources = resources  # those of the service's own bundle
        self.scenarios = scenarios or Scenarios({})
        self.live = Live(LiveSettings(), [resources], Metrics())  # `load_engine` replaces this
        self._new_text = NewText()
        self._shadows = Shadows(backends, self.scenarios, self._record)
        self._staleness = {
            served: Staleness(name, bundle.manifest, served.backend.trained_items, served.metrics)
            for name, served in backends.items()
            if (bundle := served.resources.bundle) and served.backend.trained_items
        }
        manifests = [each.bundle.manifest for each in self.all_resources() if each.bundle]
        self._user_attributes = {
            name for s in backends.values() for name in s.backend.user_attributes
        }
        self._learned_attributes = sorted(
            {name for manifest in manifests for name in manifest.settings.get("attributes", ())}
        )

    def route(self, request: Request | Routing, started: float) -> FallbackChain:
        """Choose the request's backend."""
        user_id = None if request.user_id is None else str(request.user_id)
        # The visitor's id comes first, so that logging in keeps the arm.
        unit = read_id(request.anonymous_id) or user_id
        route = self.scenarios.route(request.scenario, request.backend, unit)
        return FallbackChain(request, started, self.backends, route, self.served(route.backend))

    def admit_early(self, chain: FallbackChain) -> None:
        """Take a place ahead of `rerank`, unless a shadow may have to give way first."""
        if chain.asked.name not in self._shadows.by_backend:
            chain.admit()

    async def rerank(
        self, request: Request, spent: Spent, chain: FallbackChain | None = None
    ) -> Answer:
        # Route, unless the caller did so to take a place early.
        chain = chain or self.route(request, spent.started)
        route, asked = chain.route, chain.asked
        spent.asked, warnings = asked.name, [*request.warnings, *route.warnings]
        rules, cursor = _rules(request, route, asked.resources), FIRST_PAGE
        if request.after:
            cursor = read_cursor(request.after, request)
            rules = cursor.on_this_page(rules)
        top_n, objective = request.top_n or route.top_n, request.objective or route.objective
        if request.retrieve and top_n == route.top_n:
            request.retrieve = max(request.retrieve, top_n or 0)

        # Admit, before any work is done. A caller never waits behind a shadow.
        if asked.name in self._shadows.by_backend and asked.queue.is_busy:
            await self._shadows.by_backend[asked.name].stop()
        chain.admit()
        try:
            # Resolve.
            seen = events = await self._history(request, asked.resources, route.is_personal)
            if not route.is_personal:  # the rules still know what the user has
                request.history = events = Entries([])
            size = request.retrieve and retrieval_size(request.retrieve, top_n, cursor, asked)
            if size:
                if rules.pin and top_n and size < len(asked.resources.catalog):
                    rules = without_later_pins(rules, size)
                asking = request, events, rules, size, cursor, asked, spent
                request.candidates = await retrieved(self._new_text, *asking)
                request.retriever = "nextrank"
            lists = resolve(request, events, asked.resources.catalog, warnings)
            if cursor.places:
                leave_out_shown(cursor, lists)
            if staleness := self._staleness.get(asked):
                staleness.observe(lists.history, lists.candidates)

            # Apply the rules that remove candidates, before any backend is paid.
            ruling = None
            if rules:
                ruling = rulebook(asked.resources).apply(rules, lists.candidates, seen)
                lists.keep(ruling.kept)

            # Score.
            scoring = Scoring(request, lists, spent, chain.admission, self.backends, self._new_text)
            ranking, fallback = await chain.rank(scoring)
        finally:
            chain.leave()
        if request.item_keys or events.types:
            heard = [each.backend.traits for each in scoring.rankings]
            warnings += ignored_keys(request, rules, heard)
        warnings += ranking.warnings
        if request.after and NO_MATCH in warnings:  # the matches were on earlier pages
            warnings.remove(NO_MATCH)

        # Apply the rules that reorder.
        order, served = ranking.order, chain.served
        if objective:
            index = rulebook(asked.resources).index
            order = order_by_worth(objective, ranking, lists, served, index, warnings)
        if ruling:
            order = ruling.arrange(order, request.explain)
            warnings += ruling.warnings
            ranking.per_candidate["rules"] = ruling.moves
        order = order[:top_n]
        indices = lists.indices[order].tolist()

        answer = Answer(
            ranking_id=os.urandom(16).hex(),
            route=route,
            backend=served.name,
            model=ranking.model or served.backend.model,
            bundle=served.resources.bundle.version if served.resources.bundle else None,
            score_type=served.backend.traits.score_type,
            tied=ranking.tied,
            ids=list(map(lists.sent.ids.__getitem__, indices)),
            indices=indices,
            scores=ranking.values[order].tolist(),
            removed=ruling.removed if ruling else None,
            fallback=fallback,
            warnings=warnings,
            explanation=ranking.explained(lists) if request.explain else None,
        )
        if len(order) < len(lists.indices) or 0 < size <= len(lists.sent):
            answer.next = next_cursor(cursor, request, lists, ruling, indices)
        if request.fields:
            shown = lists.candidates.take(order)
            answer.fields = rulebook(asked.resources).fields(request.fields, shown)

        # Record.
        if self.live.is_on and (warning := self.live.warning):
            warnings.append(warning)
        if request.record and (self.live.is_on or route.shadow):
            known = self.resources, self._learned_attributes
            self._record(ranked := as_logged(*known, request, lists, ruling, answer, spent))
            if route.shadow:
                rank = partial(self._rank_unseen, request, lists, ruling, top_n, objective)
                self._shadows.start(route.shadow, asked, ranked, rank)
        return answer

    def _record(self, ranked: Ranked) -> None:
        if self.live.is_on:
            self.live.record(ranked)

    async def _rank_unseen(
        self,
        request: Request,
        lists: Resolved,
        ruling: Ruling | None,
        top_n: int | None,
        objective: Objective | None,
        served: ServedBackend,
        spent: Spent,
    ) -> list[str]:
        ranking = await Scoring(
            request, lists, spent, Admission(), self.backends, self._new_text
        ).rank(served)
        order, index = ranking.order, rulebook(self.resources).index
        if objective and index.catalog.stored is lists.candidates.stored:
            order = order_by_worth(objective, ranking, lists, served, index, [])
        order = ruling.arrange(order, False) if ruling else order
        return [lists.candidates.ids[place] for place in order.tolist()[:top_n]]

    async def _history(self, request: Request, resources: Resources, is_personal: bool) -> Entries:
        """Return the history sent or stored, and put stored attributes under the context."""
        events, ids = request.history, (request.user_id, request.anonymous_id)
        if request.item_keys:
            retype_attributes(request.candidates, request.item_keys, rulebook(resources).index)
        if events is not None:
            respell_history(events, resources.catalog)
            if events.amounts is not None and self._learned_attributes:
                keep_amounts_as_attributes(events, self._learned_attributes, resources)
        if (
            ids != (None, None)
            and self.live.has_histories
            and (events is None or self._user_attributes)
        ):
            person = await self.live.person(*ids, request.time)
            is_personal = is_personal and request.item_id is None
            if self._user_attributes and is_personal and (stored := person.attributes):
                known = {name: stored[name] for name in self._user_attributes & stored.keys()}
                request.context = {**known, **request.context}
            return self.live.history(person, request.time) if events is None else events
        if events is not None:
            return events
        if request.retrieve or any(request.subject):
            return Entries([])
        raise RequestError("`history` is required. This service stores none: see --state.")

    def served(self, name: str | None) -> ServedBackend:
        try:
            return self.backends[self.default if name is None else name]
        except KeyError:
            raise RequestError(
                f"There is no backend {some_names([str(name)])}. This service has: "
                f"{', '.join(self.backends)}.",
                code="unknown_backend",
            ) from None

    def all_resources(self) -> list[Resources]:
        """Return the resources of each bundle once, the service's own first."""
        found = [self.resources, *(served.resources for served in self.backends.values())]
        return list({id(resources): resources for resources in found}.values())

    def report_stalls(self) -> None:
        for served in self.backends.values():
            stalled_s = max(served.backend.stalled_s(), self._new_text.stalled_s(served))
            served.metrics.stalled(served.name).set(stalled_s)

    async def close(self) -> None:
        await self._shadows.close()
        self._new_text.close()
        self.live.close()
        for served in self.backends.values():
            await served.backend.close()


def _rules(request: Request, route: Route, resources: Resources) -> Rules:
    """Return the scenario's and the request's rules that hold now, and one against the cart."""
    rules = route.rules + request.rules if route.scenario else request.rules
    if rules.are_dated:
        rules = rules.at(now() if request.time is None else request.time)
    if request.cart:
        rules += Rules(exclude=frozenset(map(resources.catalog.id_of, request.cart)))
    return rules
