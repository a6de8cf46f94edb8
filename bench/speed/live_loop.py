"""The whole loop on a real log: train, serve, post events, rank by id, export, retrain, swap.

    python bench/speed/live_loop.py --events FILE [--items FILE] [--last 4000] [--epochs 2]

It runs with two workers on SQLite, and with two replicas on Redis. It fails if a request does, if
an event is lost or counted twice, or if an erased user returns.
"""

import argparse
import csv
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

import harness
from live_support import empty_state, post, service

from nextrank.backends.resources import Resources
from nextrank.bundle import Bundle
from nextrank.data.sources import ReadOptions, read_sources
from nextrank.live.state import Live
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.metrics import Metrics

FIELDS = ("user_id", "item_id", "time", "type")
SETUPS = {"sqlite": (1, 2), "redis": (2, 1)}  # replicas, and workers in each
CANDIDATES = 50


def last_events(path, count):
    log = read_sources([path], None, [], ReadOptions(), lambda line: None).log
    users, items = log.sequences.users, log.sequences.items
    return [
        {
            "user_id": log.user_ids[users[at]],
            "item_id": log.item_ids[items[at]],
            "time": float(log.times[at]),
            "type": None if log.types is None else log.type_names[log.types[at]],
        }
        for at in log.times.argsort(kind="stable")[-count:]
    ]


def run(*arguments):
    command = [sys.executable, "-m", "nextrank", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return result.stdout


def visit(server, events, at):
    """Ranks what others had lately, just before an event, and then posts that event."""
    event, lately = events[at], reversed(events[max(at - 1000, 0) : at])
    candidates = list(dict.fromkeys(each["item_id"] for each in lately))[:CANDIDATES]
    asked = {"user_id": event["user_id"], "time": event["time"], "top_n": 10}
    answer = post(server, "/rerank", candidates=candidates, **asked)
    clicked = event["item_id"] in [result["id"] for result in answer["results"]]
    post(server, "/events", events=[event | {"ranking_id": answer["ranking_id"] * clicked}])
    return answer["bundle"], clicked


def counted_events(state, bundle):
    """What a worker that starts now holds in its counters."""
    resources = Resources(bundle=Bundle(bundle))
    Live(LiveSettings(state=state), [resources], Metrics(), follow=False).close()
    counter = resources.activity.events
    return round(counter.table[:, len(counter.half_lives) - 1].sum())


def loop(kind, events, learned, bundle, training):
    replicas, workers = SETUPS[kind]
    exported, later = bundle.with_name(f"{kind}-export"), (learned + len(events)) // 2
    erased = events[0]["user_id"]
    events = events[:learned] + [each for each in events[learned:] if each["user_id"] != erased]
    with empty_state(kind) as state, ExitStack() as stack:
        serving = ["--bundle", bundle, "--backends", "fusion,popularity", "--workers", workers]
        servers = [stack.enter_context(service(state, *serving)) for _ in range(replicas)]
        turns = cycle(servers)
        post(next(turns), "/events", events=events[learned - 500 : learned])  # learned already
        visits = [visit(next(turns), events, at) for at in range(learned, later)]
        clicks, old = sum(clicked for _, clicked in visits), visits[0][0]
        print(f"{kind}: {len(visits):,} rankings by id, {clicks:,} followed by a click")
        with closing(servers[0].connect()) as connection:
            connection.request("DELETE", f"/users/{erased}", headers=harness.HEADERS)
            assert connection.getresponse().status == 200

        print(run("export", "--state", state, "--bundle", bundle, "--out", exported).split("\n")[0])
        files = [f"--{name}={exported / name}.jsonl" for name in ("events", "items", "cases")]
        run("train", *files, *training, "--out", bundle)
        new = Bundle(bundle).version
        assert new != old

        for server in servers:
            server.process.send_signal(signal.SIGHUP)
        with ThreadPoolExecutor(2) as pool:  # spread over the swap, however long that takes
            answered, rest = [], iter(range(later, len(events)))
            while answered[-40:] != [new] * 40:
                numbers = [next(rest, len(events) - 1) for _ in range(4)]
                answered += pool.map(lambda at: visit(next(turns), events, at)[0], numbers)
                time.sleep(0.1)
        post(next(turns), "/events", events=[events[at] for at in rest])
        print(f"swapped under traffic, with no failed request: {dict(Counter(answered))}")

        expected = Counter(each["user_id"] for each in events if each["user_id"] != erased)
        for user in [erased, *expected]:
            history = json.loads(next(turns).get(f"/users/{user}"))["history"]
            assert len(history) == expected[user], f"{user} has {len(history)} events"
        counted = counted_events(state, bundle)
        assert counted == expected.total(), f"{counted} events were counted"
        print(f"all {counted:,} events are in the histories and the counters, each once")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=Path, required=True)
    parser.add_argument("--items", type=Path)
    parser.add_argument("--last", type=int, default=4000, help="how many of its events to use")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--stores", nargs="+", default=list(SETUPS))
    options = parser.parse_args()
    events = last_events(options.events, options.last)
    learned = len(events) * 3 // 4
    training = ["--epochs", options.epochs, "--encoder", "none", "--holdout", "none"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "events.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, FIELDS)
            writer.writeheader()
            writer.writerows(events[:learned])
        items = ["--items", options.items] if options.items else []
        run(
            "train", "--events", folder / "events.csv", *items, *training, "--out", folder / "first"
        )
        print(f"trained on {learned:,} events")
        for kind in options.stores:
            loop(kind, events, learned, shutil.copytree(folder / "first", folder / kind), training)


if __name__ == "__main__":
    main()
