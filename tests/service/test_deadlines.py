"""Deadlines, on a clock that moves only while everything waits, so that nothing can race it."""

import asyncio
import selectors
import sys
from contextlib import suppress

import pytest

from nextrank.engine.answer import Spent
from nextrank.engine.loading import load_engine
from nextrank.engine.request import Request
from nextrank.errors import BackendError, DeadlineError, OverloadedError
from nextrank.schema.columns import Entries
from nextrank.settings import Settings
from tests.service.stubs import BODY, Stub, failing, hang


class Clock(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits for ever"
        self.now += timeout
        return super().select(0)


@pytest.fixture
def run(monkeypatch):
    clock = Clock()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    for name, module in list(sys.modules.items()):
        if name.startswith("nextrank.engine.") and hasattr(module, "perf_counter"):
            monkeypatch.setattr(module, "perf_counter", loop.time)
    yield loop.run_until_complete
    loop.close()


def engine_of(**stubs):
    return load_engine(Settings(enabled_backends=list(stubs)), ready=stubs)


async def rerank(engine, **fields):
    request = Request(Entries(BODY["history"]), Entries(BODY["candidates"]), **fields)
    return await engine.rerank(request, Spent(asyncio.get_running_loop().time()))


def taking(seconds):
    return lambda query: asyncio.sleep(seconds, [1, 2, 3])


def test_a_missed_deadline_abandons_the_work(run):
    slow = Stub(hang, fallback="good")
    engine = engine_of(slow=slow, good=Stub())
    answer = run(rerank(engine, deadline_ms=300))
    assert (answer.fallback, [each.code for each in answer.warnings]) == (
        ("slow", "deadline"),
        ["fallback"],
    )
    with pytest.raises(DeadlineError):
        run(rerank(engine, deadline_ms=300, fallback=False))
    assert [query.abandoned.is_set() for query in slow.queries] == [True, True]


def test_room_is_left_for_a_fallback_that_is_known_to_be_slow(run):
    # This wait fits the deadline, but not with the fallback's time set aside.
    asks_to_wait = failing(BackendError("Busy.", transient=True, retry_after_s=2.5))
    vendor = Stub(asks_to_wait, fallback="slow")
    engine = engine_of(vendor=vendor, slow=Stub(taking(0.3)))
    run(rerank(engine, backend="slow"))
    assert run(rerank(engine, deadline_ms=3000)).backend == "slow"
    assert len(vendor.queries) == 1


def test_only_the_configured_deadline_can_open_the_breaker(run):
    engine = engine_of(hung=Stub(hang, breaker_failures=1, deadline_ms=300))
    for deadline_ms, opens in (100, False), (None, True):
        with pytest.raises(DeadlineError):
            run(rerank(engine, deadline_ms=deadline_ms))
        assert engine.backends["hung"].breaker.is_open == opens


def test_a_queued_request_that_cannot_finish_in_time_is_never_started(run):
    stub = Stub(taking(0.45), concurrency=1, fallback="passthrough")
    engine = engine_of(stub=stub)

    async def both():
        return await asyncio.gather(rerank(engine), rerank(engine, deadline_ms=1000))

    assert [answer.fallback for answer in run(both())] == [None, ("stub", "deadline")]
    assert len(stub.queries) == 1


def test_200_callers_of_a_hanging_vendor_all_get_the_fallback(run):
    quick = Stub()
    quick.quick_candidates = 10
    engine = engine_of(hung=Stub(hang, fallback="quick", concurrency=200), quick=quick)

    async def callers():
        return await asyncio.gather(*(rerank(engine, deadline_ms=50) for _ in range(200)))

    assert {answer.fallback for answer in run(callers())} == {("hung", "deadline")}


@pytest.mark.parametrize("fallback", [False, "cheap"])
def test_a_flood_of_work_on_the_loop_is_refused_early_and_never_answered_late(run, fallback):
    def costing(seconds, **settings):
        def behave(query):
            asyncio.get_running_loop()._selector.now += seconds
            return [1, 2, 3]

        stub = Stub(behave, **settings)
        stub.quick_candidates = 10
        return stub

    engine = engine_of(main=costing(0.001, fallback=fallback), cheap=costing(0.0002))

    async def call(arrived):
        request = Request(Entries(BODY["history"]), Entries(BODY["candidates"]), deadline_ms=30)
        with suppress(OverloadedError):
            answer = await engine.rerank(request, Spent(arrived))
            return answer.backend, asyncio.get_running_loop().time() - arrived

    async def flood():
        loop, calls = asyncio.get_running_loop(), []
        for _ in range(30):
            await rerank(engine)
        start = loop.time()
        for arrived in (start + sent / 3000 for sent in range(1500)):
            if arrived > loop.time():
                await asyncio.sleep(arrived - loop.time())
            calls.append(asyncio.create_task(call(arrived)))
        return [each for each in await asyncio.gather(*calls) if each]

    backends, waits = zip(*run(flood()), strict=True)
    assert backends.count("main") > 0.8 * 500
    assert (backends.count("cheap") > 300) == bool(fallback)
    assert max(waits) < 0.03
