"""Cases from a real log: times, several targets, many lists a user, and histories from events."""

import json
import random
from math import log2

import ir_measures
import pytest
from ir_measures import RR, Success, nDCG

from nextrank_bench.analysis.findings import analyse
from nextrank_bench.cautions import cautions
from nextrank_bench.errors import BenchError
from tests.bench.scripted import hashed, replay, row_of, write_cases


def case(user, time, **more):
    return {"user_id": user, "time": time, "retrieved": ["a", "t", "b"], "targets": ["t"], **more}


def impressions():
    rng = random.Random(0)
    for time in range(60):
        retrieved = [f"i{n}" for n in rng.sample(range(500), rng.randint(5, 250))]
        targets = rng.sample(retrieved, rng.randint(1, min(len(retrieved) - 1, 14)))
        yield case(f"u{time % 7}", time, history=[], retrieved=retrieved, targets=targets)


def test_lists_are_scored_whole_and_agree_with_ir_measures(service, tmp_path):
    lines = list(impressions())
    file = write_cases(tmp_path / "c.jsonl", lines)
    run = replay(service.url, file, tmp_path / "o", ["hashed"], k=[])
    relevant = {str(n): dict.fromkeys(line["targets"], 1) for n, line in enumerate(lines, 1)}
    rankings = {
        str(n): {id: score / 2**32 for id in line["retrieved"] for score in hashed([id])}
        for n, line in enumerate(lines, 1)
    }
    scores = list(map(json.loads, (tmp_path / "o/scores.jsonl").read_text().splitlines()))
    row = row_of(run, "hashed")
    assert (row["users"], row["cases"], row["coverage"]) == (7, 60, 1)
    for name, measure in {"ndcg_at_10": nDCG @ 10, "hr_at_10": Success @ 10, "mrr": RR}.items():
        theirs = {m.query_id: m.value for m in ir_measures.iter_calc([measure], relevant, rankings)}
        ours = {str(line["line"]): line[name]["hashed"] for line in scores}
        assert ours == pytest.approx(theirs, abs=1e-6)
        assert row[name] == pytest.approx(sum(theirs.values()) / 60)
    assert row_of(run, "random")["auc"] == 0.5
    assert row_of(run, "retriever")["auc"] + row_of(run, "reversed")["auc"] == pytest.approx(1)


def test_the_ideal_counts_retrieved_targets_and_all_users_counts_every_one(service, tmp_path):
    lines = [
        case("u", 1, history=[], targets=["t", "missed"]),
        case("u", 2, history=[], targets=["missed"]),
        case("u", 3, history=[], targets=[]),
    ]
    run = replay(service.url, write_cases(tmp_path / "c", lines), tmp_path / "o", ["oracle"])
    row = row_of(run, "oracle")
    assert (row["ndcg_at_10"], row["coverage"], row["auc"]) == (1, 0.5, 1)
    assert row["all_users"]["ndcg_at_10"] == pytest.approx(1 / (1 + 1 / log2(3)) / 2)
    assert row_of(run, "retriever")["auc"] == 0.5
    noted = " ".join(cautions(run))
    assert "1 of 3 cases have no target" in noted
    assert "2 of 3 targets were not retrieved" in noted


def test_a_history_is_the_newest_events_strictly_before_the_case(service, events, tmp_path):
    service.about = {"scenarios": [], "limits": {"max_history": 2}}
    log = events(*(("u", f"e{time}", time, "view") for time in range(1, 6)), ("v", "x", 1, "view"))
    inline = {"id": "a", "price": 3}
    lines = [case("u", 4, context={"device": "phone"}, retrieved=[inline, "t"]), case("new", 4)]
    replay(service.url, write_cases(tmp_path / "c", lines), tmp_path / "o", ["first"], events=log)
    sent = {request["user_id"]: request for request in service.requests}
    assert sent["u"]["history"] == [{"id": f"e{n}", "time": n, "type": "view"} for n in (2, 3)]
    assert (sent["u"]["time"], sent["u"]["context"]) == (4, {"device": "phone"})
    assert (sent["u"]["record"], sent["u"]["candidates"][0]) == (False, inline)
    assert sent["new"]["history"] == []


def test_the_first_release_gets_only_the_fields_that_it_knows(service, events, tmp_path):
    file = write_cases(tmp_path / "c", [case("u", 4, context={"device": "phone"})])
    with pytest.raises(BenchError, match="give --events"):
        replay(service.url, file, tmp_path / "o", ["first"])
    replay(service.url, file, tmp_path / "o", ["first"], events=events(("u", "e", 1, None)))
    [request] = service.requests
    assert not request.keys() & {"time", "context", "record"}
    assert request["history"] == [{"id": "e", "time": 1}]


def test_events_of_other_users_are_refused(service, events, tmp_path):
    file = write_cases(tmp_path / "c", [case("007", 4)])
    with pytest.raises(BenchError, match="such as '007', is in --events"):
        replay(service.url, file, tmp_path / "o", ["first"], events=events(("7", "e", 1, None)))


def test_events_are_read_by_trains_reader_with_its_flags(bench, service, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(
        "who;sku;timestamp;event_type\n007;mug;2024-05-01T09:00:00.1Z;purchase\n"
        "007;mug;2024-05-01T09:10:00Z;cancel\n007;t;2024-05-01T09:30:00.1Z;purchase\n"
    )
    file = write_cases(tmp_path / "c", [case("007", "2024-05-01T09:30:00.1Z")])
    flags = ["--url", service.url, "--cases", file, "--user-column", "who", "--item-column=sku"]
    assert bench("run", *flags).exit_code == 2
    bench("run", *flags, "--events", log, "--event-types", "purchase")
    assert service.requests[0]["history"] == [
        {"id": "mug", "time": 1714554000.1, "type": "purchase"}
    ]


@pytest.mark.parametrize(
    ("bundle", "state", "history", "leak"),
    [
        ({"holdout": "none", "last_event_time": 3}, None, None, None),
        ({"holdout": "none"}, None, None, "--holdout none"),
        ({"holdout": "last", "last_event_time": 4}, None, None, "trained on events up to"),
        ({"holdout": "last", "last_event_time": 9}, None, ["own"], None),
        (None, {"last_event_time": 4}, None, "state holds events"),
    ],
)
def test_a_service_that_has_seen_the_future_is_marked(
    service, tmp_path, bundle, state, history, leak
):
    service.bundle, service.about = bundle, {"scenarios": [], "state": state}
    file = write_cases(tmp_path / "c", [case("u", 4, history=history)])
    summary = replay(service.url, file, tmp_path / "o", ["first"]).summary
    assert summary.possibly_leaked == bool(leak)
    assert leak is None or leak in summary.leak


def test_titles_that_stand_in_for_ids_are_named_when_nothing_matches(service, tmp_path):
    line = case("u", 1, history=[], retrieved=[{"sku": "t", "title": "Pan"}])
    with pytest.raises(BenchError, match=r"keys \['sku', 'title'\] go by their titles"):
        replay(service.url, write_cases(tmp_path / "c", [line]), tmp_path / "o", ["first"])


def test_a_slice_counts_only_its_own_targets(service, events, tmp_path):
    log = events(*((f"u{n}", "a", 1, None) for n in range(12)))
    lines = [case(f"u{n}", 5, targets=["a", "t"]) for n in range(15)]
    file = write_cases(tmp_path / "c", lines)
    found = analyse([replay(service.url, file, tmp_path / "o", ["oracle"], events=log)], 100)
    rows = {(r["by"], r["slice"]): r for r in found["slices"] if r["label"] == "oracle"}
    second = 1 / log2(3)
    assert (rows["user", "new"]["cases"], rows["user", "returning"]["cases"]) == (3, 12)
    assert rows["target", "repeat"]["difference"] == pytest.approx(second - 1)
    assert rows["item", "new"]["difference"] == pytest.approx(1 - second)
    assert rows["user", "new"]["difference_ci"] == {"low": None, "high": None}
