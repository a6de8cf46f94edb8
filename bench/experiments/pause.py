"""What it costs to go live some days after the export, through HTTP.

    python bench/experiments/pause.py --bundle DIR --events FILE --cases FILE [--days 7]

The bundle ends where the cases begin. Those from --days later on are ranked with their histories,
by a service that has had no event since, one event, or every event from that day on.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import nextrank
from nextrank.data.cases import read_cases
from nextrank.data.events import read_events
from nextrank.schema.pasts import Pasts
from nextrank.training.gate.comparison import ndcg

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("speed", "quality")]
import harness
from real_logs import paired

FEEDS = {"no event": 0, "one event": 1, "every event": sys.maxsize}
LONGEST_HISTORY = 10_000


def spelt(entries):
    columns = zip(entries.ids, entries.times.tolist(), entries.types, strict=True)
    return [{"id": key, "time": time, "type": kind} for key, time, kind in columns]


def gains(client, cases, pasts, feed):
    for case in cases:
        if count := sum(event["time"] < case.time for event in feed[:5000]):
            client.send_events([{"item_id": each.pop("id"), **each} for each in feed[:count]])
            feed = feed[count:]
        history = spelt(pasts.before(case.user_id, None, case.time))[-LONGEST_HISTORY:]
        answer = client.rerank(history=history, candidates=case.ids(), time=case.time, record=False)
        yield ndcg([result.id for result in answer.results], case)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for flag in ("--bundle", "--events", "--cases"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--days", type=float, default=7)
    options = parser.parse_args()

    log, cases = read_events(options.events), read_cases(options.cases)
    start, pasts = cases[0].time + options.days * 86_400, Pasts(log)
    cases = [case for case in cases if case.time > start]
    later = np.flatnonzero(log.times >= start)
    later = later[log.times[later].argsort(kind="stable")]
    users, first = log.sequences.users[later], None
    for name, count in FEEDS.items():
        events = zip(spelt(log.entries(later[:count])), users, strict=False)
        feed = [event | {"user_id": log.user_ids[user]} for event, user in events]
        with tempfile.TemporaryDirectory() as state:
            flags = ["--bundle", options.bundle, "--state", state, "--backends", "fusion"]
            with harness.nextrank(*flags, env={"NEXTRANK_WRITE_KEYS": harness.KEY}) as server:
                client = nextrank.Client(f"http://127.0.0.1:{server.port}", api_key=harness.KEY)
                found = np.array(list(gains(client, cases, pasts, feed)))
        first = found if first is None else first
        change = paired(found - first, [case.user_id for case in cases])
        print(f"| {name} | {found.mean():.3f} | {change} |")


if __name__ == "__main__":
    main()
