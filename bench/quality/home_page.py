"""Sets `fusion` beside implicit's ALS and RecTools' SASRec on a shop's home page.

    python -m venv out/rivals && out/rivals/bin/pip install 'rectools[torch]==0.19.0'
    OMP_NUM_THREADS=1 python bench/quality/home_page.py FOLDER --cut 2011-11-21T09:02:00Z \\
        --python out/rivals/bin/python --out DIR

A folder has events.csv.gz and items.csv.gz. Every model learns from the purchases before the cut.
Before each later basket of a returning customer, it gets their whole history and names ten items.
The rivals are tuned in the same way on an equally long period before the cut, and `fusion` has its
default settings. Models that DIR already has are used again.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from pages import harness, ndcg
from real_logs import paired

RIVALS = ("als", "sasrec")
LONGEST_HISTORY = 10_000


def purchases(folder):
    events = pl.read_csv(folder / "events.csv.gz", infer_schema=False)
    events = events.cast({"quantity": float, "price": float})
    return (
        events.filter(pl.col("event_type") != "cancel")
        .with_columns(
            time=pl.col("timestamp").str.to_datetime(time_zone="UTC").dt.epoch("s"),
            value=pl.col("quantity") * pl.col("price"),
        )
        .sort("time", maintain_order=True)
    )


def baskets(events, start, stop):
    """Yield a case for each basket of the period whose customer had bought before."""
    by_user = events.partition_by("user_id", as_dict=True)
    period = events.filter(pl.col("time").is_between(start, stop, "left"))
    for (user, now), lines in period.group_by("user_id", "time", maintain_order=True):
        past = by_user[user,].filter(pl.col("time") < now).tail(LONGEST_HISTORY)
        history = past.select("time", "quantity", "value", id="item_id", type="event_type")
        if len(history):
            targets = lines["item_id"].unique().sort().to_list()
            yield {"user_id": user, "time": now, "history": history.to_dicts(), "targets": targets}


def train(options):
    """Train `fusion`, and return the CPU seconds that it took."""
    bundle, record = options.out / "fusion", options.out / "fusion.seconds"
    if not record.exists():
        flags = ["--events", options.folder / "events.csv.gz", "--holdout", "none"]
        flags += ["--items", options.folder / "items.csv.gz", "--out", bundle]
        flags += ["--where", f"timestamp<{options.cut}", "--where", "event_type!=cancel"]
        before = sum(os.times()[2:4])
        subprocess.run([sys.executable, "-m", "nextrank", "train", *flags], check=True)
        record.write_text(str(sum(os.times()[2:4]) - before))
    return float(record.read_text())


def fusion_on(server):
    def ask(case):
        request = {"history": case["history"], "time": case["time"], "top_n": 10}
        call = server.caller(harness.encode([request]), "/recommend")
        started = time.perf_counter()
        answer = call()
        seconds = time.perf_counter() - started
        return [each["id"] for each in json.loads(answer)["results"]], seconds

    return ask


def rival_in(process):
    def ask(case):
        print(json.dumps(case), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    return ask


def buy_again(case):
    counts = Counter(event["id"] for event in reversed(case["history"]))
    return [key for key, _ in counts.most_common(10)], np.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cut", required=True, help="the first time that is judged")
    parser.add_argument("--python", required=True, help="of an environment with RecTools")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()

    events, cut = purchases(options.folder), datetime.fromisoformat(options.cut).timestamp()
    tuning_cut = 2 * cut - events["time"].max()
    options.out.mkdir(parents=True, exist_ok=True)
    past = events.filter(pl.col("time") < cut).select("user_id", "item_id", "time")
    past.write_csv(options.out / "past.csv")
    validation = list(baskets(events, tuning_cut, cut))
    (options.out / "validation.json").write_text(json.dumps(validation))

    with ExitStack() as stack:
        models, trained = {}, {"buy-again": {"seconds": 0, "settings": "none"}}
        for name in RIVALS:
            command = [options.python, Path(__file__).with_name("rivals.py"), name, options.out]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(command, **pipes))
            trained[name], models[name] = json.loads(process.stdout.readline()), rival_in(process)
        trained["fusion"] = {"seconds": train(options), "settings": "default"}
        flags = "--bundle", options.out / "fusion", "--backends", "fusion"
        models["fusion"] = fusion_on(stack.enter_context(harness.nextrank(*flags)))
        models["buy-again"] = buy_again

        cases, answers = list(baskets(events, cut, np.inf)), {name: [] for name in models}
        for start in range(0, len(cases), harness.BLOCK):  # in turns, so that each is timed warm
            for name, ask in models.items():
                answers[name] += map(ask, cases[start : start + harness.BLOCK])

    users, targets = [case["user_id"] for case in cases], [case["targets"] for case in cases]
    tops = {name: [top for top, _ in each] for name, each in answers.items()}
    gains = {name: np.array(list(map(ndcg, each, targets))) for name, each in tops.items()}
    print(f"| {len(cases):,} baskets | NDCG@10 | fusion's lead | CPU s | p50 ms | Settings |")
    for name, each in gains.items():
        lead = paired(gains["fusion"] - each, users)
        median = np.median([seconds for _, seconds in answers[name]]) * 1000
        cost = f"{trained[name]['seconds']:.0f} | {median:.2f}"
        print(f"| {name} | {each.mean():.3f} | {lead} | {cost} | {trained[name]['settings']} |")


if __name__ == "__main__":
    main()
