"""Follows the go-live guide, which trains and serves a shop of its own."""

import json

import pytest

from nextrank.bundle import Bundle
from tests.docs.terminal import open_terminal
from tests.support.server import client_for, free_port, wait_until

pytestmark = pytest.mark.slow  # the guide trains with default settings


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    """A terminal that has followed the guide, and so has its service running."""
    with open_terminal(tmp_path_factory.mktemp("checkout"), free_port()) as terminal:
        terminal.follow("go-live.md")
        yield terminal


@pytest.fixture
def grocer(terminal):
    return terminal.folder / "out" / "grocer"


def test_the_verdict_is_for_fusion_and_not_leaked(grocer):
    summary = json.loads((grocer / "run" / "summary.json").read_text())
    (verdict,) = summary["verdicts"]
    assert (verdict["deploy"], summary["possibly_leaked"]) == ("fusion", False)
    assert {"retriever", "buy-again", "trending"} <= {row["label"] for row in summary["rows"]}
    assert (grocer / "report" / "report.html").is_file()


def test_a_user_is_ranked_by_id_and_their_event_is_stored(terminal):
    ranking, stored = terminal.answers[-2:]
    assert (ranking["backend"], ranking["warnings"]) == ("fusion", [])
    assert stored == {"accepted": 1, "duplicates": 0}


def test_a_retrained_bundle_is_judged_and_swapped_in(terminal, grocer):
    terminal.run("nextrank retrain --bundle model --state state")
    old, new = (Bundle(grocer / name).manifest for name in ("model.previous", "model"))
    assert new.learned_until > old.learned_until
    with client_for(terminal.port) as client:
        [run] = client.get("/retrains").json()["retrains"]
        kinds = {evaluation["kind"] for evaluation in run["gate"]["evaluations"]}
        assert kinds == {"rerank", "recommend"}

        def serves_the_new_one():
            return client.get("/backends").json()["bundle"]["fingerprint"] == new.fingerprint

        wait_until(serves_the_new_one, "the swap")
