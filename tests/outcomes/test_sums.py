import json
import random
import time
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from nextrank.live import sheets, summing
from nextrank.live.backup import back_up, restore
from nextrank.live.export import export
from nextrank.live.progress import ITEM_DAYS
from nextrank.live.records import erasure_of, event_record, login_records, owner_of
from nextrank.live.stores import open_store
from nextrank.live.stores.base import ConflictError, Log, Record
from nextrank.outcomes.sums import ALL_TIME, Sheet, day_sheet, items_sheet, sheet_of_test
from nextrank.schema.ids import visitor_key
from nextrank.schema.values import MOST_VALUE
from nextrank.schema.writes import Event
from nextrank.settings import Settings
from nextrank_bench.cli import app
from tests.outcomes import plain
from tests.outcomes.traffic import DAY, PLAIN, SCENARIOS, post, send_visits, stats, wait_for_sums
from tests.support.server import serve, wait_until


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_two_replicas_keep_the_sums_of_a_plain_recount(state, tmp_path, seed):
    settings, rng = {"state": state, "scenarios": SCENARIOS, **PLAIN}, random.Random(seed)
    with serve(**settings) as one, serve(**settings) as other:
        found = wait_for_sums(other, 200, send_visits([one, other], rng, 200))
        [test], metrics = one.get("/tests").json()["tests"], one.get("/metrics").text
    export(Settings(state=state), tmp_path / "out", print)
    counts = plain.recount(tmp_path / "out")
    assert plain.days_in(found) == plain.days_of(counts)
    assert 0 < found["total"]["orders"] < found["shop"]["orders"] == counts["shop", "orders"]
    assert found["shop"]["money"] == pytest.approx(counts["shop", "money"])
    for name in ("shown", "bought"):
        expected = sorted((n for key, n in counts.items() if key[0] == name), reverse=True)
        assert [row[name] for row in found[f"most_{name}"]] == expected[:10]
        assert all(row[name] == counts[name, row["id"]] for row in found[f"most_{name}"])

    scraped = {
        (sample.labels["scenario"] or None, family.name.split("_")[-1]): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
        if family.name.startswith("nextrank_scenario_")
    }
    assert len(scraped) == 15
    for row in found["scenarios"]:
        assert all(row[name] == n for (at, name), n in scraped.items() if at == row["scenario"])

    words = ["online", str(tmp_path / "out"), "--out", str(tmp_path / "report")]
    CliRunner().invoke(app, words, catch_exceptions=False)
    report = json.loads((tmp_path / "report" / "report.json").read_text())
    assert (report["days"], report["scenarios"]) == (found["days"], found["scenarios"])
    assert report["decisions"][0]["headline"] == test["headline"]
    assert report["decisions"][0]["goal"] == test["goal"] == "revenue"
    for theirs, ours in zip(report["arms"], test["arms"], strict=True):
        assert ours["revenue"]["total"] > 0
        assert {name: theirs[name] for name in ours} == ours


def test_sums_outlive_the_logs(tmp_path):
    state = str(tmp_path)
    with serve(state=state, scenarios=SCENARIOS, **PLAIN) as client:
        found = wait_for_sums(client, 30, send_visits([client], random.Random(0), 30))
        tests = client.get("/tests").json()
    brief = {"keep_rankings_days": 1e-9, "keep_events_days": 1e-9}
    with serve(state=state, scenarios=SCENARIOS, **brief, **PLAIN) as client:
        with closing(open_store(state)) as store:
            logs = (Log.RANKINGS, Log.EVENTS, Log.LEDGER)
            wait_until(lambda: not any(map(store.status().size, logs)), "retention")
        assert (stats(client), client.get("/tests").json()) == (found, tests)


def test_searches_that_led_to_nothing_and_the_catalog_shown(tmp_path):
    with serve(state=str(tmp_path), enabled_backends=["lexical"]) as client:
        titles = {"mug": "Red mug", "cup": "Tea cup", "pot": "Tea pot", "ink": "Ink"}
        post(client, "/items", items=[{"id": key, "title": titles[key]} for key in titles])
        queries = ["tea", "Tea ", "sofa", "SOFA", "sofa", "mug"]
        asked = {"candidates": ["mug", "cup", "pot"], "user_id": "u"}
        answers = [post(client, "/rerank", query=query, **asked) for query in queries]
        clicked = {"user_id": "u", "item_id": "cup", "ranking_id": answers[0]["ranking_id"]}
        post(client, "/events", events=[clicked])
        found = wait_for_sums(client, 6, 1)
        for bad in ({"from": "soon"}, {"from": "2020-01-01"}, {"from": "2999-01-01"}):
            assert client.get("/stats", params=bad).status_code == 422
    assert found["empty_searches"] == [
        {"query": "sofa", "searches": 3, "no_results": 3},
        {"query": "mug", "searches": 1, "no_results": 0},
    ]
    assert found["catalog"] == {"size": 4, "shown": 3}
    assert [(row["title"], row["clicks"]) for row in found["most_shown"]][:2] == [
        ("Tea cup", 1),
        ("Red mug", 0),
    ]
    assert found["shop"]["orders"] == 0  # an event with no type and no money is no order


# The rest drives the store by hand, to choose what happens between two batches.


@pytest.fixture
def store(state):
    with closing(open_store(state)) as opened:
        yield opened


def ranking(number, user="ann", at=1000.0, shown=("mug",)):
    row = {"ranking_id": f"r{number}", "time": at, "user_id": user, "shown": shown}
    key = json.dumps([row["ranking_id"], at]).encode()
    return Record(Log.RANKINGS, owner_of(user), key, json.dumps(row).encode())


def sum_all(store):
    status = store.status()
    while summing.sum_some(store, status, status):
        pass
    return sheets.read_sheet(store, ALL_TIME)


def test_of_two_replicas_that_sum_one_batch_only_one_is_stored(store, state, monkeypatch):
    store.write([ranking(1)])
    write = store.write

    def after_the_other(*arguments):
        with closing(open_store(state)) as other:
            sum_all(other)
        return write(*arguments)

    monkeypatch.setattr(store, "write", after_the_other)
    with pytest.raises(ConflictError):
        sum_all(store)
    assert sum_all(store)["rankings"] == {"": 1}


def test_an_event_waits_for_a_ranking_that_was_logged_just_after_it(store):
    store.write([event_record(Event("ann", "mug", 1001, "click", "r900"))])
    store.write([ranking(n, f"u{n}", shown=["mug", "x" * 400]) for n in range(1000)])
    assert sum_all(store)["clicks"] == {"": 1}


@pytest.mark.parametrize("is_halfway", [False, True])
def test_a_restore_counts_nothing_twice_and_loses_nothing(store, state, tmp_path, is_halfway):
    store.write([ranking(n, f"u{n % 50}", shown=["mug", "x" * 400]) for n in range(1000)])
    store.write([event_record(Event("u1", "mug", 1001, "purchase", value=5))])
    if is_halfway:  # within one commit, whose records all arrived at once
        summing.sum_some(store, store.status(), store.status())
        assert 0 < sheets.read_sheet(store, ALL_TIME)["rankings"][""] < 1000
    else:
        sum_all(store)
    store.write([ranking(1000)])
    back_up(state, tmp_path / "backup.gz")
    for target in (state, str(tmp_path / "elsewhere")):
        restore(tmp_path / "backup.gz", target)
        with closing(open_store(target)) as restored:
            restored.write([ranking(1001), event_record(Event("ann", "mug", 1001, "click"))])
            sums = sum_all(restored)
        assert [sums[name][""] for name in ("rankings", "clicks", "money")] == [1002, 2, 5 * 10**6]


def test_an_erasure_during_a_batch_leaves_no_ledger(store, monkeypatch):
    sum_all(store)
    store.write([ranking(1)])
    write = store.write

    def after_an_erasure(*arguments):
        monkeypatch.undo()
        record, owned = erasure_of(owner_of("ann"), time.time())
        write([record], owned)
        return write(*arguments)

    monkeypatch.setattr(store, "write", after_an_erasure)
    assert sum_all(store)["rankings"] == {"": 1}
    assert store.owned(Log.LEDGER, owner_of("ann")).joined == b""


def test_a_late_login_gives_an_order_to_the_visitors_click_and_test(store):
    row = {"ranking_id": "r", "time": 1000, "anonymous_id": "a", "shown": ["mug"]}
    row |= {"scenario": "home", "arm": "x", "split": {"x": 0.5, "y": 0.5}}
    click = Event(visitor_key("a"), "mug", 1001, "click")
    bought = Event("ann", "mug", 9000, "purchase", value=21)
    store.write([Record(Log.RANKINGS, owner_of(click.key), b"1", json.dumps(row).encode())])
    store.write(list(map(event_record, (click, bought))))
    assert not sum_all(store)["orders"]
    for at in (9004, 99_999):
        store.write(login_records("ann", "a", at))
        sums, test = sum_all(store), sheets.read_sheet(store, sheet_of_test("r"))
        assert (sums["orders"], sums["money"]) == ({"home": 1}, {"home": 21 * 10**6})
        assert (test["sum orders x"].total(), test["sum revenue x"].total()) == (1, 21 * 10**6)


def test_the_largest_values_add_up(store):
    store.write([ranking(1)])
    lines = [Event("ann", "mug", 1001, "purchase", None, 1, MOST_VALUE, f"o{n}") for n in range(50)]
    store.write(list(map(event_record, lines)))
    assert sum_all(store)["money"][""] == 50 * round(MOST_VALUE * 10**6) > 2**64


def test_items_are_dropped_after_their_days_and_the_figures_stay(store):
    for number, day in enumerate((1, 2, ITEM_DAYS + 2)):
        store.write([ranking(number, at=day * DAY)])
        sum_all(store)
    assert [bool(sheets.read_sheet(store, items_sheet(day))) for day in (1, 2)] == [False, True]
    assert sheets.read_sheet(store, day_sheet(1))["rankings"] == {"": 1}


def test_a_sheets_parts_add_up_however_they_are_merged(store, monkeypatch):
    monkeypatch.setattr(sheets, "PART_ENTRIES", 7)
    rng, parts = random.Random(0), []
    for _ in range(60):
        names = rng.sample(range(80), rng.randrange(12))
        parts.append({rng.choice("ab"): {str(name): rng.randint(-2, 5) for name in names}})
        store.write(*sheets.adding(store, "sheet", Sheet(parts[-1:])))
        found, expected = sheets.read_sheet(store, "sheet"), Sheet(parts)
        assert [found[table] for table in "ab"] == [expected[table] for table in "ab"]
    assert store.owned(Log.SUMS, owner_of("sheet")).joined.count(b"[") < 45
