"""Events that one worker stores in a second, through HTTP, on SQLite and on Redis.

    python bench/speed/live_writes.py [--events 200000] [--batch 1000] [--callers 2]

Each event's user is drawn at random, which is the worst case for a store's index.
"""

import argparse
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import harness
from live_support import empty_state, service


def batches(options):
    rng, start = random.Random(0), time.time() - 86400
    events = [
        {
            "user_id": f"user-{rng.randrange(options.users)}",
            "item_id": f"item-{rng.randrange(20_000)}",
            "time": datetime.fromtimestamp(start + number / 100, UTC).isoformat(),
            "type": "view",
        }
        for number in range(options.events)
    ]
    starts = range(0, len(events), options.batch)
    return harness.encode({"events": events[at : at + options.batch]} for at in starts)


def measure(kind, bodies, callers):
    def send(share):
        call = server.caller(share, "/events")
        return sum(json.loads(call())["accepted"] for _ in share)

    with empty_state(kind) as state, service(state, "--backends", "passthrough") as server:
        started, cpu_s = time.perf_counter(), server.cpu_seconds()
        with ThreadPoolExecutor(callers) as pool:
            accepted = sum(pool.map(send, [bodies[at::callers] for at in range(callers)]))
        elapsed_s, cpu_s = time.perf_counter() - started, server.cpu_seconds() - cpu_s
    print(f"{kind:<8}{accepted / elapsed_s:>12,.0f}{cpu_s / accepted * 1e6:>28.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--users", type=int, default=50_000)
    parser.add_argument("--batch", type=int, default=1000)
    parser.add_argument("--callers", type=int, default=2)
    parser.add_argument("--stores", nargs="+", default=["sqlite", "redis"])
    options = parser.parse_args()
    bodies = batches(options)
    print(f"{'':<8}{'events / s':>12}{'service CPU, us an event':>28}")
    for kind in options.stores:
        measure(kind, bodies, options.callers)


if __name__ == "__main__":
    main()
