"""A worker's start-up time and memory, and the store's size, as stored events grow.

    python bench/speed/live_scale.py [--events 1000000 10000000] [--bundle DIR]

The store is filled directly, 20 events a user. Ten million take a few minutes and 2 GB of disk.
"""

import argparse
import json
import time
from contextlib import closing
from pathlib import Path

from live_support import empty_state, service

from nextrank.live.records import event_record
from nextrank.live.stores import open_store

STEP = 50_000
START = float(int(time.time()) - 30 * 86400)


def event(number):
    return f"user-{number // 20}", f"item-{number * 7919 % 50_000}", START + number / 8, "view"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--bundle")
    options = parser.parse_args()
    serving = ["--bundle", options.bundle] if options.bundle else ["--backends", "passthrough"]
    print(f"{'events':>12}{'start-up s':>12}{'memory MB':>12}{'disk MB':>10}")
    with empty_state("sqlite") as state:
        stored = 0
        for size in [0, *options.events]:
            with closing(open_store(state)) as store:
                for start in range(stored, size, STEP):
                    store.write([event_record(*event(n)) for n in range(start, size)[:STEP]])
            stored, disk = size, sum(file.stat().st_size for file in Path(state).iterdir())
            with service(state, *serving) as server:
                followed = json.loads(server.get("/backends"))["state"]["last_event_time"]
                assert followed == (event(size - 1)[2] if size else None)
                memory = max(each.memory_info().rss for each in server.processes())
            print(f"{size:>12,}{server.start_s:>12.1f}{memory / 1e6:>12.0f}{disk / 1e6:>10.0f}")


if __name__ == "__main__":
    main()
