"""Answers /rerank and /recommend outside FastAPI, whose routing costs more than a refusal."""

from functools import cache, partial
from time import perf_counter

from nextrank.api.errors import problem_of
from nextrank.engine.answer import Spent, encode
from nextrank.engine.engine import Engine
from nextrank.engine.fallback import FallbackChain
from nextrank.engine.parsing import RequestParser, decode_routing
from nextrank.errors import BackendError, NextrankError, OverloadedError, RequestError
from nextrank.http.bodies import read_body
from nextrank.http.exchange import Exchange
from nextrank.http.replies import Reply
from nextrank.telemetry.metrics import Metrics, k_bucket


class RankRoute:
    def __init__(self, engine: Engine, parser: RequestParser, path: str, metrics: Metrics) -> None:
        self._engine, self._metrics = engine, metrics
        self._parse = partial(parser.parse, path=path)
        self._routed: dict[Exchange, FallbackChain] = {}

    def shed(self, exchange: Exchange) -> Reply | None:
        """Admit or refuse before the lists are read, so that a refusal costs little."""
        try:
            chain = self._engine.route(decode_routing(exchange.body), exchange.arrived)
            self._engine.admit_early(chain)
            self._routed[exchange] = chain
        except OverloadedError as error:
            exchange.log["backend"] = chain.asked.name
            return _overloaded(str(error.with_traceback(None)))  # its frames would form a cycle
        except (ValueError, RecursionError, RequestError):
            pass  # `answer` reads it in full, and says what is wrong
        return None

    async def answer(self, exchange: Exchange) -> Reply:
        """Rank, and fill in `exchange.log`, from which the gateway logs and counts the request."""
        spent = Spent(exchange.arrived, queue_s=perf_counter() - exchange.received)
        log, chain = exchange.log, self._routed.pop(exchange, None)
        try:
            request = await read_body(self._parse, exchange.body)
            k = request.retrieve or len(request.candidates.ids)
            answer = await self._engine.rerank(request, spent, chain)
        except NextrankError as error:
            if isinstance(error, BackendError):
                log["detail"] = str(error)
            return problem_of(error, usage=spent.usage) if spent.usage else problem_of(error)
        finally:
            if chain:
                chain.leave()
            if spent.asked:
                log["backend"], log["k"] = spent.asked, k
        if answer.fallback:
            log["answered_by"], log["fallback"] = answer.backend, answer.fallback.reason
        total_s, labels = perf_counter() - spent.started, (spent.asked, k_bucket(k))
        self._metrics.duration(*labels).observe(total_s)
        self._metrics.queue(*labels).observe(spent.queue_s)
        return Reply(200, encode(answer.document(spent, total_s)))


@cache
def _overloaded(message: str) -> Reply:
    return problem_of(OverloadedError(message))
