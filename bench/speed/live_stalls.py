"""The longest wait of an ordinary request beside large work, and memory over many ranked ids.

    python bench/speed/live_stalls.py --bundle DIR [--stores sqlite redis]

One caller takes turns at /rerank and /recommend, by user id, with a filter on stock. Each route's
longest wait is given in its own medians, which are measured first with nothing else going on. The
large work comes from another process, and a row lasts until the service has gone quiet again.
"""

import json
import random
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import harness
import numpy as np
from live_support import empty_state, post, service

from nextrank.bundle import Bundle

BATCH, USERS, RANKED_AT_ONCE = 10_000, 2000, 500
RULES = {"filter": {"stock": {"gt": 0}}}


def send(port, method, path):
    with closing(harness.Server(port, None).connect()) as connection:
        connection.request(method, path, headers=harness.HEADERS)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response.read()


def post_all(port, name, rows, batch=BATCH):
    for at in range(0, len(rows), batch):
        post(harness.Server(port, None), f"/{name}", **{name: rows[at : at + batch]})


def nothing(port, options):
    time.sleep(5)


def read_user(port, options):
    held = send(port, "GET", "/users/bot")
    assert held.count(b'"id"') == options.user_events
    post(harness.Server(port, None), "/recommend", user_id="bot")


def erase_user(port, options):
    send(port, "DELETE", "/users/bot")
    assert not json.loads(send(port, "GET", "/users/bot"))["history"]
    time.sleep(0.5)
    while b"\nnextrank_erasure_pending 1" in send(port, "GET", "/metrics"):
        time.sleep(0.5)


def post_items(port, options):
    """Each title is half of one real title and half of another."""
    rng, stored = random.Random(0), Bundle(options.bundle).items
    titles = [stored.text(row).title.split() for row in range(len(stored.ids))]
    items = []
    for number in range(options.items):
        one, other = rng.choice(titles), rng.choice(titles)
        title = " ".join(one[: len(one) // 2] + other[len(other) // 2 :])
        items.append({"id": f"new-{number}", "title": title, "stock": 1, "price": number / 100})
    post_all(port, "items", items)
    while b"\nnextrank_items_waiting 0" not in send(port, "GET", "/metrics"):
        time.sleep(1)


def update_stock(port, options):
    ids = Bundle(options.bundle).items.ids
    for stock in range(2, 7):
        post_all(port, "items", [{"id": key, "stock": stock} for key in ids[:1001]])
    post_all(port, "items", [{"id": key, "stock": 9} for key in ids[:1000]], batch=1)


def waits(calls, is_over):
    seconds = {name: [] for name in calls}
    while not is_over():
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - started)
    return seconds


def stalls(kind, server, options, others):
    ids, requests, start = (
        Bundle(options.bundle).items.ids,
        harness.requests_of(options),
        time.time(),
    )
    post_all(server.port, "items", [{"id": key, "stock": 1} for key in ids])
    events = [
        {"user_id": f"user-{user}", "item_id": item, "time": start - 3600 + step}
        for user in range(USERS)
        for step, item in enumerate(requests[user % len(requests)]["history"])
    ]
    events += [
        {"user_id": "bot", "item_id": ids[n % len(ids)], "time": start - 86400 + n / 10}
        for n in range(options.user_events)
    ]
    post_all(server.port, "events", events)
    del events
    users = [{"user_id": f"user-{user}", "top_n": 10, "rules": RULES} for user in range(USERS)]
    lists = [
        user | {"candidates": requests[at % len(requests)]["candidates"]}
        for at, user in enumerate(users)
    ]
    calls = {
        "/rerank": server.caller(harness.encode(lists)),
        "/recommend": server.caller(harness.encode(users[::-1]), "/recommend"),
    }
    time.sleep(3)
    harness.interleave(calls, USERS)  # reading each from the store would raise the quiet medians
    medians = None
    for work in (nothing, read_user, erase_user, post_items, update_stock):
        began, job = time.perf_counter(), others.submit(work, server.port, options)
        seconds = waits(calls, job.done)
        job.result()
        medians = medians or [np.median(times) for times in seconds.values()]
        cells = [
            f"{np.median(times) * 1e3:.1f} | {max(times) * 1e3:.0f} | {max(times) / usual:.0f}"
            for times, usual in zip(seconds.values(), medians, strict=True)
        ]
        lasted = time.perf_counter() - began
        print(f"| {kind} | {work.__name__} | {lasted:.0f} | {' | '.join(cells)} |", flush=True)


def memory(kind, server, options):
    history, readings = Bundle(options.bundle).items.ids[:3], []
    for start in range(0, options.ranked_ids, RANKED_AT_ONCE):
        ids = [f"{number:036d}" for number in range(start, start + RANKED_AT_ONCE)]
        post(server, "/rerank", history=history, candidates=ids)
        readings.append(max(each.memory_info().rss for each in server.processes()) / 1e6)
    fifths = ", ".join(f"{part.max():.0f}" for part in np.array_split(readings, 5))
    print(f"{kind}: {readings[0]:.0f} MB, then at most {fifths} in each fifth of the ids")


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--stores", nargs="+", default=["sqlite", "redis"])
    parser.add_argument("--parts", nargs="+", default=["stalls", "memory"])
    parser.add_argument("--user-events", type=int, default=500_000)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--ranked-ids", type=int, default=1_000_000)
    options = parser.parse_args()
    serving = ["--bundle", options.bundle, "--backends", "fusion"]
    if "stalls" in options.parts:
        columns = "median ms | longest ms | in quiet medians"
        print(f"| Store | Beside | Seconds | /rerank {columns} | /recommend {columns} |")
        with ProcessPoolExecutor(1) as others:
            others.submit(int).result()
            for kind in options.stores:
                with empty_state(kind) as state, service(state, *serving) as server:
                    stalls(kind, server, options, others)
    for kind in options.stores if "memory" in options.parts else ():
        with empty_state(kind) as state, service(state, *serving) as server:
            memory(kind, server, options)


if __name__ == "__main__":
    main()
