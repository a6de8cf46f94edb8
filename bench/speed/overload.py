"""What one worker does at three and at ten times its capacity, and whether it recovers.

    python bench/speed/overload.py --bundle DIR

Capacity is the throughput of eight callers that each wait for their answer, taken before and after
each row. In between, requests arrive at a fixed rate, whatever the answers do. A useful answer is
one that reaches its caller within the deadline. The tight deadline is 30 service times, and the
fallback is `popularity`. The service has one core and the callers another. On a busy machine, read
the share by CPU time, which counts only the time that the service was given.
"""

import tempfile
import time
from collections import Counter
from pathlib import Path

import harness
import numpy as np
import uvloop
from traffic import Traffic

CONNECTIONS = 900
TIGHT = 30
COLUMNS = {
    "capacity/s": ".0f",
    "useful": ".0%",
    "by CPU": ".0%",
    "fallback": ".0%",
    "late": ".1%",
    "p50 ms": ".1f",
    "p99 ms": ".1f",
    "429": ".0f",
    "other": ".0f",
}
PLAIN, DEADLINE, FALLBACK = "no deadline", "tight deadline", "tight, fallback"
ROWS = [(times, kind) for times in (3, 10) for kind in (PLAIN, DEADLINE, FALLBACK)]


async def capacity_of(service, traffic, requests, seconds):
    """Answers a second, and the CPU seconds of each."""
    bodies, cpu_s = harness.encode(requests, fallback=False), service.cpu_seconds()
    answered = len(await traffic.flat_out(bodies, seconds))
    return answered / seconds, (service.cpu_seconds() - cpu_s) / answered


async def row(service, traffic, requests, seconds, times, kind):
    capacity, cpu_each_s = await capacity_of(service, traffic, requests, seconds / 4)
    deadline_s = np.inf if kind == PLAIN else TIGHT / capacity
    bodies = harness.encode(requests, fallback=False)
    if kind != PLAIN:
        bodies = harness.encode(requests, fallback=kind == FALLBACK, deadline_ms=deadline_s * 1000)
    started, cpu_s = time.perf_counter(), service.cpu_seconds()
    outcomes = await traffic.at_rate(bodies, seconds, times * capacity)
    taken_s, cpu_s = time.perf_counter() - started, service.cpu_seconds() - cpu_s
    after = await capacity_of(service, traffic, requests, seconds / 4)
    capacity, cpu_each_s = np.mean([(capacity, cpu_each_s), after], axis=0)
    possible, possible_by_cpu = capacity * taken_s, cpu_s / cpu_each_s

    statuses = Counter(outcome.status for outcome in outcomes)
    ranked = [outcome for outcome in outcomes if outcome.status == 200]
    useful = [outcome for outcome in ranked if outcome.seconds <= deadline_s]
    p50, p99 = np.percentile([outcome.seconds * 1000 for outcome in ranked] or [np.nan], [50, 99])
    return (
        capacity,
        len(useful) / possible,
        len(useful) / possible_by_cpu,
        sum(outcome.fell_back for outcome in useful) / possible,
        1 - len(useful) / max(len(ranked), 1),
        p50,
        p99,
        statuses[429],
        len(outcomes) - len(ranked) - statuses[429],
    )


async def measure(service, requests, seconds, rounds):
    print("Useful answers, and those of them by the fallback, are shares of capacity.")
    print(f"{'':<22}" + "".join(f"{name:>11}" for name in COLUMNS) + "  useful in each round")
    for times, kind in [*ROWS, (0.5, DEADLINE)]:
        # Connect again for each row, because the service closes connections that stay idle.
        async with Traffic(service.port, CONNECTIONS) as traffic:
            await traffic.flat_out(harness.encode(requests), 1)
            found = [
                await row(service, traffic, requests, seconds, times, kind) for _ in range(rounds)
            ]
        medians = map(format, np.median(found, axis=0), COLUMNS.values())
        cells = "".join(f"{median:>11}" for median in medians)
        each = " ".join(f"{figures[1]:.0%}" for figures in found)
        print(f"{f'{times}x, {kind}':<22}{cells}  {each}", flush=True)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--backend", default="fusion")
    parser.add_argument("--seconds", type=float, default=3, help="for each round")
    parser.add_argument("--rounds", type=int, default=9, help="a row is their median")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "nextrank.toml")
        config.write_text(f'[backends.{options.backend}]\nfallback = "popularity"')
        flags = "--bundle", options.bundle, "--backends", f"{options.backend},popularity"
        with harness.nextrank(*flags, "--config", config) as service:
            harness.pin(service)
            requests = harness.requests_of(options)
            uvloop.run(measure(service, requests, options.seconds, options.rounds))


if __name__ == "__main__":
    main()
