"""A log gives the same histories, features and rankings from a file, `/events` and Segment."""

import json
import random
import shutil
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import groupby

import numpy as np
import pytest
from segment.analytics import Client as Segment

from nextrank.bundle import Bundle
from nextrank.bundle.writing import BundleWriter
from nextrank.data.sources import read_sources
from nextrank.training.options import TrainOptions
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.dataset import build_dataset
from nextrank.training.prepare.text import CatalogText
from nextrank.training.write.refresh import refresh
from tests.people.asking import post, ranked, seen, service
from tests.support import storefront
from tests.support.storefront import ITEMS, NOW, PAST

NAMES = {
    "view": "Product Viewed",
    "click": "Product Clicked",
    "cart": "Product Added",
    "purchase": "Order Completed",
    "return": "Order Refunded",
}


def later_events(seed):
    """They have late events and late logins, from before the bundle's last event, too."""
    late = [e for e in storefront.visits(-seed - 1, 6, NOW - 7207) if e["type"] != "return"]
    fresh = [
        event | {"anonymous_id": f"late-{event['anonymous_id']}"}
        if "anonymous_id" in event
        else event
        for event in late
    ]
    return fresh + storefront.visits(seed + 1, 70, NOW, users=9)


def retried(rng, entries):
    """Return them in any order and in batches, some of them twice."""
    sent = rng.sample(entries, len(entries)) + rng.sample(entries, len(entries) // 4)
    cuts = sorted(rng.sample(range(1, len(sent)), 6))
    return [sent[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]


def messages(events):
    """Return the events as the arguments of Segment's `track`."""

    def call(event):
        return [event.get(name) for name in ("user_id", "anonymous_id", "type", "time", "order_id")]

    found = []
    for number, ((user, visitor, kind, time, order), lines) in enumerate(groupby(events, call)):
        products = [
            {"product_id": line["item_id"], "query": line.get("query")}
            | (
                {"quantity": line["quantity"], "price": line["value"] / line["quantity"]}
                if order
                else {}
            )
            for line in lines
        ]
        for part, properties in enumerate(
            [{"order_id": order, "products": products}] if order else products
        ):
            who = {"user_id": user, "anonymous_id": visitor, "message_id": f"{number}.{part}"}
            when = datetime.fromtimestamp(time, UTC)
            found.append(who | {"event": NAMES[kind], "properties": properties, "timestamp": when})
    return found


def with_log(base, sources, folder):
    """Return `base` with a log's histories and counters. Its tables stay, as they would live."""
    folder.mkdir()
    writer = BundleWriter(folder, folder)
    manifest = refresh(Bundle(base), sources, writer, "cpu")
    for name in ("signals", "sasrec", "popularity"):
        shutil.copy(base / f"{name}.safetensors", folder)
    writer.finish(manifest)
    return folder


def sources_of(*files):
    return read_sources(
        files, storefront.items(), users=storefront.users(), report=lambda note: None
    )


def plain_history(events, time, user_id=None, anonymous_id=None):
    """Say in the plainest way whose each event is, by the logins before `time`."""
    logins = sorted(
        (e["time"], e["user_id"], e["anonymous_id"])
        for e in events
        if "user_id" in e and "anonymous_id" in e and e["time"] < time
    )

    def owner(visitor, at):
        own = [(when, user) for when, user, device in logins if device == visitor]
        earlier = [user for when, user in own if when <= at]
        return earlier[-1] if earlier else own[0][1] if own else ("visitor", visitor)

    asking = user_id or owner(anonymous_id, time)
    return sorted(
        (e["item_id"], e["type"], e.get("quantity"))
        for e in events
        if e["time"] < time and (e.get("user_id") or owner(e["anonymous_id"], e["time"])) == asking
    )


@pytest.fixture(params=[0, pytest.param(1, marks=pytest.mark.slow)])
def four_ways(request, storefront_bundle, tmp_path):
    """Yield the whole log, and a service for each way that its later part can come."""
    rng, later = random.Random(request.param), later_events(request.param)
    table, export = tmp_path / "events.csv", tmp_path / "segment.jsonl"
    storefront.frame(PAST + [e for batch in retried(rng, later) for e in batch]).write_csv(table)
    lines = [
        {"type": "track", "userId": m["user_id"], "anonymousId": m["anonymous_id"]}
        | {"messageId": m["message_id"], "timestamp": m["timestamp"].isoformat()}
        | {"event": m["event"], "properties": m["properties"]}
        for batch in retried(rng, messages(PAST + later))
        for m in batch
    ]
    export.write_text("\n".join(map(json.dumps, lines)))
    with ExitStack() as stack:
        clients = [
            stack.enter_context(
                service(with_log(storefront_bundle, sources_of(f), f.with_suffix("")), None)
            )
            for f in (table, export)
        ]
        posted, tracked = (
            stack.enter_context(service(storefront_bundle, tmp_path / name)) for name in "ab"
        )
        for batch in retried(rng, later + PAST[-20:]):
            post(posted, "/events", events=batch)
            ranked(posted, user_id=f"u{rng.randrange(9)}")  # so that some histories are cached
        sdk = Segment("key", host=str(tracked.base_url), gzip=True, upload_size=40)
        for batch in retried(rng, messages(later)):
            for message in batch:
                sdk.track(**message)
        sdk.shutdown()
        yield PAST + later, [*clients, posted, tracked]


def test_the_four_ways_agree(four_ways, spy):
    events, clients = four_ways
    end, rng = max(event["time"] for event in events) + 60, random.Random(0)
    askers = [{"user_id": f"u{n}"} for n in range(9)]
    devices = sorted({e["anonymous_id"] for e in events[len(PAST) :] if "anonymous_id" in e})
    askers += [{"anonymous_id": device} for device in rng.sample(devices, 12)]
    for asker in askers:
        [(field, name)] = asker.items()
        params = {"anonymous": field == "anonymous_id"}
        first, *others = (c.get(f"/users/{name}", params=params).json() for c in clients)
        for other in others:
            assert other | {"stored_events": 0} == first
        held = sorted((e["id"], e["type"], e.get("quantity")) for e in first["history"])
        assert held == plain_history(events, end, **asker)

        spy.clear()
        answers = [ranked(client, time=end, **asker) for client in clients]
        lists = [
            post(c, "/recommend", time=end, top_n=8, retrieve=8, record=False, **asker)
            for c in clients
        ]
        for other, listed, (_, _, features) in zip(answers, lists, spy, strict=False):
            np.testing.assert_allclose(features, spy[0][2], atol=1e-5)
            assert other == pytest.approx(answers[0], rel=1e-4)
            assert [r["id"] for r in listed["results"]] == [r["id"] for r in lists[0]["results"]]

        # No ranking knows of a later login.
        for time in (rng.choice(events[len(PAST) :])["time"] for _ in range(3)):
            wanted = {item for item, _, _ in plain_history(events, time, **asker)}
            found = {seen(client, ITEMS, time=time, record=False, **asker) for client in clients}
            assert found == {"".join(key for key in ITEMS if key in wanted)}


def test_training_sees_each_basket_with_the_history_of_its_moment():
    sources = sources_of(storefront.frame(PAST))
    dataset = build_dataset(sources, TrainOptions(holdout="time", target_types=("purchase",)))
    corpus, stage = Corpus(dataset, CatalogText(dataset.catalog.stored, None, None)), dataset.test
    anonymous = 0
    for basket, for_retrieval in enumerate(stage.histories()):
        user_id, anonymous_id = corpus.asker(stage, basket)
        moment = corpus.at_basket(stage, basket, np.arange(2))
        wanted = plain_history(PAST, moment.time, user_id, anonymous_id)
        found = zip(moment.history.ids, moment.history_types or (), strict=True)
        assert sorted(found) == sorted(each[:2] for each in wanted)
        assert set(corpus.items(for_retrieval).ids) <= {item for item, _, _ in wanted}
        anonymous += user_id is None
    assert anonymous


def test_a_held_out_login_joins_nothing_that_is_learned():
    events = [
        {"user_id": "ann", "item_id": "i1", "time": 1.0},
        {"anonymous_id": "phone", "item_id": "i2", "time": 2.0},
        {"user_id": "ann", "anonymous_id": "phone", "item_id": "i3", "time": 3.0},
    ]
    sources = read_sources(storefront.frame(events), report=lambda note: None)
    dataset = build_dataset(sources, TrainOptions(holdout="last"))
    assert [dataset.item_ids[row] for row in dataset.test.known.items] == ["i1"]
    assert not dataset.learned_log().logins
