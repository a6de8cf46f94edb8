"""Whether true quality decays when a model is retrained, night after night, on its own rankings.

    python bench/experiments/feedback.py

Simulated users have known tastes, and look at place p with probability 1/p. Each round serves a
day through HTTP, and then runs `nextrank.retrain`. True quality is NDCG@10 by those tastes.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import expit

import nextrank
from nextrank.errors import GateError

sys.path.append(str(Path(__file__).parents[1] / "speed"))
import harness

USERS, ITEMS, TASTES, CANDIDATES, SHOWN = 500, 200, 8, 30, 10
DAY_S = 86_400
TRAINING = {"holdout": "none", "encoder": "none", "epochs": {"sasrec": 10}}
DISCOUNTS = 1 / np.log2(np.arange(SHOWN) + 2)


class Shop:
    def __init__(self, rng):
        self.rng = rng
        likes = rng.integers(TASTES, size=(USERS, 1)) == rng.integers(TASTES, size=ITEMS)
        self.chance = expit(3 * likes + rng.normal(-2.5, 0.8, ITEMS))  # of a click, once seen
        self.probes = [self.retrieve() for _ in range(USERS)]

    def retrieve(self):
        return self.rng.choice(ITEMS, CANDIDATES, replace=False)

    def browsing(self, start):
        """Events from before there was a ranker."""
        users, items = np.nonzero(self.rng.random((USERS, ITEMS)) < 0.15 * self.chance)
        times = start - self.rng.uniform(0, 10 * DAY_S, len(users))
        return list(map(event, users.tolist(), items.tolist(), times.tolist()))

    def serve_a_day(self, client, start, visits):
        for moment in np.sort(start + self.rng.uniform(0, DAY_S - 60, visits)).tolist():
            user = int(self.rng.integers(USERS))
            answer, shown = rank(client, user, self.retrieve(), moment)
            seen = self.rng.random(SHOWN) < 1 / np.arange(1, SHOWN + 1)
            clicked = shown[seen & (self.rng.random(SHOWN) < self.chance[user, shown])]
            cause = {"ranking_id": answer.ranking_id}
            if len(clicked):
                client.send_events([event(user, item, moment + 5) | cause for item in clicked])

    def true_quality(self, client, moment, **fields):
        """One figure per user."""
        qualities = []
        for user, candidates in enumerate(self.probes):
            _, shown = rank(client, user, candidates, moment, record=False, **fields)
            best = np.sort(self.chance[user, candidates])[::-1][:SHOWN]
            qualities.append(self.chance[user, shown] @ DISCOUNTS / (best @ DISCOUNTS))
        return np.array(qualities)


def event(user, item, moment):
    return {"user_id": f"u{user}", "item_id": f"i{item}", "time": moment}


def rank(client, user, candidates, moment, **fields):
    ids = [f"i{item}" for item in candidates]
    answer = client.rerank(user_id=f"u{user}", candidates=ids, time=moment, top_n=SHOWN, **fields)
    return answer, candidates[[result.index for result in answer.results]]


def retrain(client, folder):
    time.sleep(1)  # for the ranking log to be written
    before = serving(client)
    try:
        run = nextrank.retrain(
            bundle=folder / "shop", state=folder / "state", report=lambda _: None
        )
    except GateError as refusal:
        return f"refused: {refusal.verdict.reasons[0]}"
    while serving(client) == before:
        time.sleep(0.2)
    return run["outcome"]


def serving(client):
    return client.rerank(history=["i0"], candidates=["i1"], record=False).bundle


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--visits", type=int, default=1200, help="a round")
    options = parser.parse_args()
    shop, start = Shop(np.random.default_rng(0)), time.time() - (options.rounds + 1) * DAY_S
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "events.jsonl").write_text("\n".join(map(json.dumps, shop.browsing(start))))
        nextrank.train(events=folder / "events.jsonl", out=folder / "shop", **TRAINING)
        flags = ["--bundle", folder / "shop", "--state", folder / "state", "--backends", "fusion"]
        with (
            harness.nextrank(*flags, env={"NEXTRANK_WRITE_KEYS": harness.KEY}) as server,
            nextrank.Client(f"http://127.0.0.1:{server.port}", api_key=harness.KEY) as client,
        ):
            unranked = shop.true_quality(client, start, backend="passthrough").mean()
            first = shop.true_quality(client, start)
            print(f"true quality: {unranked:.3f} unranked, {first.mean():.3f} at first")
            for day in range(options.rounds):
                shop.serve_a_day(client, start + day * DAY_S, options.visits)
                verdict = retrain(client, folder)
                now = shop.true_quality(client, start + (day + 1) * DAY_S)
                margin = 1.96 * (now - first).std() / np.sqrt(USERS)
                change = f"{(now - first).mean():+.3f} ± {margin:.3f}"
                print(f"round {day + 1}: {now.mean():.3f} ({change}), the gate {verdict}")


if __name__ == "__main__":
    main()
