"""A ranking by user id, logged and under a stream of events, beside one that sends its history.

    python bench/speed/live_ranking.py --bundle DIR [--cases FILE] [--events-per-second 1000]

The floor is a service without state. "First" is a user whom the worker has not ranked lately, so
that it reads the store; "again" is one whom it has. The events come in batches of 100, and go to
the users being ranked and to 50,000 others.
"""

import json
import multiprocessing
import random
import time
from itertools import count

import harness
from live_support import empty_state, post, service

BATCH = 100
OTHER_USERS = 50_000


def feed(port, per_second, users, items):
    """In a process of its own, so that it takes no time from the thread that measures."""
    rng, connection = random.Random(0), harness.Server(port, None).connect()
    started = time.perf_counter()
    for sent in count(0, BATCH):
        time.sleep(max(started + sent / per_second - time.perf_counter(), 0))
        events = [
            {"user_id": f"user-{rng.randrange(users + OTHER_USERS)}", "item_id": rng.choice(items)}
            for _ in range(BATCH)
        ]
        connection.request("POST", "/events", json.dumps({"events": events}), harness.HEADERS)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        response.read()


def store_histories(server, requests):
    start = time.time() - 86400
    events = [
        {"user_id": f"user-{user}", "item_id": item, "time": start + step}
        for user, request in enumerate(requests)
        for step, item in enumerate(request["history"])
    ]
    for at in range(0, len(events), 5000):
        post(server, "/events", events=events[at : at + 5000])


def measure(kind, options, floor, requests):
    everyone = requests * (2 + (options.rounds + harness.BLOCK) // len(requests))
    by_id = harness.encode(
        {"user_id": f"user-{user}", "candidates": request["candidates"]}
        for user, request in enumerate(everyone)
    )
    with empty_state(kind) as state, service(state, *options.serving) as server:
        store_histories(server, everyone)
        stream = (server.port, options.events_per_second, len(everyone), requests[0]["candidates"])
        feeder = multiprocessing.Process(target=feed, args=stream)
        feeder.start()
        try:
            calls = {
                "history sent": floor.caller(harness.encode(requests)),
                "by id, first": server.caller(by_id[len(requests) :]),
                "by id, again": server.caller(by_id[: len(requests)]),
            }
            for _ in requests:
                calls["by id, again"]()
            times = harness.interleave(calls, options.rounds)
            assert feeder.is_alive(), "the stream of events stopped"
        finally:
            feeder.terminate()
    print(kind)
    harness.print_ratios(times, "history sent")


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--events-per-second", type=float, default=1000)
    parser.add_argument("--rounds", type=int, default=2000)
    parser.add_argument("--stores", nargs="+", default=["sqlite", "redis"])
    options = parser.parse_args()
    options.serving = ["--bundle", options.bundle, "--backends", "fusion"]
    with harness.nextrank(*options.serving) as floor:
        for kind in options.stores:
            measure(kind, options, floor, harness.requests_of(options))


if __name__ == "__main__":
    main()
