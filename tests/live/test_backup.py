"""`nextrank backup` and `nextrank restore`, on each store and from one to the other."""

import sqlite3
import threading
from contextlib import closing
from itertools import count

import pytest
from typer.testing import CliRunner

from nextrank.cli import app
from nextrank.errors import DataError
from nextrank.live.backup import COPIED, back_up, restore
from nextrank.live.records import event_record, item_record
from nextrank.live.stores import open_store
from nextrank.live.stores.base import END, Log, Record, RestoringError
from nextrank.live.stores.redis import COMMON
from nextrank.live.stores.sqlite_file import FILE
from nextrank.schema.items import ItemData, ItemText, ItemUpdate
from nextrank.schema.writes import Event
from tests.live.test_export import export
from tests.live.test_routes import unpack_state
from tests.live.workers import T0, bundle_of, worker
from tests.support.server import wait_until


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def records(state):
    with closing(open_store(state, create=False)) as store:
        return {log: store.dump(log, 0, END)[0] for log in COPIED}


def test_every_record_survives_a_move_to_redis_and_back(redis_server, tmp_path):
    first, last, file = str(tmp_path / "first"), str(tmp_path / "last"), tmp_path / "a" / "backup"
    with worker(first) as one:
        one.post(("a\tb\n", 'é"\\', T0), ("gone", "ink", T0))
        one.post_items([("lamp", ItemData(ItemText("Lamp"), {"price": 2}))])
        one.rank("r", "ann", T0, ["lamp"])
        one.erase("gone")
    with closing(open_store(first)) as store:
        store.write([Record(log, b"o" * 12, b"1", b"[2]") for log in (Log.SCENARIOS, Log.USERS)])
    for source, target in ((first, redis_server.url), (redis_server.url, last)):
        assert "1 events" in run("backup", "--state", source, "--out", file)
        assert "generation 2" in run("restore", file, "--state", target)
        assert records(target) == records(first)
    assert file.stat().st_mode & 0o077 == 0


def test_running_workers_follow_a_restore_and_the_erased_stay_erased(state, tmp_path, caplog):
    bundle, file = bundle_of(tmp_path / "b", [("gone", "tent", T0, None)]), tmp_path / "backup"
    with worker(state, bundle) as one, worker(state, bundle) as other:
        one.post(("ann", "ink", T0 + 1), ("gone", "ink", T0 + 1), ("gone", "ink", 4e9))
        back_up(state, file)
        one.post(("ann", "pen", T0 + 2))
        one.post_items([("new", ItemData(ItemText("kite")))])
        one.erase("gone")
        assert len(other.history("ann")) == 2
        restore(file, state)
        assert other.post(("ann", "stove", T0 + 3)) == 1
        for each in (one, other):
            wait_until(lambda each=each: each.counts() == {"tent": 1, "ink": 1, "stove": 1})
            wait_until(lambda each=each: "new" not in each.served[0].catalog)
            assert [item for item, *_ in each.history("ann")] == ["ink", "stove"]
            assert each.held("gone")["history"] == []
    assert caplog.text.count("was restored from a backup") == 2


def test_a_backup_under_traffic_has_whole_batches_and_every_item(state, tmp_path, monkeypatch):
    monkeypatch.setattr("nextrank.live.stores.sqlite.PAGE_BYTES", 500)
    monkeypatch.setitem(COMMON, "page_bytes", 500)
    stopping = threading.Event()

    def batch(number):
        items = [item_record(f"i{(number * 7 + n) % 90}", ItemUpdate(), 0) for n in range(7)]
        return items + [event_record(Event(f"u{number}", "ink", T0 + n)) for n in range(10)]

    def keep_writing():
        for number in count(20):
            store.write(batch(number))
            if stopping.wait(0.003):
                return

    with closing(open_store(state)) as store:
        store.write([record for number in range(20) for record in batch(number)])
        (writer := threading.Thread(target=keep_writing)).start()
        try:
            counts = back_up(state, tmp_path / "backup")
        finally:
            stopping.set()
            writer.join()
    monkeypatch.undo()
    assert counts[Log.EVENTS] >= 200
    assert counts[Log.EVENTS] % 10 == 0
    restore(tmp_path / "backup", copy := str(tmp_path / "copy"))
    assert len(records(copy)[Log.ITEMS]) == 90


def test_a_bad_file_changes_nothing(tmp_path):
    with worker(state := str(tmp_path / "state")) as one:
        one.post(*[("ann", "ink", T0 + n) for n in range(50)])
    back_up(state, file := tmp_path / "backup")
    whole, before = file.read_bytes(), records(state)
    for damaged in (whole[:-9], whole[:99] + bytes([whole[99] ^ 1]) + whole[100:], b"", b"notes"):
        file.write_bytes(damaged)
        with pytest.raises(DataError, match="is damaged, or is not from `nextrank backup`"):
            restore(file, state)
    with pytest.raises(DataError, match="not an earlier backup"):
        back_up(state, file)
    assert (records(state), file.read_bytes()) == (before, b"notes")


def test_a_backup_that_cannot_fit_changes_nothing(redis_server, tmp_path):
    with pytest.raises(DataError, match="holds no live state"):
        back_up(redis_server.url, tmp_path / "backup")
    with worker(state := str(tmp_path / "state")) as one, worker(redis_server.url) as other:
        one.post(*[("ann", "x" * 2000, T0 + n) for n in range(1000)])
        other.post(("bo", "ink", T0))
    back_up(state, tmp_path / "backup")
    with redis_server.setting("maxmemory", "3mb"), pytest.raises(DataError, match="needs at least"):
        restore(tmp_path / "backup", redis_server.url)
    assert len(records(redis_server.url)[Log.EVENTS]) == 1


def test_an_interrupted_restore_takes_no_writes_until_it_is_run_again(state, tmp_path):
    with worker(state) as one:
        back_up(state, tmp_path / "backup")
        with closing(open_store(state)) as killed:
            killed.begin_restore()
        with pytest.raises(RestoringError):
            one.post(("ann", "ink", T0))
        with pytest.raises(DataError, match="must be run again"):
            back_up(state, tmp_path / "backup")
        restore(tmp_path / "backup", state)
        assert one.post(("ann", "ink", T0)) == 1


def test_a_backup_of_format_1_leaves_it_for_the_release_that_uses_it(state, tmp_path, request):
    unpack_state(1, state, tmp_path, request)
    back_up(state, tmp_path / "backup")
    restore(tmp_path / "backup", copy := str(tmp_path / "copy"))
    assert export(copy, tmp_path / "a") == export(state, tmp_path / "b") != {}
    if "://" in state:
        assert (
            request.getfixturevalue("redis_server").client.hget("nextrank:heads", "format") == b"1"
        )
    else:
        with closing(sqlite3.connect(f"{state}/{FILE}")) as db:
            assert db.execute("PRAGMA user_version").fetchall() == [(1,)]
