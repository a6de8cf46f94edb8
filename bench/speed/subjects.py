"""The time of a request with a cart or a query, as a ratio to the same request without one.

    python bench/speed/subjects.py --bundle DIR [--rounds 2000]

The requests are by user id, for the bundle's own users. /rerank gets each user's 200 best items. A
known query is one that the worker has met. A new one has three words of titles, and is never
repeated. With a new word, the encoder has to run too.
"""

import argparse
import json
import random
from itertools import islice
from pathlib import Path

import harness
from live_support import post

from nextrank.bundle import Bundle

USERS, CART = 200, 4


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bundle", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=2000)
    options = parser.parse_args()

    bundle, rng = Bundle(options.bundle), random.Random(0)
    words = [
        w for row in range(len(bundle.items.ids)) for w in bundle.items.text(row).title.split()
    ]
    typed = dict.fromkeys(
        " ".join(rng.sample(words, 3)).lower() for _ in range(20 * options.rounds)
    )
    queries = iter(typed)
    with harness.nextrank("--bundle", options.bundle, "--backends", "fusion") as server:
        users = [{"user_id": key} for key in islice(bundle.users.ids(), USERS)]
        best = [[each["id"] for each in post(server, "/recommend", **u)["results"]] for u in users]
        for path in ("/rerank", "/recommend"):
            plain = [
                user | {"top_n": 10} | ({"candidates": ids} if path == "/rerank" else {})
                for user, ids in zip(users, best, strict=True)
            ]
            many = plain * (2 * options.rounds // USERS + 4)
            bodies = {
                "no subject": plain,
                "cart": [each | {"cart": rng.sample(rng.choice(best), CART)} for each in plain],
                "known query": [each | {"query": next(queries)} for each in plain],
                "new query": [each | {"query": next(queries)} for each in many],
                "new word": [
                    each | {"query": f"{next(queries)}{rng.randrange(10**6)}"} for each in many
                ],
                "objective": [each | {"objective": "value"} for each in plain],
            }
            calls = {
                name: server.caller([json.dumps(body).encode() for body in each], path)
                for name, each in bodies.items()
            }
            print(f"\n{path}")
            harness.print_ratios(harness.interleave(calls, options.rounds), "no subject")


if __name__ == "__main__":
    main()
