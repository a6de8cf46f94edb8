"""`fusion` beside LightGBM and the simple rules on real logs, through HTTP, frozen and live.

    python bench/quality/real_logs.py FOLDER... --out DIR [--seeds 3] [--events-alone NAME]
        [--case-counts 0 50 500]

A folder has events.csv.gz (user_id, item_id, timestamp, event_type), cases-train.jsonl.gz,
cases-test.jsonl.gz and perhaps items.csv.gz. Training sees only what came before the first test
case. Finished steps are kept in DIR, so the same command resumes. It needs `pip install lightgbm`.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import boosted
import numpy as np
import polars as pl

sys.path.append(str(Path(__file__).parents[1] / "speed"))
import harness

TRAINING_CASES = "cases-train.jsonl.gz"
RULES = {"frozen": "buy-again", "live": "trending"}


def read_cases(path):
    with gzip.open(path) as lines:
        return list(map(json.loads, lines))


def run(module, *arguments):
    subprocess.run([sys.executable, "-m", module, *map(str, arguments)], check=True)


def train(folder, bundle, seed, cases):
    """`cases` is a file of them, or None to train from the events alone."""
    cut = read_cases(folder / "cases-test.jsonl.gz")[0]["time"]
    files = ["--events", folder / "events.csv.gz", "--where", f"timestamp<{cut}"]
    files += [part for path in folder.glob("items.*") for part in ("--items", path)]
    files += ["--cases", cases] if cases else ["--holdout", "none"]
    if not bundle.exists():
        run("nextrank", "train", *files, "--seed", seed, "--out", bundle)


def bench(folder, bundle, mode, backends):
    """Each test case's NDCG@10, by backend."""
    out = bundle.with_name(f"{bundle.name}-{mode}")
    if not (out / "scores.jsonl").exists():
        flags = ["--cases", folder / "cases-test.jsonl.gz", "--events", folder / "events.csv.gz"]
        flags += ["--backends", backends, "--no-baselines", "--out", out]
        with tempfile.TemporaryDirectory() as state:
            live = ["--state", state] if mode == "live" else []
            keys = {"NEXTRANK_API_KEYS": ""}
            with harness.nextrank("--bundle", bundle, "--backends", backends, *live, env=keys) as s:
                url = f"http://127.0.0.1:{s.port}"
                run("nextrank_bench", "run", "--url", url, *flags, *(["--live"] if live else []))
    return pl.read_ndjson(out / "scores.jsonl").sort("line")["ndcg_at_10"].struct.unnest()


def lightgbm(folder, out):
    if not out.exists():
        events = pl.read_csv(folder / "events.csv.gz", infer_schema=False)
        cases = (read_cases(folder / f"cases-{part}.jsonl.gz") for part in ("train", "test"))
        np.savez(out, **boosted.fit_and_score(events, *cases))
    return np.load(out)


def paired(gaps, users):
    """The mean with its 95% interval, from resampling users."""
    clusters = np.unique(users, return_inverse=True)[1]
    sums, sizes = np.bincount(clusters, gaps), np.bincount(clusters)
    draws = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
    low, high = np.quantile(sums[draws].sum(1) / sizes[draws].sum(1), [0.025, 0.975])
    return f"{gaps.mean():+.3f} [{low:+.3f}, {high:+.3f}]"


def rows(folder, out, seeds, with_cases):
    name = f"{folder.name}-{'cases' if with_cases else 'events'}"
    users = [case["user_id"] for case in read_cases(folder / "cases-test.jsonl.gz")]
    modes = RULES if with_cases else {"frozen": RULES["frozen"]}
    runs = {mode: [] for mode in modes}
    for seed in range(seeds):
        train(folder, out / f"{name}-{seed}", seed, folder / TRAINING_CASES if with_cases else None)
        for mode, rule in modes.items():
            backends = "fusion" if seed else f"fusion,{rule}"
            runs[mode].append(bench(folder, out / f"{name}-{seed}", mode, backends))
    rival = lightgbm(folder, out / f"{folder.name}-lightgbm.npz")
    for mode, rule in modes.items():
        by_seed = np.array([each["fusion"] for each in runs[mode]])
        ours, first = by_seed.mean(0), runs[mode][0]
        yield [
            f"{name}, {mode}",
            f"{first['retriever'].mean():.3f}",
            f"{rule} {first[rule].mean():.3f}",
            f"{rival[mode].mean():.3f}",
            f"{ours.mean():.3f} ({', '.join(f'{each:.3f}' for each in by_seed.mean(1))})",
            paired(ours - rival[mode], users),
        ]


def by_case_count(folder, out, counts):
    """Yield a row for the newest so many cases and then for all, with the change from the last."""
    users = [case["user_id"] for case in read_cases(folder / "cases-test.jsonl.gz")]
    cases, before = read_cases(folder / TRAINING_CASES), {}
    for count in [*counts, len(cases)]:
        bundle = out / f"{folder.name}-{'cases' if count == len(cases) else f'{count}-cases'}-0"
        (file := out / "newest.jsonl").write_text("\n".join(map(json.dumps, cases[-count:])))
        train(folder, bundle, 0, file if count else None)
        now = {mode: bench(folder, bundle, mode, "fusion")["fusion"].to_numpy() for mode in RULES}
        changes = {mode: paired(now[mode] - before[mode], users) for mode in before}
        cells = (f"{mode} {now[mode].mean():.3f} {changes.get(mode, '')}" for mode in RULES)
        yield [f"{folder.name}, {count} cases", *cells]
        before = now


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--events-alone", nargs="*", default=[], help="also train these so")
    parser.add_argument("--case-counts", type=int, nargs="*", help="also train on so many cases")
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    table = [["log", "retriever", "rule", "LightGBM", "fusion (seeds)", "fusion - LightGBM"]]
    for folder in options.folders:
        for with_cases in (True, False) if folder.name in options.events_alone else (True,):
            table += rows(folder, options.out, options.seeds, with_cases)
        if options.case_counts:
            table += by_case_count(folder, options.out, options.case_counts)
    print("\n".join(f"| {' | '.join(row)} |" for row in table))


if __name__ == "__main__":
    main()
