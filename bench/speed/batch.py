"""`nextrank batch`: lists a second for each core, and whether memory grows with the input.

    python bench/speed/batch.py --bundle DIR [--cases FILE]

Each run is timed on a few cases and on --lists more; the difference leaves start-up out. The
control is one independent job for each core, side by side, which is the most that this machine
allows. A job with one worker ranks in its parent process.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import harness
import numpy as np
import psutil

FEW = 1000
CORES = len(harness.CORES) or os.cpu_count()
RUNS = {  # the flags of each job
    "rank, 1 worker": [["--workers", 1]],
    f"rank, {CORES} workers": [["--workers", CORES]],
    f"control, {CORES} jobs": [["--workers", 1]] * CORES,
    "recommend, 1 worker": [["--workers", 1, "--recommend", "--top-n", 10]],
}


def run(jobs):
    """Returns seconds, the parents' and the workers' CPU seconds, and the largest peak in MB."""
    started, parents, workers, peak = time.perf_counter(), 0, 0, 0
    command = [sys.executable, "-m", "nextrank", "batch"]
    with tempfile.TemporaryFile("w+") as log:
        for process in [
            subprocess.Popen([*command, *map(str, job)], stdout=log, stderr=log) for job in jobs
        ]:
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its times stay readable
            times = psutil.Process(process.pid).cpu_times()
            _, process.returncode, usage = os.wait4(process.pid, 0)
            if process.returncode:
                log.seek(0)
                sys.exit(log.read())
            parents += times.user + times.system
            workers += times.children_user + times.children_system
            peak = max(peak, usage.ru_maxrss / 1000)
    return np.array([time.perf_counter() - started, parents, workers, peak])


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--lists", type=int, default=20_000)
    options = parser.parse_args()

    lines = [
        json.dumps({"history": request["history"], "retrieved": request["candidates"]}) + "\n"
        for request in harness.requests_of(options)
    ]
    print(f"{'':<22}{'lists/s':>9}{'cores busy':>12}{'CPU ms a list: parent':>23}", end="")
    print(f"{'workers':>9}{'peak MB':>14}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def measured(jobs, count):
            cases = folder / "cases.jsonl"
            cases.write_text("".join(islice(cycle(lines), count // len(jobs))))
            common = ["--bundle", options.bundle, "--cases", cases, "--out"]
            return run([*common, folder / f"{at}.parquet", *job] for at, job in enumerate(jobs))

        for label, jobs in RUNS.items():
            few, many = measured(jobs, FEW), measured(jobs, FEW + options.lists)
            seconds, parents, workers, _ = (many - few) / options.lists
            print(
                f"{label:<22}{1 / seconds:>9.0f}{(parents + workers) / seconds:>12.2f}"
                f"{1000 * parents:>23.3f}{1000 * workers:>9.3f}{few[-1]:>6.0f} ->{many[-1]:>5.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
