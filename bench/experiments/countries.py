"""What stored attributes do for new users, in a made-up shop whose tastes follow the country.

    python bench/experiments/countries.py [--users 5000] [--items 500] [--orders 2] [--seeds 3]

Each country has its own chances for the items, which nothing but the country reveals. New users
are posted with it, and ranked by id. The best possible order is that of the true chances.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

sys.path.append(str(Path(__file__).parents[1] / "speed"))
from live_support import post, service

import nextrank

COUNTRIES = {"DE": 0.3, "US": 0.25, "FR": 0.2, "JP": 0.1, "BR": 0.1, "NO": 0.05}
START, DAY = 1_700_000_000, 86_400
GAINS = 1 / np.log2(np.arange(10) + 2)


def make_shop(options, rng):
    """Return the true chances by country, the events and the users."""
    appeal = rng.normal(size=options.items) + 1.5 * rng.normal(size=(len(COUNTRIES), options.items))
    chances = np.exp(appeal) / np.exp(appeal).sum(axis=1, keepdims=True)
    homes = rng.choice(len(COUNTRIES), options.users, p=list(COUNTRIES.values()))
    events = [
        (f"u{user}", f"i{item}", time)
        for user, home in enumerate(homes)
        for time in (START + rng.integers(180 * DAY, size=rng.geometric(1 / options.orders)))
        for item in rng.choice(options.items, rng.integers(1, 4), replace=False, p=chances[home])
    ]
    users = {
        "user_id": [f"u{user}" for user in range(options.users)],
        "country": np.array(list(COUNTRIES))[homes],
        "age": rng.integers(18, 90, options.users),  # this one says nothing
    }
    columns = ["user_id", "item_id", "timestamp"]
    return chances, pl.DataFrame(events, columns, orient="row"), pl.DataFrame(users)


def expected_ndcg(chances, orders):
    """NDCG@10 for a first item, over all new users. It is exact, as the chances are known."""
    return sum(
        share * GAINS @ own[order[:10]]
        for share, own, order in zip(COUNTRIES.values(), chances, orders, strict=True)
    )


def one_run(options, seed, folder):
    chances, events, users = make_shop(options, np.random.default_rng(seed))
    named = {"users": users, "user_attributes": "country,age"}
    nextrank.train(events=events, out=folder / "shop", holdout="none", seed=seed, **named)
    candidates, time = [f"i{item}" for item in range(options.items)], START + 180 * DAY

    def orders(path, **request):
        answers = (post(server, path, user_id=c, top_n=10, time=time, **request) for c in COUNTRIES)
        return [[int(each["id"][1:]) for each in answer["results"]] for answer in answers]

    with service(folder / "state", "--bundle", folder / "shop", "--backends", "fusion") as server:
        unknown = orders("/recommend", record=False)
        post(server, "/users", users=[{"id": c, "country": c, "age": 40} for c in COUNTRIES])
        found = [orders("/recommend", record=False), orders("/rerank", candidates=candidates)]
    counts = events.join(users, on="user_id").group_by("country", "item_id").len()
    by_count = [counts.filter(country=c).sort("len", "item_id", descending=True) for c in COUNTRIES]
    rule = [[int(key[1:]) for key in each["item_id"]] for each in by_count]
    return [expected_ndcg(chances, each) for each in (unknown, rule, *found, (-chances).argsort())]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"users": 5000, "items": 500, "orders": 2.0, "seeds": 3}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    print("| Seed | Not stored | Country's best sellers | /recommend | /rerank | Best possible |")
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            figures = one_run(options, seed, Path(folder))
        print(f"| {seed} |", *(f"{each:.3f} ({each / figures[-1]:.0%}) |" for each in figures))


if __name__ == "__main__":
    main()
