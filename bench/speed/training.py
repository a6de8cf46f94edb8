"""The CPU time and memory of `nextrank train`, beside those of another commit.

    git worktree add out/before 21436d7
    python bench/speed/training.py --before out/before --events FILE --items FILE

One runs after the other, with one PyTorch thread, so that no CPU time goes to threads that wait.
Each first trains on a made-up shop, which loads and compiles what it needs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def train(checkout, events, items, out):
    """Returns what it used, and what it printed."""
    env = os.environ | {"PYTHONPATH": str(checkout.resolve() / "service"), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "nextrank", "train", "--events", events, "--items", items]
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([*command, "--out", out], env=env, stdout=printed, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        printed.seek(0)
        log.seek(0)
        if status:
            sys.exit(f"Training failed in {checkout}:\n{log.read()[-2000:]}")
        return usage, printed.read()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--before", required=True, type=Path, help="a checkout of that commit")
    parser.add_argument("--events", required=True, type=Path)
    parser.add_argument("--items", required=True, type=Path)
    parser.add_argument("--out", type=Path, default="out/training", help="for the two bundles")
    options = parser.parse_args()

    sides = {"before": options.before, "now": ROOT}

    def train_both(events, items):
        return {name: train(sides[name], events, items, options.out / name) for name in sides}

    shop = options.out / "shop"
    subprocess.run([sys.executable, ROOT / "examples/made_up_shop.py", shop], check=True)
    train_both(shop / "events.csv", shop / "products.csv")
    results = train_both(options.events, options.items)
    minutes = {name: (used.ru_utime + used.ru_stime) / 60 for name, (used, _) in results.items()}
    for name, (used, printed) in results.items():
        ratio, peak_gb = minutes[name] / minutes["before"], used.ru_maxrss * 1024 / 1e9
        print(f"== {name}: {minutes[name]:.2f} CPU minutes ({ratio:.2f}), {peak_gb:.1f} GB")
        print(printed)


if __name__ == "__main__":
    main()
