"""Training and serving on generated data the size of Amazon's Books, and on shares of that size.

    python bench/speed/scale.py [--scales 0.1 0.3 1] [--out DIR] [--bundle DIR --cases FILE]

Training is `nextrank train` with default settings, except that embeddings are generated in place of
the encoder's, so the encoder's time and memory are not counted. Items fall into topics that share
words, embeddings and users. Memory is read from /proc, so the script needs Linux.

With --bundle, each new bundle's latency is set against that one's, interleaved in the same run.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import harness
import numpy as np
import polars as pl

from nextrank import cli
from nextrank.text.encoder import DEFAULT_ENCODER, Encoder
from nextrank.training import pipeline

USERS, ITEMS, EVENTS = 776_370, 495_063, 9_488_297
TOPIC_ITEMS, TOPIC_WORDS = 500, 8
STRAY_SHARE = 0.3  # of the events, which lie outside their user's two topics
WORD_VECTORS, WIDTH = 2**14, 384
# Each stage lasts from the call of this function in `pipeline` until the next stage starts.
STAGES = {
    "build_dataset": "splitting, text",
    "train_sasrec": "sasrec",
    "train_fusion": "fusion",
    "Judge": "judging, writing",
}


def skewed(rng, count, size, offset):
    """Each at least five times, as in a 5-core set; the rest by Zipf's law."""
    weights = 1 / (np.arange(count) + offset)
    return np.append(
        np.arange(count).repeat(5), rng.choice(count, size - 5 * count, p=weights / weights.sum())
    )


def paired(rng, users, items, topics):
    """Return the items in an order that gives each user mostly those of two topics."""
    tastes = rng.random((users.max() + 1, 2))[users, rng.integers(2, size=len(users))]
    tastes = np.where(rng.random(len(users)) < STRAY_SHARE, rng.random(len(users)), tastes)
    chosen = np.empty_like(items)
    chosen[tastes.argsort()] = items[(topics[items] + rng.random(len(items))).argsort()]
    for _ in range(3):  # nobody reviews a book twice, so repeats are swapped with other events
        swapped = ~pl.Series(users << 32 | chosen).is_first_distinct().to_numpy()
        swapped |= rng.random(len(users)) < swapped.mean()
        chosen[swapped] = rng.permutation(chosen[swapped])
    return chosen


def write_files(folder, scale):
    rng = np.random.default_rng(0)
    user_count, item_count, events = (int(scale * count) for count in (USERS, ITEMS, EVENTS))
    topics = rng.integers(item_count // TOPIC_ITEMS + 1, size=item_count)
    users = skewed(rng, user_count, events, 200)
    items = paired(rng, users, skewed(rng, item_count, events, 20), topics)
    pl.DataFrame(
        {
            "user_id": "U" + pl.Series(users).cast(pl.String),
            "item_id": "B" + pl.Series(items).cast(pl.String),
            "timestamp": rng.integers(10**12, 17 * 10**11, events),
        }
    ).write_csv(folder / "events.csv")
    common = rng.zipf(1.2, (item_count, 5)) % 200_000
    own = 200_000 + topics[:, None] * TOPIC_WORDS + rng.integers(TOPIC_WORDS, size=(item_count, 4))
    titles = [" ".join(f"w{word}" for word in title) for title in np.hstack([own, common]).tolist()]
    catalog = {"item_id": [f"B{item}" for item in range(item_count)], "title": titles}
    pl.DataFrame(catalog).write_ndjson(folder / "items.jsonl")


def generated_encoder():
    """Return an encoder that adds up a random vector for each word."""
    vectors = np.random.default_rng(0).standard_normal((WORD_VECTORS, WIDTH), np.float32)

    def embed(texts):
        rows = ([zlib.crc32(w.encode()) % WORD_VECTORS for w in text.split()] for text in texts)
        sums = np.array([vectors[each].sum(axis=0) for each in rows])
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    return Encoder(DEFAULT_ENCODER, None, embed)


def status_gb(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e9


class StageMeter:
    """Measures this process's wall time, CPU time and peak resident memory, stage by stage."""

    def __init__(self, first):
        self.rows = {}
        self._start(first)

    def starting(self, name, function):
        """Return the function, changed so that calling it starts the named stage."""

        def measured(*args):
            self.stop()
            self._start(name)
            return function(*args)

        return measured

    def stop(self):
        wall, cpu = time.perf_counter() - self._wall, time.process_time() - self._cpu
        self.rows[self._name] = wall, cpu, status_gb("self", "VmHWM")

    def _start(self, name):
        Path("/proc/self/clear_refs").write_text("5")  # this resets the peak
        self._name, self._wall, self._cpu = name, time.perf_counter(), time.process_time()


def train(folder, bundle, flags):
    """Train on the folder's files, and return each stage's wall time, CPU time and peak."""
    files = "--events", folder / "events.csv", "--items", folder / "items.jsonl", "--out", bundle
    sys.argv = ["nextrank", "train", *map(str, files), *flags]
    encoder, meter = generated_encoder(), StageMeter("reading")
    measured = {key: meter.starting(name, getattr(pipeline, key)) for key, name in STAGES.items()}
    with patch.multiple(pipeline, load_encoder=lambda *args, **options: encoder, **measured):
        try:
            cli.main()
        except SystemExit as ended:
            if ended.code:
                raise
    meter.stop()
    return meter.rows


def print_stages(scale, rows):
    walls, cpus, peaks = zip(*rows.values(), strict=True)
    print(f"\n{f'scale {scale:g}':<20}{'wall s':>8}{'CPU s':>8}{'peak GB':>9}")
    for name, (wall, cpu, peak) in (rows | {"all": (sum(walls), sum(cpus), max(peaks))}).items():
        print(f"{name:<20}{wall:8.0f}{cpu:8.0f}{peak:9.2f}", flush=True)


def private_gb(server):
    """The largest worker's memory that is not a mapped file, and so is not shared."""
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return max(status_gb(child, "RssAnon") for child in children)


def compare_serving(bundles):
    servers, calls = {}, {}
    with ExitStack() as stack:
        for name, (bundle, cases) in bundles.items():
            started = time.perf_counter()
            servers[name] = stack.enter_context(harness.nextrank("--bundle", bundle))
            size = sum(path.stat().st_size for path in bundle.glob("*.*")) / 1e9
            print(f"{name}: {size:.2f} GB on disk, ready in {time.perf_counter() - started:.1f} s")
            calls[name] = servers[name].caller(harness.encode(harness.read_requests(cases)))
        harness.print_ratios(harness.interleave(calls, 2000, warm_up=500), "given")
        for name, server in servers.items():
            print(f"{name}: {private_gb(server):.2f} GB private to a worker")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scales", type=float, nargs="+", default=[0.1, 0.3, 1])
    parser.add_argument("--max-steps", type=int, help="train one epoch of at most this many steps")
    parser.add_argument("--out", type=Path, help="a folder that keeps each scale's bundle")
    parser.add_argument("--bundle", type=Path, help="a bundle to compare latency with")
    parser.add_argument("--cases", help="the requests for that bundle")
    options = parser.parse_args()
    if bool(options.bundle) != bool(options.cases):
        parser.error("--bundle and --cases go together")
    brief = ["--epochs", "sasrec=1,fusion=1", "--max-steps", f"sasrec={options.max_steps}"]
    flags = brief if options.max_steps else []

    # Each job gets a new process, so that its memory is its own.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as scratch:
        folder, bundles = Path(scratch), {}
        for scale in options.scales:
            bundle = (options.out or folder) / f"scale-{scale:g}"
            pool.submit(write_files, folder, scale).result()
            print_stages(scale, pool.submit(train, folder, bundle, flags).result())
            bundles[f"scale {scale:g}"] = bundle, bundle / "cases/sasrec.jsonl"
        if options.bundle:
            compare_serving({"given": (options.bundle, options.cases), **bundles})


if __name__ == "__main__":
    main()
