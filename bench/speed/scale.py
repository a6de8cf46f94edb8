"""Training and serving on generated data the size of Amazon's Books, and on a tenth of it.

    python bench/speed/scale.py --bundle DIR --cases FILE

Training is `nextrank train` with generated embeddings and 200 steps an epoch, for one epoch.
Latency is set against the given bundle's, interleaved in the same run. Memory is read from /proc.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import harness
import numpy as np
import polars as pl

import nextrank
from nextrank.text.encoder import DEFAULT_ENCODER, Encoder
from nextrank.training import pipeline

USERS, ITEMS, EVENTS = 776_370, 495_063, 9_488_297


def skewed(rng, count, size, offset):
    """Each at least five times, as in a 5-core set; the rest by Zipf's law."""
    weights = 1 / (np.arange(count) + offset)
    return np.append(
        np.arange(count).repeat(5), rng.choice(count, size - 5 * count, p=weights / weights.sum())
    )


def write_files(folder, scale):
    rng = np.random.default_rng(0)
    users, items, events = (int(scale * count) for count in (USERS, ITEMS, EVENTS))
    pl.DataFrame(
        {
            "user_id": "U" + pl.Series(skewed(rng, users, events, 200)).cast(pl.String),
            "item_id": "B"
            + pl.Series(rng.permutation(skewed(rng, items, events, 20))).cast(pl.String),
            "timestamp": rng.integers(10**12, 17 * 10**11, events),
        }
    ).write_csv(folder / "events.csv")
    words = rng.zipf(1.2, (items, 9)) % 200_000
    titles = [" ".join(f"w{word}" for word in title) for title in words.tolist()]
    catalog = {"item_id": [f"B{item}" for item in range(items)], "title": titles}
    pl.DataFrame(catalog).write_ndjson(folder / "items.jsonl")


def train(folder):
    rng = np.random.default_rng(0)

    def embed(texts):
        return rng.standard_normal((len(texts), 384), np.float32) / 384**0.5

    files = {"events": folder / "events.csv", "items": folder / "items.jsonl"}
    brief = {"epochs": "sasrec=1,fusion=1", "max_steps": "sasrec=200", "case_users": 500}
    started, encoder = time.perf_counter(), Encoder(DEFAULT_ENCODER, None, embed)
    with patch.object(pipeline, "load_encoder", return_value=encoder):
        nextrank.train(**files, **brief, out=folder / "bundle", report=print)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def private_gb(server):
    """The largest worker's memory that is not a mapped file, and so is not shared."""
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    statuses = [Path(f"/proc/{child}/status").read_text() for child in children]
    return max(int(status.split("RssAnon:")[1].split()[0]) for status in statuses) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bundle", type=Path, required=True)
    parser.add_argument("--cases", required=True)
    parser.add_argument("--scales", type=float, nargs="+", default=[0.1, 1])
    options = parser.parse_args()

    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pool = stack.enter_context(ProcessPoolExecutor(1, spawn, max_tasks_per_child=1))
        bundles = {"given": (options.bundle, options.cases)}
        for scale in options.scales:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            pool.submit(write_files, folder, scale).result()
            seconds, peak = pool.submit(train, folder).result()
            print(f"scale {scale:g}: trained in {seconds:.0f} s, peak {peak:.1f} GB", flush=True)
            bundles[f"scale {scale:g}"] = folder / "bundle", folder / "bundle/cases/sasrec.jsonl"

        servers, calls = {}, {}
        for name, (bundle, cases) in bundles.items():
            started = time.perf_counter()
            servers[name] = stack.enter_context(harness.nextrank("--bundle", bundle))
            size = sum(path.stat().st_size for path in bundle.glob("*.*")) / 1e9
            print(f"{name}: {size:.2f} GB on disk, ready in {time.perf_counter() - started:.1f} s")
            calls[name] = servers[name].caller(harness.encode(harness.read_requests(cases)))
        harness.print_ratios(harness.interleave(calls, 2000, warm_up=500), "given")
        for name, server in servers.items():
            print(f"{name}: {private_gb(server):.2f} GB private to a worker")


if __name__ == "__main__":
    main()
