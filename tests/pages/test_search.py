"""Queries: text first, what people chose, and taste among equals."""

import json
import random
import shutil

import numpy as np
import pytest

import nextrank
from nextrank.bundle import Bundle
from nextrank.numeric.vectors import Rows
from nextrank.schema.choices import Choices, count_choices
from nextrank.schema.items import ItemText
from nextrank.text import matching
from nextrank.text.letters import letters_of
from tests.pages.asking import ask, refusal, service, titles
from tests.people.asking import codes, post
from tests.support import homeware
from tests.support.answers import ids, scores
from tests.support.homeware import ID, ITEMS, NOW
from tests.support.server import wait_until


@pytest.fixture(scope="module")
def without_queries(tmp_path_factory):
    events = [(*event[:-1], None) for event in homeware.EVENTS[:900]]
    with service(homeware.train_on(tmp_path_factory.mktemp("plain"), events)) as client:
        yield client


def words_matched(query, *texts):
    letters = letters_of([ItemText(text) if isinstance(text, str) else text for text in texts])
    rows = Rows(letters, letters, np.arange(len(texts)))
    return matching.matches(matching.pattern_of(query, np.ones(1, np.float32)), rows)[0]


@pytest.mark.parametrize(
    ("query", "meant", "other"),
    [
        ("lantren", "Metal lantern", "Land train"),
        ("lant", "Metal lantern", "Land train"),
        ("mugs", "Red mug", "Red rug"),
        ("mgu", "Red mug", "Red jug"),
        ("sofa", "Sofa cover", "Soft toy"),
        ("tea cup", "Regency teacup", "Tea cosy"),
        ("teacup", "Red tea cup", "Egg cup"),
        ("CREME", "Crème jug", "Dream jug"),
        ("mw3", "Modern Warfare 3", "Modern Warfare 2"),
        ("diablo 3", "Diablo III", "Diablo II"),
        ("кружка", "Красная КРУЖКА", "Красный чайник"),
        ("茶杯", "红色茶杯", "红色茶壶"),
        ("kitchen", ItemText("Mug", categories=("Kitchen",)), "Mug"),
    ],
)
def test_the_matcher_forgives_what_people_type(query, meant, other):
    found, missed = words_matched(query, meant, other)
    assert found > 0.55
    assert found > missed + 0.2


def test_edits_are_those_of_the_plain_recursion():
    def plain(one, other):
        if not (one and other):
            return len(one) + len(other)
        ways = [plain(one[1:], other) + 1, plain(one, other[1:]) + 1]
        ways.append(plain(one[1:], other[1:]) + (one[0] != other[0]))
        if len(one) > 1 and one[:2] == other[:2][::-1]:
            ways.append(plain(one[2:], other[2:]) + 1)
        return min(ways)

    rng = random.Random(0)
    for _ in range(300):
        one, other = ([rng.randrange(3) for _ in range(rng.randrange(6))] for _ in range(2))
        assert matching._edits(one, other, np.zeros((3, 7), np.int64)) == plain(one, other)


def test_any_text_gives_matches_between_0_and_1():
    rng, letters = random.Random(0), "ab 12s|é茶😀\0-"
    texts = [ItemText("".join(rng.choices(letters, k=rng.randrange(300)))) for _ in range(60)]
    rows = Rows(table := letters_of(texts), table, np.arange(len(texts)))
    for text in texts:
        query = text.title[: rng.randrange(90)]
        found = matching.matches(matching.pattern_of(query, np.ones(1, np.float32)), rows)
        assert ((found >= 0) & (found <= 1.0001)).all()


@pytest.mark.parametrize("trained", ["client", "without_queries"])
def test_relevance_comes_first_and_taste_decides_among_equals(request, trained):
    client = request.getfixturevalue(trained)
    bags = [
        {"id": ID["red bag"], "time": NOW - 900 * n, "type": "purchase"} for n in range(9, 0, -1)
    ]
    assert titles(client, query="red mug", history=bags)[0] == "red mug"
    assert titles(client, query="gren lantren")[0] == "green lantern"
    assert titles(client, query="pur-2", user_id="u1")[0] == "green purse"
    firsts = [titles(client, query="lantern", user_id=f"u{n}")[0] for n in range(8)]
    assert all(title.endswith("lantern") for title in firsts)
    assert sum(t.startswith(homeware.COLOURS[n % 4]) for n, t in enumerate(firsts)) >= 6


def test_logged_queries_teach_words_that_no_title_has(client, without_queries):
    assert titles(client, query="BREW ")[0] == titles(client, query="brews")[0] == "green teapot"
    assert codes(ask(client, query="brew")) == {}
    assert codes(ask(without_queries, query="brew")) == {"no_match": 1}


def test_live_choices_count_on_every_worker_and_after_a_restart(bundle, state):
    clicks = [
        {"user_id": f"new{n}", "item_id": key, "query": "Glow", "type": "click", "time": NOW - n}
        for n, key in enumerate(["CAN-3"] * 6 + ["lamp"] * 3, 1)
    ]
    with service(bundle, state=state) as one, service(bundle, state=state) as other:
        post(one, "/items", items=[{"id": "lamp", "title": "Desk lamp"}])
        assert titles(one, query="dsek lamp")[0] == "desk lamp"
        post(one, "/events", events=clicks)
        assert set(ids(ask(one, query="glow", retrieve=5))[:2]) == {"CAN-3", "lamp"}
        expected = scores(ask(one, query="glow"))
        assert set(list(expected)[:2]) == {"CAN-3", "lamp"}
        wait_until(lambda: scores(ask(other, query="glow")) == expected)
        assert ids(ask(one, query="glow", time=NOW - 900))[:2] != list(expected)[:2]
    with service(bundle, state=state) as restarted:
        assert scores(ask(restarted, query="glow")) == pytest.approx(expected)


def test_choices_count_alike_at_once_one_by_one_and_through_a_checkpoint():
    rng, queries = np.random.default_rng(0), ["a", "b c", "茶"]
    codes_, keys, times = (
        rng.integers(3, size=300),
        rng.integers(9, size=300),
        rng.random(300) * 1e7,
    )
    whole = Choices(count_choices(queries, codes_, keys, times))
    live = Choices(count_choices(queries, codes_[:100], keys[:100], times[:100])).with_live({})
    for at in range(100, 300):
        live.add(queries[codes_[at]], keys[at], times[at])
        live = live.with_live(live.live_arrays()) if at % 50 == 0 else live
    for query in queries:
        ours, theirs = live.of(query), whole.of(query)
        assert ours.clock == theirs.clock
        np.testing.assert_allclose(*(each.counts[each.keys.argsort()] for each in (ours, theirs)))


@pytest.mark.parametrize("backend", ["fusion", "lexical"])
def test_the_search_engines_order_and_score_decide_between_equal_texts(client, backend):
    def first(*hits):
        listed = [{"id": key, "title": "Oak stool", "score": score} for key, score in hits]
        answer = ask(client, query="stool", candidates=listed, backend=backend)
        assert codes(answer) == {}
        return ids(answer)[0]

    assert (first(("a", None), ("b", None)), first(("b", None), ("a", None))) == ("a", "b")
    assert first(("a", 1.5), ("b", 7)) == "b"


@pytest.mark.slow
def test_cases_teach_how_far_to_trust_the_engine(tmp_path):
    """This engine's last hit is always the one that is chosen."""
    rng, lines = random.Random(0), []
    for _, _, time, *_ in homeware.EVENTS[-500:]:
        hits = rng.sample(list(ITEMS), 6)
        lines.append({"query": f"gift {time}", "time": time, "retrieved": hits, "target": hits[-1]})
    (cases := tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, lines)))
    bundle = homeware.train_on(tmp_path, cases=cases, epochs={"sasrec": 1, "fusion": 12})
    assert next(iter(Bundle(bundle).own_cases()))["query"].startswith("gift")
    with service(bundle) as client:
        lists = [rng.sample(list(ITEMS), 6) for _ in range(20)]
        firsts = [ask(client, query="present", candidates=each)["results"][0] for each in lists]
    assert np.mean([first["index"] for first in firsts]) > 3.5


def test_a_backend_that_cannot_read_a_query_says_so_or_keeps_the_order(client):
    asked = {"query": "mug", "candidates": ["BAG-1", "MUG-2", "MUG-0"], "backend": "sasrec"}
    assert "query_ignored" in codes(ask(client, user_id="u1", **asked))
    assert ids(ask(client, **asked)) == asked["candidates"]


def test_an_empty_query_is_none_and_a_long_one_is_refused(client):
    asked = {"user_id": "u1", "candidates": list(ITEMS)}
    assert scores(ask(client, query="  ", **asked)) == scores(ask(client, **asked))
    assert len(ids(ask(client, query="?!", **asked))) == len(ITEMS)
    assert "512 characters" in refusal(client, query="a" * 513)


def test_meaning_finds_what_no_word_does(shop_bundle):
    with service(shop_bundle, enabled_backends=["fusion", "semantic"]) as client:
        for backend in ("fusion", "semantic"):
            assert "bicycle" in titles(client, query="cyclist", backend=backend)[0]


@pytest.mark.slow
def test_the_log_and_a_retrain_keep_the_subject(bundle, tmp_path):
    copy, state, later = shutil.copytree(bundle, tmp_path / "b"), tmp_path / "s", NOW + 60
    with service(copy, state=str(state)) as client:
        for number in range(140):
            who = {"user_id": f"u{number % 70}", "time": later + 4000 * number}
            subject = {"query": "sip"} if number % 2 else {"cart": ["MUG-1"]}
            shown = post(client, "/recommend", top_n=32, **who, **subject)["ranking_id"]
            click = {"item_id": "SAU-1", "type": "purchase", "ranking_id": shown}
            post(client, "/events", events=[who | click | {"time": who["time"] + 5}])
    said = []
    nextrank.retrain(bundle=copy, state=state, report=said.append)
    judged = {each.kind for each in Bundle(copy).manifest.gate.evaluations}
    assert {"cart", "search"} <= Bundle(copy).manifest.gate.overlap.keys() | judged, said
    with service(copy) as client:
        assert titles(client, query="sip", time=later + 10**6)[0] == "blue saucer"
