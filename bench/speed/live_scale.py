"""Start-up and a ranking by id with many stored events, beside a store with hardly any.

    python bench/speed/live_scale.py --bundle DIR [--events 10000000] [--store sqlite]

The store is filled directly, 20 events a user, each user's spread over the whole log. The first
start with a bundle reads them all and saves a checkpoint. More events then follow, nearly as many
as can lie between two checkpoints. Both stores hold the ranked users, and each is ranked once, so
that every ranking reads the store. Ten million events take some minutes and 2 GB of disk.
"""

import time
from contextlib import closing

import harness
import numpy as np
from live_support import empty_state, service

from nextrank.bundle import Bundle
from nextrank.live.checkpoints import CHECKPOINT_BYTES
from nextrank.live.records import event_record
from nextrank.live.stores import open_store
from nextrank.schema.writes import Event

STEP, PER_USER, STARTS = 200_000, 20, 5
START = float(int(time.time()) - 30 * 86400)


def fill(state, numbers, users, ids):
    def event(n):
        return event_record(
            Event(f"user-{n % users}", ids[n * 7919 % len(ids)], START + n / 8, "view")
        )

    with closing(open_store(state)) as store:
        for start in range(0, len(numbers), STEP):
            store.write(list(map(event, numbers[start : start + STEP])))
        return store.room().used


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--store", default="sqlite")
    parser.add_argument("--rounds", type=int, default=3000)
    options = parser.parse_args()
    serving = ["--bundle", options.bundle, "--backends", "fusion"]
    ids, requests = Bundle(options.bundle).items.ids, harness.requests_of(options)
    users, ranked = options.events // PER_USER, options.rounds + harness.BLOCK
    with empty_state(options.store) as few, empty_state(options.store) as many:
        fill(few, [u + n * users for n in range(PER_USER) for u in range(ranked)], users, ids)
        used = fill(many, range(options.events), users, ids)
        with service(many, *serving) as server:
            print(f"{options.events:,} events take {used / 1e6:,.0f} MB.")
            print(f"The first start with this bundle took {server.start_s:.1f} s.", flush=True)
        size = len(
            event_record(Event(f"user-{users}", max(ids, key=len), START + 1 / 8, "view")).body
        )
        later = range(options.events + ranked, options.events + CHECKPOINT_BYTES // size)
        fill(many, later, users, ids)

        starts = {"none": [], "many": []}
        for _ in range(STARTS):
            with empty_state(options.store) as none:
                for name, state in (("none", none), ("many", many)):
                    with service(state, *serving) as server:
                        memory = max(each.memory_info().rss for each in server.processes())
                        starts[name].append((server.start_s, memory / 1e6))
        (floor_s, floor_mb), (start_s, mb) = (np.median(each, axis=0) for each in starts.values())
        print(f"Start-up: {start_s:.1f} s against {floor_s:.1f} with none, {start_s / floor_s:.2f}")
        print(f"Memory: {mb:.0f} MB against {floor_mb:.0f}")

        bodies = harness.encode(
            {"user_id": f"user-{n}", "candidates": requests[n % len(requests)]["candidates"]}
            for n in range(ranked)
        )
        with service(few, *serving) as floor, service(many, *serving) as server:
            calls = {"few": floor.caller(bodies), "many": server.caller(bodies)}
            harness.print_ratios(harness.interleave(calls, options.rounds), "few")


if __name__ == "__main__":
    main()
