"""Sends made-up traffic that has every way for an event to find, or to miss, its ranking."""

import time

from tests.support.server import wait_until

DAY = 86_400
ITEMS = [f"item{n}" for n in range(12)]
SCENARIOS = {
    "home": {"split": {"passthrough": 1, "lexical": 1}, "goal": "revenue"},
    "cart": {"shadow": {"lexical": 0.5}},
}
PLAIN = {"enabled_backends": ["passthrough"]}


def post(client, path, **body):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def stats(client, **period):
    response = client.get("/stats", params=period)
    assert response.status_code == 200, response.text
    return response.json()


def wait_for_sums(client, rankings, events=0):
    def are_in():
        found = stats(client)
        return found["total"]["rankings"] >= rankings and found["shop"]["events"] >= events

    wait_until(are_in, "the sums", 60)
    return stats(client)


def send_visits(clients, rng, visits):
    """Return how many events were stored. They are sent late, shuffled, and some twice."""
    start, events = time.time() - 6 * DAY, []
    for visit in range(visits):
        user, moment = rng.randrange(15), start + 5 * DAY * visit / visits + rng.random()
        both = {"user_id": f"u{user}", "anonymous_id": f"v{user}"}
        ids = rng.choice([both, {"user_id": f"u{user}"}, {"anonymous_id": f"v{user}"}, {}])
        asked = {"scenario": rng.choice(["home", "home", "cart", None]), "time": moment, "top_n": 4}
        candidates = [{"id": item, "title": item} for item in rng.sample(ITEMS, 6)]
        asked |= {"candidates": candidates, "history": rng.choice([[], [{"title": "item"}]])}
        answer = post(rng.choice(clients), "/rerank", **asked, **ids)
        if not visit or ids == both:
            post(clients[0], "/users", users=[{"id": f"u{user}", "anonymous_id": f"v{user}"}])
        for _ in range(rng.randrange(4)):
            kind = rng.choice(["click", "click", "purchase", "return"])
            event = rng.choice([ids or both, {"user_id": f"u{user}"}]) | {"type": kind}
            event["time"] = moment + rng.choice([60, 1700, 1900, DAY / 2]) + rng.random()
            event["ranking_id"] = rng.choice([answer["ranking_id"], None, None, "unknown"])
            event["order_id"] = rng.choice([None, f"o{visit}"]) if kind == "purchase" else None
            for item in rng.sample(candidates, rng.randint(1, 3)):
                events.append(event | {"item_id": item["id"], "value": rng.randint(1, 10**6) / 100})
    events += rng.sample(events, len(events) // 10)
    rng.shuffle(events)
    parts = (events[at : at + 40] for at in range(0, len(events), 40))
    return sum(post(rng.choice(clients), "/events", events=part)["accepted"] for part in parts)
