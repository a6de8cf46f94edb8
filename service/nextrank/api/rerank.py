"""The routes that rank. They are outside the framework, whose routing costs more than a refusal."""

from collections.abc import Callable
from time import perf_counter

import orjson

from nextrank.api import large
from nextrank.api.call import Call
from nextrank.api.replies import Reply, problem, status_of
from nextrank.api.shedding import Shedder
from nextrank.engine.engine import Engine
from nextrank.engine.request import Request, Spent
from nextrank.errors import BackendError, NextrankError
from nextrank.metrics import Metrics, k_bucket


class RankRoute:
    def __init__(self, engine: Engine, parse: Callable[[bytes], Request], metrics: Metrics) -> None:
        self._engine = engine
        self._parse = parse
        self._shedder = Shedder(engine)
        self._metrics = metrics

    def shed(self, call: Call) -> Reply | None:
        return self._shedder.let_in(call)

    async def answer(self, call: Call) -> Reply:
        """Fills in `call.log`, from which the gateway writes the log line and counts it."""
        spent = Spent(call.arrived, queue_s=perf_counter() - call.received)
        try:
            return await self._rank(call, spent)
        except NextrankError as error:
            if isinstance(error, BackendError):
                call.log["detail"] = str(error)
            billed = {"usage": spent.usage} if spent.usage else {}
            return problem(status_of(error), error.code, str(error), **billed)
        finally:
            self._shedder.let_out(call)

    async def _rank(self, call: Call, spent: Spent) -> Reply:
        request, log = await large.process(self._parse, call.body), call.log
        name = self._engine.route(request)[1].name
        log["backend"], log["k"] = name, request.retrieve or len(request.candidates)
        answer = await self._engine.rerank(request, spent)
        if answer.fallback:
            log["answered_by"], log["fallback"] = answer.backend, answer.fallback.reason
        total_s, k = perf_counter() - spent.started, k_bucket(log["k"])
        self._metrics.duration(name, k).observe(total_s)
        self._metrics.queue(name, k).observe(spent.queue_s)
        document = answer.document(spent, total_s)
        return Reply(200, orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY))
