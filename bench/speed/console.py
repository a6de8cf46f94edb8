"""Times the console over a million logged rankings, and rankings while it is being opened.

    python bench/speed/console.py --bundle BUNDLE --store sqlite

The log is two weeks of made-up traffic over the bundle's items, with an A/B test on one page. It is
written before the service starts, so the run also shows how fast a backlog is summed. Needs the
`dev` extra and Chromium.
"""

import json
import multiprocessing
import random
import shutil
import time
from contextlib import closing
from pathlib import Path

import harness
import live_support
import numpy as np
import redis
from playwright.sync_api import sync_playwright

from nextrank.bundle import Bundle
from nextrank.experiments.splits import Split
from nextrank.live.rankings import Ranked
from nextrank.live.records import event_record, owner_of
from nextrank.live.stores import open_store
from nextrank.live.stores.base import Log, Record
from nextrank.schema.columns import Entries
from nextrank.schema.writes import Event

DAY, BATCH = 86_400, 2000
SPLIT = {"no-personalisation": 0.1, "fusion": 0.9}
PAGES = ("home", "home", "product", "cart", "search")
ROOMY = {"NEXTRANK_KEEP_RANKINGS_MB": "100000", "NEXTRANK_WRITE_KEYS": harness.KEY}


def traffic(items, count):
    """Yield each ranking's records. A user has about ten, and one list in five gets a click."""
    rng, start, split = random.Random(0), time.time() - 13 * DAY, Split("home", SPLIT)
    for number in range(count):
        if number % 5 == 0:
            user = f"u{rng.randrange(count // 10)}"
        page, ids = rng.choice(PAGES), rng.sample(items, 50)
        name, at = rng.randbytes(16).hex(), start + 13 * DAY * number / count
        row = Ranked(
            ranking_id=name,
            time=at,
            user_id=user,
            retrieved=Entries(ids),
            shown=ids[:10],
            backend="fusion",
            bundle="shop@1",
            latency_ms=rng.lognormvariate(0, 0.3),
            scenario=page,
            query=f"query {int(rng.paretovariate(0.3)) % 50_000}" if page == "search" else None,
        )
        if page == "home":
            row.arm, row.split, row.test = split.arm(user), SPLIT, {"version": 1, "goal": "revenue"}
        events = [Event(user, ids[0], at + 5, "click", name)] if rng.random() < 0.2 else []
        if events and rng.random() < 0.2:
            events.append(Event(user, ids[0], at + 99, "purchase", value=rng.lognormvariate(3, 1)))
        ranking = Record(
            Log.RANKINGS, owner_of(user), json.dumps([name, at]).encode(), row.as_json()
        )
        yield [ranking, *map(event_record, events)]


def fill(state, items, count):
    with closing(open_store(state)) as store:
        batch = []
        for records in traffic(items, count):
            batch += records
            if len(batch) >= BATCH:
                store.write(sorted(batch, key=lambda record: record.log))
                batch = []
        store.write(batch)


def summed(server):
    since = time.strftime("%F", time.gmtime(time.time() - 14 * DAY))
    return json.loads(server.get(f"/stats?items=false&from={since}"))["total"]["rankings"]


def time_the_page(server, section, ready):
    """Return the seconds from a new tab with an empty cache to the section's figures."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        seconds = []
        for _ in range(5):
            page = browser.new_context(extra_http_headers=harness.HEADERS).new_page()
            started = time.perf_counter()
            page.goto(f"http://127.0.0.1:{server.port}/console#{section}")
            page.locator(ready).first.wait_for()
            seconds.append(time.perf_counter() - started)
    return seconds


def keep_opening(server, is_on, every_s):
    """Make the calls that the page makes."""
    before = [time.strftime("%F", time.gmtime(time.time() - days * DAY)) for days in (13, 7)]
    while is_on.wait():
        for path in (
            "/backends",
            "/problems",
            "/stats",
            "/stats?items=false&from={}&until={}".format(*before),
        ):
            server.get(path)
        time.sleep(every_s)


def rank_beside_the_page(server, call, every_s, rounds=40, block_s=2):
    is_on = multiprocessing.Event()
    opener = multiprocessing.Process(
        target=keep_opening, args=(server, is_on, every_s), daemon=True
    )
    opener.start()
    times = {"alone": [], "beside": []}
    for name in [*times] * rounds:
        is_on.set() if name == "beside" else is_on.clear()
        until, block = time.perf_counter() + block_s, []
        while (started := time.perf_counter()) < until:
            call()
            block.append(time.perf_counter() - started)
        times[name].append(np.percentile(block, [50, 99, 100]) * 1000)
    opener.kill()
    alone, beside = (np.array(each) for each in times.values())
    for at, name in enumerate(("p50", "p99", "longest")):
        print(
            f"  {name}: {np.median(alone[:, at]):.2f} ms alone, {np.median(beside[:, at]):.2f} "
            f"beside it, ratio {np.median(beside[:, at] / alone[:, at]):.2f}"
        )


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--store", choices=("sqlite", "redis"), default="sqlite")
    parser.add_argument("--rankings", type=int, default=10**6)
    options = parser.parse_args()
    items = list(Bundle(Path(options.bundle)).items.ids)
    with live_support.empty_state(options.store) as state:
        if options.store == "redis":
            redis.Redis.from_url(state).config_set("maxmemory", 0)
        fill(state, items, options.rankings)
        with harness.nextrank("--bundle", options.bundle, "--state", state, env=ROOMY) as server:
            started = time.perf_counter()
            while summed(server) < options.rankings:
                time.sleep(2)
            rate = options.rankings / (time.perf_counter() - started)
            print(f"{options.rankings:,} rankings were summed at {rate:,.0f} a second")
            for section, ready in (("overview", "canvas"), ("tests", "main table")):
                seconds = ", ".join(f"{each:.2f}" for each in time_the_page(server, section, ready))
                print(f"The {section} section opens in {seconds} s")
            asked = (
                {"user_id": f"u{n}", "candidates": random.sample(items, 200)} for n in range(500)
            )
            call = server.caller(harness.encode(asked, top_n=10))
            print("Rankings while the console is opened every two seconds:")
            rank_beside_the_page(server, call, 2)


if __name__ == "__main__":
    main()
