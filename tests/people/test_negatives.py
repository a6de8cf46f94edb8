"""Returns and dislikes count against their item, and an unseen type is no purchase."""

import numpy as np
import pytest

from nextrank.bundle import Bundle
from nextrank.schema.event_types import TypeMeanings
from tests.people.asking import codes, post, ranked, service
from tests.support import market, storefront
from tests.support.storefront import ITEMS, NOW

PERSONAL = ["fusion", "sasrec", "lexical", "buy-again", "recent"]


def history(*events):
    """Each is a type of an event with `i3`, and perhaps a quantity."""
    past = [{"id": "i6", "type": "purchase", "time": NOW - 99}]
    for at, (kind, *quantity) in enumerate(events):
        past.append({"id": "i3", "type": kind, "time": NOW - 50 + at})
        past[-1] |= {"quantity": quantity[0]} if quantity else {}
    return past


@pytest.fixture(scope="module", params=["storefront_bundle", "market_bundle"])
def client(request, tmp_path_factory):
    """One bundle has learned from returns, and the other has met none."""
    bundle, state = request.getfixturevalue(request.param), tmp_path_factory.mktemp("state")
    with service(bundle, state, enabled_backends=[*PERSONAL, "popularity"]) as client:
        yield client


@pytest.mark.parametrize(
    ("events", "is_last"),
    [
        ([("dislike",)], True),
        ([("purchase",), ("Order Refunded",)], True),
        ([("purchase", 3), ("return", 1), ("purchase", -2), ("view",)], True),
        ([("purchase", 3), ("return", 1)], False),
        ([("purchase",), ("purchase",), ("cancel",)], False),
        ([("purchase",), ("return",), ("purchase",)], False),
    ],
)
def test_a_rejected_item_goes_last(client, events, is_last):
    for backend in PERSONAL:
        scores = ranked(client, history=history(*events), backend=backend, time=NOW)
        assert (list(scores)[-1] == "i3") == is_last or (backend == "sasrec" and not is_last), (
            backend
        )
        assert list(scores.values()) == sorted(scores.values(), reverse=True)
        assert backend != "fusion" or sum(scores.values()) == pytest.approx(1)
    assert list(ranked(client, history=history(*events), backend="passthrough")) == list(ITEMS)


def test_a_stored_dislike_alone_keeps_its_item_from_the_top(client):
    best = next(iter(ranked(client, history=[], backend="popularity")))
    post(client, "/events", events=[{"user_id": "picky", "item_id": best, "type": "Dislike"}])
    assert list(ranked(client, user_id="picky"))[-1] == best
    found = post(client, "/recommend", user_id="picky", record=False)["results"]
    assert best not in [each["id"] for each in found[:-1]]


def test_others_returns_lower_an_item_and_add_to_no_trend(storefront_bundle, tmp_path):
    with service(storefront_bundle, tmp_path, enabled_backends=["fusion", "trending"]) as client:
        asked = {"user_id": "u0", "time": NOW + 60}
        before, trends = ranked(client, **asked), ranked(client, backend="trending", **asked)
        best = next(iter(before))
        undone = {"item_id": best, "type": "return", "time": NOW}
        post(client, "/events", events=[undone | {"user_id": f"other{n}"} for n in range(80)])
        assert ranked(client, **asked)[best] < before[best] / 2
        assert ranked(client, backend="trending", **asked) == trends


def test_an_unseen_type_is_no_purchase(tmp_path):
    events = [event for event in market.history(visits=500)[0] if event[3] == "purchase"]
    events += [(user, item, time + 3000, kind) for user, item, time, kind in events]  # they repeat
    bundle, _ = market.train_on(tmp_path, events, holdout="none")
    with service(bundle, tmp_path / "state") as client:
        at = {"item_id": "i3", "time": events[-1][2]}
        sent = [at | {"user_id": kind, "type": kind} for kind in ("PURCHASE", "wish")]
        assert codes(post(client, "/events", events=sent)) == {"unknown_event_type": 1}
        asked = {"candidates": list(ITEMS), "time": at["time"] + 3000, "record": False}
        bought, wished = (post(client, "/rerank", user_id=e["type"], **asked) for e in sent)
    assert (codes(bought), codes(wished)) == ({}, {"unknown_event_type": 1})
    assert bought["results"][0]["id"] == "i3"
    assert bought["results"][0]["score"] > 2 * bought["results"][1]["score"]
    assert wished["results"][0]["score"] == wished["results"][1]["score"]


def test_training_learns_from_returns_and_counts_none_as_a_liking(storefront_bundle):
    bundle = Bundle(storefront_bundle)
    layout = bundle.manifest.fusion
    assert (layout["learned_negatives"], layout["negative_types"]) == (
        ["return"],
        {"return": "return"},
    )
    assert {"return.whole", "quantity.last", "value.usual"} <= set(layout["features"])
    liked = sum(event["type"] != "return" for event in storefront.PAST)
    assert np.sum(bundle.arrays("popularity")["items"]) == liked


def test_named_negative_types_replace_the_usual_ones():
    kinds = ["skip", "Return", "thumbs_down", "purchase", "return_visit"]

    def negatives(*arguments):
        return [TypeMeanings(kinds, *arguments).of(kind).negative for kind in kinds]

    assert negatives() == [None, "return", "dislike", None, None]
    assert negatives((), ["Skip"]) == ["dislike", None, None, None, None]
    assert negatives(["Return"]) == [None, None, "dislike", None, None]
