"""Runs a request from start to end: route, admit, resolve, filter, score, arrange, record."""

import os
from collections.abc import Mapping
from functools import partial
from time import perf_counter

from nextrank.backends.resources import Resources
from nextrank.engine.answer import Answer, Spent
from nextrank.engine.capacity import Admission
from nextrank.engine.event_types import read_types
from nextrank.engine.fallback import FallbackChain
from nextrank.engine.new_text import NewText
from nextrank.engine.request import Request, Routing
from nextrank.engine.resolve import (
    Resolved,
    ignored_keys,
    keep_amounts_as_attributes,
    resolve,
    respell_history,
    retype_attributes,
)
from nextrank.engine.scoring import Scoring
from nextrank.engine.served import ServedBackend
from nextrank.engine.shadows import Shadows
from nextrank.errors import RequestError
from nextrank.experiments.scenarios import Scenarios
from nextrank.experiments.staleness import Staleness
from nextrank.live.rankings import Ranked
from nextrank.live.state import Live
from nextrank.retrieval.retriever import Retriever
from nextrank.rules.model import Rules
from nextrank.rules.rulebook import Rulebook
from nextrank.rules.ruling import Ruling
from nextrank.schema.columns import Entries
from nextrank.schema.ids import read_id
from nextrank.schema.typed_history import UNTYPED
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
        rules = route.rules + request.rules if route.scenario else request.rules

        # Admit, before any work is done. A caller never waits behind a shadow.
        if asked.name in self._shadows.by_backend and asked.queue.is_busy:
            await self._shadows.by_backend[asked.name].stop()
        chain.admit()
        try:
            # Resolve.
            events = await self._history(request, asked.resources)
            if request.retrieve:
                request.candidates = await _retrieved(request, events, rules, asked)
                request.retriever = "nextrank"
            lists = resolve(request, events, asked.resources.catalog, warnings)
            if staleness := self._staleness.get(asked):
                staleness.observe(lists.history, lists.candidates)

            # Apply the rules that remove candidates, before any backend is paid.
            ruling = None
            if rules:
                ruling = rulebook(asked.resources).apply(rules, lists.candidates, events)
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

        # Apply the rules that reorder.
        order = ranking.order
        if ruling:
            order = ruling.arrange(order, request.explain)
            warnings += ruling.warnings
            ranking.per_candidate["rules"] = ruling.moves
        order = order[: request.top_n]
        served, indices = chain.served, lists.indices[order].tolist()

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

        # Record.
        if self.live.is_on and (warning := self.live.warning):
            warnings.append(warning)
        if request.record and (self.live.is_on or route.shadow):
            self._record(ranked := self._ranked(request, lists, ruling, answer, spent))
            if route.shadow:
                rank = partial(self._rank_unseen, request, lists, ruling)
                self._shadows.start(route.shadow, asked, ranked, rank)
        return answer

    def _record(self, ranked: Ranked) -> None:
        if self.live.is_on:
            self.live.record(ranked)

    def _ranked(
        self, request: Request, lists: Resolved, ruling: Ruling | None, answer: Answer, spent: Spent
    ) -> Ranked:
        """Describe a ranking for the log: what was asked, what was known, and what was shown."""
        attributes = {}
        if self._learned_attributes:
            candidates = lists.against(self.resources.catalog).candidates
            attributes = rulebook(self.resources).values(self._learned_attributes, candidates)
        return Ranked(
            ranking_id=answer.ranking_id,
            time=lists.time,
            user_id=request.user_id and request.user_id.strip(),
            anonymous_id=request.anonymous_id,
            history=request.history,
            context=request.context,
            item_id=request.item_id,
            retriever=request.retriever,
            retrieved=request.candidates,
            kept=lists.indices if len(lists.indices) < len(lists.sent) else None,
            attributes=attributes,
            catalog=self.resources.catalog_file,
            shown=answer.ids,
            pinned=ruling.pinned if ruling else (),
            backend=answer.backend,
            bundle=answer.bundle,
            scenario=answer.route.scenario,
            arm=answer.route.arm,
            split=answer.route.split,
            fallback=answer.fallback.reason if answer.fallback else None,
            latency_ms=(perf_counter() - spent.started) * 1000,
            cost_usd=spent.usage.cost_usd if spent.usage else None,
        )

    async def _rank_unseen(
        self,
        request: Request,
        lists: Resolved,
        ruling: Ruling | None,
        served: ServedBackend,
        spent: Spent,
    ) -> list[str]:
        ranking = await Scoring(
            request, lists, spent, Admission(), self.backends, self._new_text
        ).rank(served)
        order = ruling.arrange(ranking.order, False) if ruling else ranking.order
        return [lists.candidates.ids[place] for place in order.tolist()[: request.top_n]]

    async def _history(self, request: Request, resources: Resources) -> Entries:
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
            if self._user_attributes and request.item_id is None and (stored := person.attributes):
                known = {name: stored[name] for name in self._user_attributes & stored.keys()}
                request.context = {**known, **request.context}
            return self.live.history(person, request.time) if events is None else events
        if events is not None:
            return events
        if request.retrieve:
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


def rulebook(resources: Resources) -> Rulebook:
    return resources.shared("rulebook", lambda: Rulebook(resources))


def retriever(resources: Resources) -> Retriever:
    return resources.shared("retriever", lambda: Retriever(resources, rulebook(resources)))


async def _retrieved(
    request: Request, events: Entries, rules: Rules, served: ServedBackend
) -> Entries:
    limit = None if served.settings.shortlist else served.backend.traits.max_candidates
    size = min(request.retrieve, limit or request.retrieve)
    typed = UNTYPED if request.item_id else read_types(served, events.ids, events, [])
    return await retriever(served.resources).retrieve(
        events, rules, size, request.subject, request.time, request.context, typed
    )
