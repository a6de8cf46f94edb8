"""The contract that every store keeps."""

import random
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from subprocess import PIPE, Popen

import orjson
import pytest

from nextrank.errors import ConfigError
from nextrank.live.stores import decoded, open_store, owned_pages, pages
from nextrank.live.stores.base import (
    END,
    OWNER_BYTES,
    PAGE_BYTES,
    REPLACING,
    ConflictError,
    Guard,
    Log,
    Mark,
    Record,
    StoreError,
)
from nextrank.live.stores.sqlite_file import FILE


@pytest.fixture
def store(state):
    with closing(open_store(state)) as opened:
        yield opened


def owner(name):
    return name.encode().ljust(OWNER_BYTES, b"\0")


def record(name, key, body=None, log=Log.EVENTS):
    return Record(log, owner(name), orjson.dumps(key), orjson.dumps(body or [name, key]))


def bodies(store, log=Log.EVENTS, after=0):
    return [
        body for page, _ in pages(store, log, after, store.status().heads[log]) for body in page
    ]


def test_it_agrees_with_a_plain_list_under_random_use(store):
    rng, plain = random.Random(0), []
    logs, names = [Log.EVENTS, Log.ITEMS], ["a", "b", "é,\0"]
    for step in range(60):
        erase = [(rng.choice(logs), owner(rng.choice(names)))] * (rng.random() < 0.2)
        records = [
            record(rng.choice(names), f'k,"é{rng.randrange(12)}', [step, at], rng.choice(logs))
            for at in range(rng.randrange(6))
        ]
        plain, expected = [old for old in plain if old[:2] not in erase], []
        for new in records:
            others = [old for old in plain if old[:3] != new[:3]]
            expected.append(len(others) == len(plain) or new.log in REPLACING)
            plain = [*others, new] if expected[-1] else plain
        assert store.write(records, erase) == expected
        for log in logs:
            assert bodies(store, log) == [orjson.loads(r.body) for r in plain if r.log == log]
            keys = [r.key for r in plain if r[:2] == (log, owner("a"))][::-1]
            assert store.owned(log, owner("a")).joined == b",".join(keys)
            assert store.at_hand(log, owner("a")) in (
                None,
                store.owned(log, owner("a"), bodies=True),
            )
            whole, _ = store.dump(log, 0, store.status().heads[log])
            assert [r[:4] for r in whole] == [r[:4] for r in plain if r.log == log]


def test_a_large_write_comes_back_in_pages(store):
    records = [record(f"u{n % 7}", n % 1500, [n, "x" * 200]) for n in range(1500)]
    assert store.write(records * 2) == [True] * 1500 + [False] * 1500
    assert len(store.read(Log.EVENTS, 0, END).joined) < 1.1 * PAGE_BYTES
    assert [body[0] for body in bodies(store)] == list(range(1500))


def test_writers_side_by_side_lose_and_double_nothing(state):
    def write(_):
        with closing(open_store(state)) as own:
            return sum(own.write([record("a", n)])[0] for n in range(40))

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(write, range(3))) == 40
    with closing(open_store(state)) as store:
        assert bodies(store) == [["a", n] for n in range(40)]


def test_a_position_is_never_used_again(store):
    store.write([record("a", 1)])
    seen = store.status().heads[Log.EVENTS]
    store.write([record("b", 2)], [(Log.EVENTS, owner("a"))])
    assert bodies(store, after=seen) == [["b", 2]]


def test_trimming_goes_by_size_and_by_arrival(store):
    records = [record("a", n) for n in range(10)]
    store.write(records)
    store.write(records)  # duplicates take up no room
    assert store.trim(Log.EVENTS, 0, 10**6) == 0
    assert store.trim(Log.EVENTS, 0, 4 * len(records[0].body)) == 6
    assert decoded(store.owned(Log.EVENTS, owner("a")).joined) == [9, 8, 7, 6]
    between = time.time()
    store.write([record("b", 0)])
    assert store.trim(Log.EVENTS, between, 10**6) == 4
    assert bodies(store) == [["b", 0]]
    assert store.owned(Log.EVENTS, owner("a")).joined == b""


def test_a_large_owner_is_read_in_pages_hidden_at_once_and_swept_in_steps(store, monkeypatch):
    for module in ("sqlite", "redis"):
        monkeypatch.setattr(f"nextrank.live.stores.{module}.OWNED_AT_ONCE", 700)
    store.write([record("bot", n) for n in range(2500)] + [record("a", 0)])
    assert store.at_hand(Log.EVENTS, owner("bot")) is None
    found = [decoded(page.joined) for page in owned_pages(store, Log.EVENTS, owner("bot"))]
    assert (len(found), sum(found, [])) == (4, list(range(2500))[::-1])  # noqa: RUF017
    store.write([record("bot", "later")], [(Log.EVENTS, owner("bot"))])
    for is_sweeping in (True, False):
        assert store.status().is_sweeping == is_sweeping
        assert bodies(store) == [["a", 0], ["bot", "later"]]
        assert decoded(store.owned(Log.EVENTS, owner("bot")).joined) == ["later"]
        for _ in range(3):
            store.sweep()
    assert store.trim(Log.EVENTS, 0, 0) == 2


def test_a_guard_stops_only_a_write_that_missed_something_of_its_owners(store):
    status = store.status()
    guard = Guard(status.mark, Log.SCENARIOS, status.heads[Log.SCENARIOS])
    assert store.write([record("home", 1, log=Log.SCENARIOS)], guard=guard) == [True]
    assert store.write([record("cart", 1, log=Log.SCENARIOS)], guard=guard) == [True]
    with pytest.raises(ConflictError):
        store.write([record("other", 1), record("home", 2, log=Log.SCENARIOS)], guard=guard)
    with pytest.raises(ConflictError):
        store.write([record("other", 1)], guard=guard._replace(mark=Mark(1, "another's")))
    assert bodies(store) == []


def test_an_erased_id_leaves_the_log_file_once_another_reader_is_done(tmp_path):
    def is_on_disk():
        return any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())

    with closing(open_store(str(tmp_path))) as store:
        store.write([record("secret", 1)])
        reading = f"import sqlite3; db = sqlite3.connect({str(tmp_path / FILE)!r})"
        reading += "; db.execute('BEGIN'); db.execute('SELECT * FROM events'); print(); input()"
        with Popen([sys.executable, "-uc", reading], stdin=PIPE, stdout=PIPE) as reader:
            reader.stdout.readline()
            store.write([], [(Log.EVENTS, owner("secret"))])
            assert store.status().is_sweeping
            reader.communicate(b"\n")
        store.sweep()
        assert not store.status().is_sweeping
        assert not is_on_disk()


def test_a_newer_format_is_refused(state, request):
    open_store(state).close()
    if "://" in state:
        request.getfixturevalue("redis_server").client.hset("nextrank:heads", "format", 4)
    else:
        with closing(sqlite3.connect(f"{state}/{FILE}")) as db:
            db.execute("PRAGMA user_version = 4")
    with pytest.raises(ConfigError, match=r"has format 4.*Upgrade nextrank"):
        open_store(state)


def test_a_state_that_cannot_work_is_refused(tmp_path, redis_server):
    (tmp_path / FILE).write_text("not a database, but the user's own notes")
    with pytest.raises(ConfigError, match="not a database"):
        open_store(str(tmp_path))
    with pytest.raises(ConfigError, match="Cannot keep live state"):
        open_store(str(tmp_path / FILE))
    with pytest.raises(ConfigError, match="holds no live state"):
        open_store(str(tmp_path / "misspelt"), create=False)
    for url in ("postgres://", "redis://"):
        with pytest.raises(ConfigError, match="`state`") as refusal:
            open_store(f"{url}me:hunter2@127.0.0.1:{redis_server.port}")
        assert "hunter2" not in str(refusal.value)
    with pytest.raises(ConfigError, match="rediss://"):
        open_store(f"{redis_server.url}?ssl=true")


def test_redis_keeps_what_it_accepted_through_a_kill(redis_server):
    with closing(open_store(redis_server.url)) as store:
        store.write([record("a", 1)])
        redis_server.kill()
        with pytest.raises(StoreError):
            store.write([record("a", 2)])
        redis_server.start()
        assert bodies(store) == [["a", 1]]


def test_a_full_redis_stores_none_of_a_batch_and_still_erases(redis_server):
    with closing(open_store(redis_server.url)) as store:
        store.write([record("a", 1)])
        with redis_server.setting("maxmemory", 1):
            with pytest.raises(StoreError):
                store.write([record("a", 2), record("b", 3)])
            store.write([record("a", 0, log=Log.ERASURES)], [(Log.EVENTS, owner("a"))])
        assert bodies(store) == []


def test_a_redis_that_can_lose_events_is_warned_of(redis_server, caplog):
    with redis_server.setting("appendfsync", "everysec"):
        open_store(redis_server.url).close()
    assert "Set: appendfsync always." in caplog.text
    redis_server.client.execute_command("ACL SETUSER hosted on >pw ~* +@all -config")
    with redis_server.setting("maxmemory-policy", "allkeys-lru"):
        open_store(redis_server.url.replace("//", "//hosted:pw@")).close()
    assert "appendfsync always (unchecked), maxmemory-policy noeviction." in caplog.text


def test_a_busy_redis_is_down_and_not_a_bad_url(redis_server):
    with redis_server.setting("lua-time-limit", 1), ThreadPoolExecutor(1) as pool:
        spin = "local at = redis.call('TIME')[1] while redis.call('TIME')[1] - at < 2 do end"
        spinning = pool.submit(redis_server.client.eval, spin, 0)
        time.sleep(0.2)
        with closing(open_store(redis_server.url)) as store:
            spinning.result()
            assert store.write([record("a", 1)]) == [True]
