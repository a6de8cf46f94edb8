"""Runs two published benchmarks through /recommend, with default settings.

    python bench/quality/published.py --beauty CHECKOUT --diginetica CHECKOUT --out DIR

The checkouts are those of github.com/RUCAIBox/CIKM2020-S3Rec and github.com/CCIIPLab/GCE-GNN, which
hold the data in its published split. A bundle that DIR already has is used again.
"""

import argparse
import hashlib
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

sys.path.append(str(Path(__file__).parents[1] / "speed"))
import harness
from live_support import post


class Benchmark(NamedTuple):
    sequences: list  # to train on
    cases: list  # each is a history and the item that came next
    top_n: int
    rules: dict


def beauty(checkout):
    """Ask for each user's last item. Training sees neither that nor the one before."""
    users = [line.split()[1:] for line in (checkout / "data/Beauty.txt").read_text().splitlines()]
    cases = [(items[:-1], items[-1]) for items in users]
    return Benchmark([items[:-2] for items in users], cases, 10, {"exclude_seen": True})


class DataOnly(pickle.Unpickler):
    """Refuses a pickle that names any class or function, so that loading one runs no code."""

    def find_class(self, module, name):
        raise pickle.UnpicklingError(f"The file asks for {module}.{name}.")


def diginetica(checkout):
    """Ask for the click after every prefix of the later sessions. It may be a repeat."""

    def load(name):
        with (checkout / "datasets/diginetica" / name).open("rb") as file:
            return DataOnly(file).load()

    cases = list(zip(*load("test.txt"), strict=True))
    return Benchmark(load("all_train_seq.txt"), cases, 20, {})


def id_of(number):
    """Hash an item's number, since the sources number their items in order of appearance."""
    return hashlib.sha256(str(number).encode()).hexdigest()[:12]


def train(benchmark, bundle):
    # The place in the sequence stands for the time, so that a repeated click is no doubled row.
    rows = [
        (f"u{user}", id_of(item), place)
        for user, items in enumerate(benchmark.sequences)
        for place, item in enumerate(items, 1)
    ]
    events = bundle.with_suffix(".csv")
    pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row").write_csv(events)
    flags = ["--events", events, "--holdout", "none", "--out", bundle]
    subprocess.run([sys.executable, "-m", "nextrank", "train", *flags], check=True)


def ranks(benchmark, bundle):
    """Yield each target's place in the answer from 1, or infinity if it is not there."""
    with harness.nextrank("--bundle", bundle, "--backends", "fusion") as server:
        for history, target in benchmark.cases:
            request = {"top_n": benchmark.top_n, "rules": benchmark.rules}
            answer = post(server, "/recommend", history=list(map(id_of, history)), **request)
            top = [result["id"] for result in answer["results"]]
            yield top.index(id_of(target)) + 1 if id_of(target) in top else np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--beauty", type=Path)
    parser.add_argument("--diginetica", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    for read in beauty, diginetica:
        if not (checkout := getattr(options, read.__name__)):
            continue
        benchmark, bundle = read(checkout), options.out / read.__name__
        if not bundle.exists():
            train(benchmark, bundle)
        found = np.array(list(ranks(benchmark, bundle)))
        figures = {"hit rate": found < np.inf, "NDCG": 1 / np.log2(found + 1), "MRR": 1 / found}
        for name, each in figures.items():
            error = each.std() / len(each) ** 0.5
            label = f"{read.__name__}, {len(each):,} cases, {name}@{benchmark.top_n}"
            print(f"{label}: {each.mean():.4f}, standard error {error:.4f}", flush=True)


if __name__ == "__main__":
    main()
