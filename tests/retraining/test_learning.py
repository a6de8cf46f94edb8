"""What cases add to the lists from events, and what they must not teach."""

import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import nextrank
from nextrank.bundle import Bundle
from nextrank.errors import GateError
from nextrank.training.fit.fusion import conditions, train
from nextrank.training.prepare import validation
from tests.retraining.days import CASES, EVENTS, NOW, PAST, post, service
from tests.support import market
from tests.support.answers import ids, scores

pytestmark = pytest.mark.slow  # each test trains several times

ITEMS = list(market.ITEMS)
PRICES = np.array([market.ITEMS[name]["price"] for name in ITEMS])
OPTIONS = {"attributes": ["price"], "target_types": ["purchase"], "holdout": "none"}
FIELDS = ["user_id", "item_id", "timestamp", "event_type"]


def logged(count, **fields):
    """Lists in which everybody takes the dearest item, as nobody does in the events."""
    rng, cases = np.random.default_rng(0), []
    for case in CASES[-count:]:
        listed = rng.choice(len(ITEMS), 10, replace=False)
        names, dearest = [ITEMS[at] for at in listed], ITEMS[listed[PRICES[listed].argmax()]]
        told = {"retrieved": names, "shown": names, "targets": [dearest], "logged": True}
        cases.append({"user_id": case["user_id"], "time": case["time"], **told, **fields})
    return cases


def answers(bundle):
    """The orders of the catalog for some users, and for some items, by kind of request."""
    asked = {"time": NOW, "top_n": len(ITEMS)}
    with service(bundle, None) as client:
        users = [{"user_id": f"u{user}", **asked} for user in range(20)]
        return {
            "rerank": [ids(post(client, "/rerank", candidates=ITEMS, **each)) for each in users],
            "recommend": [ids(post(client, "/recommend", **each)) for each in users],
            "similar": [
                ids(post(client, "/recommend", item_id=key, **asked)) for key in ITEMS[:20]
            ],
        }


def price_of_first(orders):
    return np.mean([market.ITEMS[name]["price"] for order in orders for name in order[:10]])


def shared_of_first(orders, others):
    pairs = zip(orders, others, strict=True)
    return np.mean([len(set(one[:10]) & set(other[:10])) for one, other in pairs])


@pytest.fixture(scope="module")
def from_events(tmp_path_factory):
    return answers(market.train_on(tmp_path_factory.mktemp("events"), EVENTS, **OPTIONS)[0])


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("rerank", {}),
        ("recommend", {"retriever": "nextrank"}),
        ("similar", {"retriever": "nextrank", "item_id": "i0"}),
    ],
)
def test_cases_change_their_own_kind_of_request_and_no_other(tmp_path, from_events, kind, fields):
    options = OPTIONS | {"reads_order": False}
    found = answers(market.train_on(tmp_path, EVENTS, logged(550, **fields), **options)[0])
    assert price_of_first(found.pop(kind)) > price_of_first(from_events[kind]) + 15
    for other, orders in found.items():
        assert abs(price_of_first(orders) - price_of_first(from_events[other])) < 15
        # Your own lists also move the general network's early stopping, which reshuffles it.
        assert kind == "rerank" or shared_of_first(orders, from_events[other]) > 7


def test_fifty_cases_change_little(tmp_path, from_events):
    found = answers(market.train_on(tmp_path, EVENTS, logged(50), **OPTIONS)[0])["rerank"]
    assert shared_of_first(found, from_events["rerank"]) > 7


def test_a_case_counts_by_the_share_of_it_that_was_shown(tmp_path, from_events):
    whole = logged(300, retriever="nextrank")
    longer = [case | {"retrieved": list(dict.fromkeys([*case["shown"], *ITEMS]))} for case in whole]
    much, little = (
        price_of_first(answers(market.train_on(tmp_path, EVENTS, each, **OPTIONS)[0])["recommend"])
        - price_of_first(from_events["recommend"])
        for each in (whole, longer)
    )
    assert little < much / 2


def test_your_own_lists_spare_events_from_validation(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "WANTED_BASKETS", 1100)
    shares = []
    for cases in ([], logged(290, retriever="nextrank"), logged(290)):
        said = []
        options = OPTIONS | {"models": ["sasrec"], "report": said.append}
        market.train_on(tmp_path, EVENTS, cases, **options)
        [day] = re.findall(r"Validating on what happened from (.{16})", "\n".join(said))
        cut = datetime.fromisoformat(f"{day}Z").timestamp()
        shares.append(np.mean([time >= cut for _, _, time, _ in EVENTS]))
    assert shares == pytest.approx([0.4, 0.4, 0.2], abs=0.01)


@pytest.mark.parametrize("why", ["pinned", "unknown request"])
def test_some_clicks_teach_nothing(tmp_path, from_events, why):
    cases = logged(300, retriever="nextrank" if why == "pinned" else "unknown")
    if why == "pinned":
        cases = [case | {"pinned": case["targets"]} for case in cases]
    assert answers(market.train_on(tmp_path, EVENTS, cases, **OPTIONS)[0]) == from_events


def test_only_your_retrievers_lists_are_read_by_their_order(market_bundle):
    layout = Bundle(market_bundle).manifest.fusion
    assert "retriever.log" in layout["adapted"]["rerank"]
    assert not [name for name in layout["features"] if name.startswith("retriever.")]
    with service(market_bundle, None) as client:
        few, many = (
            scores(post(client, "/recommend", user_id="u1", time=NOW, retrieve=size, top_n=size))
            for size in (20, 80)
        )
    first, second = list(few)[:2]
    assert few[first] / few[second] == pytest.approx(many[first] / many[second], rel=1e-4)


def test_some_sampled_lists_come_before_the_views_that_led_to_their_targets(tmp_path, monkeypatch):
    purchases = [event for event in PAST if event[3] == "purchase"]
    views = [(user, item, time - 60, "view") for user, item, time, _ in purchases]
    last_types, draw = [], conditions.Conditions.draw

    def watched(self, moment, count):
        versions = draw(self, moment, count)
        last_types.extend(each.history_types[-1] for each, _ in versions if each.history_types)
        return versions

    monkeypatch.setattr(conditions.Conditions, "draw", watched)
    market.train_on(tmp_path, views + purchases, **OPTIONS)
    share = last_types.count("purchase") / len(last_types)
    assert share == pytest.approx(conditions.BEFORE_BROWSING, abs=0.08)


def gated(bundle, items, events=EVENTS, **flags):
    frames = {"events": pl.DataFrame(events, FIELDS, orient="row"), "items": pl.DataFrame(items)}
    return nextrank.train(**frames, out=bundle, holdout="none", gate=True, **flags)["gate"]


def catalog(**columns):
    rows = [{"item_id": name, "title": f"thing {name}", **market.ITEMS[name]} for name in ITEMS]
    return [row | {key: of(row["item_id"]) for key, of in columns.items()} for row in rows]


@pytest.mark.usefixtures("lenient_gate")
def test_no_list_sees_a_value_that_an_attribute_got_later(bundle, monkeypatch):
    seen, make_lists = [], train.make_lists

    def watched(job, model, *others):
        lists = make_lists(job, model, *others)
        seen.append(lists.features[:, model.row["attribute:price.log"]].max(initial=0))
        return lists

    monkeypatch.setattr(train, "make_lists", watched)
    gated(bundle, catalog(price=lambda name: 10**6))
    assert np.expm1(max(seen)) == pytest.approx(PRICES.max(), rel=0.01)


def test_a_logged_list_has_the_attributes_of_its_moment(tmp_path):
    """Shoppers took what was on offer, and the offers have all ended since."""
    cases = logged(550)
    for case in cases:
        case["targets"] = case["retrieved"][4:5]
        case["attributes"] = {"price": [1 if at == 4 else 50 for at in range(10)]}
    bundle, _ = market.train_on(tmp_path, EVENTS, cases, reads_order=False, **OPTIONS)
    with service(bundle, None) as client:
        listed = [{"id": name, "price": 1 if name == "i7" else 50} for name in ITEMS[:10]]
        assert ids(post(client, "/rerank", user_id="u2", candidates=listed, time=NOW))[0] == "i7"


@pytest.mark.parametrize("is_a_quiet_night", [False, True])
def test_an_attribute_from_the_future_is_refused(bundle, is_a_quiet_night):
    """Late in the log ten items take turns as the only one bought, and a new column names them."""
    start, hits = len(EVENTS) * 7 // 10, ITEMS[::8]
    turn = (len(EVENTS) - start) // len(hits)
    events = [
        (user, hits[(at - start) // turn], time, kind)
        if at >= start and kind == "purchase"
        else (user, item, time, kind)
        for at, (user, item, time, kind) in enumerate(EVENTS)
    ]
    late = [item for _, item, _, kind in events[start:] if kind == "purchase"]
    if is_a_quiet_night:  # too few users since the old network to judge anything on
        market.train_on(bundle.parent, events[:-10], **OPTIONS)
        bundle = bundle.with_name("market")
    with pytest.raises(GateError, match="'sold', which the old catalog lacks"):
        gated(bundle, catalog(sold=late.count), events, attributes="price,sold")


@pytest.mark.usefixtures("lenient_gate")
def test_a_lost_attribute_is_refused_unless_a_flag_drops_it(bundle):
    without = [{key: row[key] for key in ("item_id", "title", "price")} for row in catalog()]
    with pytest.raises(GateError, match="'brand' is lost"):
        gated(bundle, without)
    assert gated(bundle, without, attributes="price")["outcome"] != "refused"


@pytest.mark.usefixtures("lenient_gate")
def test_a_gated_run_reads_the_order_only_if_a_flag_asks(bundle, tmp_path):
    pl.DataFrame(CASES[1000:]).write_ndjson(cases := tmp_path / "cases.jsonl")
    assert gated(bundle, catalog(), cases=cases)["outcome"] == "passed"
    assert not Bundle(bundle).manifest.fusion["reads_order"]
    gated(bundle, catalog(), cases=cases, reads_order=True)
    assert Bundle(bundle).manifest.settings["reads_order"]
    with pytest.raises(GateError, match=r"'device'.*Give --cases"):
        gated(bundle, catalog())


def test_an_attribute_that_was_constant_in_training_does_not_scramble_a_ranking(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(
        market, "ITEMS", {k: v | {"in_stock": True} for k, v in market.ITEMS.items()}
    )
    # A few users buy straight after their first view, so a few lists have no history to match.
    newcomers = [
        (f"new{number}", "i0", EVENTS[-1][2] - 9000 * number - wait, kind)
        for number in range(2)
        for wait, kind in ((60, "view"), (0, "purchase"))
    ]
    options = OPTIONS | {"attributes": ["in_stock"]}
    bundle, _ = market.train_on(tmp_path, [*EVENTS, *newcomers], **options)
    with service(bundle, None) as client:

        def orders(sold_out):
            listed = [{"id": key, "in_stock": key not in sold_out} for key in ITEMS]
            asked = {"candidates": listed, "time": NOW}
            return [ids(post(client, "/rerank", user_id=f"u{n}", **asked)) for n in range(20)]

        assert shared_of_first(orders(()), orders(ITEMS[::3])) > 7


def test_clicks_at_the_start_of_a_visit_do_not_spoil_its_later_pages(tmp_path):
    """People buy what they have just viewed, but pass over their last item on the home page."""
    purchases = [event for event in EVENTS if event[3] == "purchase"]
    views = [(user, item, time - 60, "view") for user, item, time, _ in purchases]
    rng, last, cases = np.random.default_rng(0), {}, []
    for user, item, time, _ in views:
        if last.get(user, item) != item:
            listed = list(dict.fromkeys([last[user], item, *rng.choice(ITEMS, 3).tolist()]))
            told = {"retrieved": listed, "shown": listed, "targets": [item], "logged": True}
            cases.append({"user_id": user, "time": time - 5, "retriever": "nextrank", **told})
        last[user] = item
    bundle, _ = market.train_on(tmp_path, views + purchases, cases[-700:], **OPTIONS)
    with service(bundle, None) as client:

        def first_after_viewing(item):
            history = [{"id": item, "time": NOW - 60, "type": "view"}]
            return ids(post(client, "/recommend", history=history, time=NOW, top_n=1))[0]

        assert (
            np.mean([first_after_viewing(item) == item for item in ITEMS]) > 0.4
        )  # 0 unless rehearsed
