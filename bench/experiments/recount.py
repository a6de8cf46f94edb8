"""Replays real orders through two replicas, and compares the sums with a plain recount.

    python -m bench.experiments.recount --bundle BUNDLE --events online-retail/events.csv.gz

Each order of the last weeks follows a home page and a cart's page. Nobody really saw those, so the
attributed money says nothing of a gain. One replica is killed halfway and started again. The run
also times how long a changed scenario takes to reach the other replica.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from nextrank.live.export import export
from nextrank.settings import Settings
from tests.outcomes import plain
from tests.outcomes.traffic import post, stats
from tests.support.redis_server import RedisServer
from tests.support.server import serve_process, wait_until

SINCE, PERIOD = "2011-11-01", {"from": "2011-10-31", "until": "2011-12-31"}
TEST = {"split": {"no-personalisation": 1, "fusion": 1}, "goal": "revenue", "top_n": 10}


def read_orders(path):
    lines = pl.read_csv(path, infer_schema=False).filter(pl.col("timestamp") >= SINCE)
    lines = lines.filter(event_type="purchase").select(
        "user_id",
        "item_id",
        "order_id",
        type="event_type",
        time=pl.col("timestamp").str.to_datetime(time_zone="UTC").dt.epoch("s"),
        value=pl.col("quantity").cast(float) * pl.col("price").cast(float),
    )
    return [order.to_dicts() for order in lines.partition_by("order_id")]


def replay(orders, clients):
    """Return how many events were stored."""
    stored = 0
    for number, lines in enumerate(orders):
        one, other = clients[number % 2], clients[1 - number % 2]
        user, at, first = (lines[0][name] for name in ("user_id", "time", "item_id"))
        home = post(one, "/recommend", user_id=user, time=at - 3600, scenario="home")
        post(other, "/recommend", user_id=user, time=at - 60, scenario="cart", cart=[first])
        wanted = {line["item_id"] for line in lines} & {each["id"] for each in home["results"]}
        click = {"user_id": user, "type": "click", "time": at - 3500}
        clicks = [click | {"item_id": item, "ranking_id": home["ranking_id"]} for item in wanted]
        stored += post(other, "/events", events=lines + clicks)["accepted"]
    return stored


def slowest_change_s(one, other):
    seconds = []
    for top_n in range(1, 21):
        one.put("/scenarios/cart", json={"top_n": top_n}).raise_for_status()
        started, asked = time.perf_counter(), {"scenario": "cart", "record": False}
        while len(post(other, "/recommend", **asked, history=[])["results"]) != top_n:
            time.sleep(0.002)
        seconds.append(time.perf_counter() - started)
    return max(seconds)


def check(state, bundle, orders, folder):
    flags, half = ("--bundle", bundle, "--state", state, "--backends", "fusion"), len(orders) // 2
    with serve_process(*flags) as lasting, ExitStack() as stack:
        one = lasting.client
        for name, settings in {"home": TEST, "cart": {"top_n": 20}}.items():
            one.put(f"/scenarios/{name}", json=settings).raise_for_status()
        other = stack.enter_context(serve_process(*flags)).client
        print(f"  a change reached the other replica within {slowest_change_s(one, other):.2f} s")
        events = replay(orders[:half], [one, other])
        time.sleep(0.3)  # a killed worker loses the last tenth of a second of its ranking log
        stack.close()
        other = stack.enter_context(serve_process(*flags)).client
        events += replay(orders[half:], [one, other])
        wait_until(lambda: stats(one, **PERIOD)["shop"]["events"] >= events, "the sums")
        found, [test] = stats(other, **PERIOD), other.get("/tests").json()["tests"]
    export(Settings(state=state), folder, lambda note: None)
    ours, theirs = plain.days_in(found), plain.days_of(plain.recount(folder))
    wrong = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    print(f"  {events:,} events; {len(wrong)} of {len(theirs)} daily figures differ {wrong[:3]}")
    print(f"  attributed: {found['total']}\n  shop: {found['shop']}\n  {test['headline']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bundle", required=True)
    parser.add_argument("--events", required=True)
    options = parser.parse_args()
    orders = read_orders(options.events)
    with tempfile.TemporaryDirectory() as folder:
        redis = RedisServer(folder)
        try:
            for name, state in {"SQLite": f"{folder}/state", "Redis": redis.url}.items():
                print(f"{name}, {len(orders):,} orders")
                check(state, options.bundle, orders, Path(folder, name))
        finally:
            redis.kill()


if __name__ == "__main__":
    main()
