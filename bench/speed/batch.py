"""`nextrank batch`: lists a second for each core, and whether memory grows with the input.

    python bench/speed/batch.py --bundle DIR --cases FILE

Each run is timed on some cases and on three times as many; the difference leaves start-up out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import harness


def run(*arguments):
    """Seconds, CPU seconds and the largest process's peak in MB."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "nextrank", "batch", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bundle", required=True)
    parser.add_argument("--cases", required=True)
    parser.add_argument("--lists", type=int, default=3000)
    options = parser.parse_args()

    lines = [
        json.dumps({"history": request["history"], "retrieved": request["candidates"]}) + "\n"
        for request in harness.read_requests(options.cases, users=2000)
    ]
    runs = {
        "rank, 1 worker": ["--workers", 1],
        "rank, every core": [],
        "recommend, 1 worker": ["--workers", 1, "--recommend", "--top-n", 10],
    }
    print(f"{'':<22}{'lists/s':>9}{'per CPU s':>11}{'peak MB':>16}")
    with tempfile.TemporaryDirectory() as folder:
        cases, out = Path(folder) / "cases.jsonl", Path(folder) / "out.parquet"
        for name, flags in runs.items():
            measured = []
            for count in options.lists, 3 * options.lists:
                cases.write_text("".join(islice(cycle(lines), count)))
                measured.append(
                    run("--bundle", options.bundle, "--cases", cases, "--out", out, *flags)
                )
            seconds, cpu, peaks = zip(*measured, strict=True)
            rates = (2 * options.lists / (more - fewer) for fewer, more in (seconds, cpu))
            print("{:<22}{:>9.0f}{:>11.0f}{:>8.0f} ->{:>5.0f}".format(name, *rates, *peaks))


if __name__ == "__main__":
    main()
