"""Gets a ranking by the deadline: from the backend asked for, or else from a fallback."""

import asyncio
import math
from collections.abc import Mapping
from time import perf_counter

from nextrank.backends.base import Notice
from nextrank.engine.answer import Fallback
from nextrank.engine.capacity import Admission
from nextrank.engine.ranking import Ranking
from nextrank.engine.request import Request, Routing
from nextrank.engine.scoring import Scoring
from nextrank.engine.served import ServedBackend
from nextrank.errors import (
    BackendError,
    CircuitOpenError,
    DeadlineError,
    NextrankError,
    NoHistoryError,
    OverloadedError,
    RequestError,
)
from nextrank.experiments.scenarios import Route
from nextrank.schema.answers import Reason
from nextrank.telemetry.logs import logger

# The last fallback may overrun the deadline by this much, as a late ranking beats an error.
GRACE_S = 2.0
REASONS: dict[type[NextrankError], Reason] = {
    DeadlineError: "deadline",
    OverloadedError: "overloaded",
    CircuitOpenError: "circuit_open",
    NoHistoryError: "no_history",
}


class FallbackChain:
    """Leads one request along the backend that it asked for and that backend's fallbacks."""

    def __init__(
        self,
        request: Request | Routing,
        started: float,
        backends: Mapping[str, ServedBackend],
        route: Route,
        asked: ServedBackend,
    ) -> None:
        self.route, self.asked, self.served = route, asked, asked  # `served` is now being tried
        self.admission = Admission()
        self._request, self._started, self._backends = request, started, backends
        self._budget_s = (request.deadline_ms or asked.deadline_ms or math.inf) / 1000
        self._errors: dict[ServedBackend, NextrankError] = {}

    def admit(self) -> None:
        """Take a place with the first backend that has room, before any work is done."""
        while True:
            self.admission.due = self._due()
            try:
                self.admission.enter(self.served.name, self.served.queue)
                return
            except OverloadedError as error:
                self._move_on(error)

    def leave(self) -> None:
        """Give back the place with the current backend, if one is still held."""
        self.admission.leave(self.served.name)

    async def rank(self, scoring: Scoring) -> tuple[Ranking, Fallback | None]:
        while True:
            try:
                if self._budget_s == math.inf:
                    ranking = await scoring.rank(self.served)
                else:
                    ranking = await self._rank_in_time(scoring)
            except NextrankError as error:
                self._move_on(error, bool(scoring.request.retrieve or scoring.request.query))
            else:
                return ranking, self._label(ranking) if self._errors else None

    def _move_on(self, error: NextrankError, keeps_order: bool = False) -> None:
        """Turn to the next backend, or raise the error that the caller should hear."""
        served, errors, following = self.served, self._errors, None
        errors[served] = error
        self.leave()
        self.admission.is_urgent = isinstance(error, DeadlineError | BackendError)
        if isinstance(error, NoHistoryError) and not self.route.is_personal and len(errors) == 1:
            # The stand-in is what this route asks for, so it is no fallback.
            stand_in = self._backends["passthrough" if keeps_order else served.without_history]
            if stand_in is not served:
                self.served = stand_in
                return errors.clear()
        if isinstance(error, NoHistoryError):
            # All-time counts would bury retrieval's trending and new items, or a search's hits.
            following = "passthrough" if keeps_order else served.without_history
        elif not isinstance(error, RequestError):
            following = served.fallback
        if not (following and self._request.fallback) or self._backends[following] in errors:
            # A caller without a history did nothing wrong, so they hear why the stand-in failed.
            raise error if isinstance(self._cause, NoHistoryError) else self._cause
        self.served = self._backends[following]

    @property
    def _cause(self) -> NextrankError:
        return next(iter(self._errors.values()))

    def _due(self) -> float:
        """Return when the current backend must have answered, leaving time for its fallback."""
        budget_s, spare_s = self._budget_s, 0.0
        if self._request.fallback and self.served.fallback:
            margin_s = min(max(budget_s / 10, 0.005), 0.25)
            fallback_s = self._backends[self.served.fallback].answer_s.value
            spare_s = min(margin_s + 2 * fallback_s, budget_s / 2)
        return self._started + budget_s - spare_s

    async def _rank_in_time(self, scoring: Scoring) -> Ranking:
        served, budget_s = self.served, self._budget_s
        self.admission.due = self._due()
        may_be_late = self._errors and not served.fallback
        scoring.until = self.admission.due + (GRACE_S if may_be_late else 0)
        if (left_s := scoring.until - perf_counter()) > 0:
            try:
                async with asyncio.timeout(left_s):
                    return await scoring.rank(served)
            except TimeoutError:
                # One caller's short deadline must not shut a healthy backend for all the others.
                had_its_time = budget_s >= (served.deadline_ms or math.inf) / 1000
                if scoring.interrupted is served and had_its_time:
                    served.breaker.failed()
        raise DeadlineError(f"{served.name} could not answer within {budget_s * 1000:g} ms.")

    def _label(self, ranking: Ranking) -> Fallback:
        """Warn of the fallback in the answer, count it, and say why it happened."""
        asked, name, cause = self.asked, self.served.name, self._cause
        reason = REASONS.get(type(cause), "error")
        ranking.warnings.append(Notice("fallback", f"{name} answered instead: {cause}"))
        if perf_counter() - self._started > self._budget_s:
            ranking.warnings.append(Notice("late", "The fallback finished after the deadline."))
        asked.metrics.fallbacks(asked.name, reason).inc()
        if reason == "error":
            logger.warning("%s fell back to %s: %s", asked.name, name, cause)
        return Fallback(asked.name, reason)
