"""Retention beside a store that is filling up."""

import random
import shutil
import uuid
from types import SimpleNamespace

from nextrank.live.backup import back_up, restore
from nextrank.live.stores.base import Log
from tests.live.workers import T0, worker
from tests.support.server import wait_until


def visitors(rng, count):
    """Return one event each for users with long ids, which is the costliest kind."""
    ids = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(2 * count)]
    return [
        (user, item, T0 + 0.123456, "product view")
        for user, item in zip(ids[::2], ids[1::2], strict=True)
    ]


def test_redis_never_fills_and_keeps_the_newest(redis_server, caplog):
    rng = random.Random(0)
    with redis_server.setting("maxmemory", "9mb"), worker(redis_server.url) as one:
        one.post(("first", "ink", T0))
        assert one.history("first")
        for _ in range(24):
            assert one.post(*(events := visitors(rng, 500))) == 500
        wait_until(lambda: one.history("first") == [])
        assert one.history(events[0][0])
        wait_until(lambda: redis_server.client.info("memory")["used_memory"] < 8.3 * 2**20)
    assert "The store is nearly full" in caplog.text


def test_a_restore_into_a_redis_that_proves_too_small_keeps_the_newest(
    redis_server, tmp_path, caplog
):
    with worker(str(tmp_path / "state")) as one:
        one.post(*(events := visitors(random.Random(0), 16_000)))
    back_up(str(tmp_path / "state"), tmp_path / "backup")
    with redis_server.setting("maxmemory", "9mb"):
        restore(tmp_path / "backup", redis_server.url)
        assert "The store is nearly full" in caplog.text
        with worker(redis_server.url) as one:
            assert [len(one.history(events[at][0])) for at in (0, -1)] == [0, 1]


def test_a_disk_that_something_else_fills_costs_only_the_oldest_part(tmp_path, monkeypatch):
    def stored():
        return one.live.status.size(Log.EVENTS)

    with worker(str(tmp_path)) as one:
        one.post(*visitors(random.Random(0), 20_000))
        whole = stored()
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        one.erase("anyone")  # this empties the write-ahead log, whose size counts as room
        wait_until(lambda: stored() < whole)
    with worker(str(tmp_path)) as one:
        assert 0.5 * whole < stored() < 0.95 * whole
