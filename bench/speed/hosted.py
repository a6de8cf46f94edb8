"""What the service adds to a hosted call, and how well it keeps a deadline when the vendor hangs.

    python bench/speed/hosted.py --catalog ITEMS --cases FILE

The vendor is the tests' fake, on loopback; no real API is called. Its own time, a replayed reply,
is counted against the service. Requests carry ids, so every call reads and renders catalog text.
"""

import argparse
import re
import sys
from pathlib import Path

import harness
import numpy as np
import uvloop
from traffic import Traffic

sys.path.append(str(Path(__file__).resolve().parents[2]))
from tests.support.vendors import FakeVendor, favour_first, hang

BACKENDS = ("jev", "decisions", "gpt-6-luna")
USERS = 50
CONNECTIONS = 100
DEADLINE_MS = 200


def overhead(service, requests, rounds):
    with harness.empty_route() as floor:
        calls = {"empty route": floor.caller(harness.encode(requests))}
        for name in BACKENDS:
            calls[name] = service.caller(harness.encode(requests, backend=name, fallback=False))
        # The warm-up shows the fake every request once, so that it replays from then on.
        times = harness.interleave(calls, rounds, warm_up=len(requests))
    harness.print_ratios(times, "empty route")


async def arrivals(port, bodies, rate, seconds):
    async with Traffic(port, CONNECTIONS) as traffic:
        return await traffic.at_rate(bodies, seconds, rate)


def deadline_fallbacks(service):
    counts = rb'fallbacks_total\{[^}]*reason="deadline"[^}]*\} (\S+)'
    return sum(map(float, re.findall(counts, service.get("/metrics"))))


def deadline(service, requests, rate, seconds):
    bodies = harness.encode(requests, backend="jev", deadline_ms=DEADLINE_MS)
    uvloop.run(arrivals(service.port, bodies, len(bodies) / 2, 2))
    before = deadline_fallbacks(service)
    outcomes = uvloop.run(arrivals(service.port, bodies, rate, seconds))
    ms = np.array([1000 * took if status == 200 else np.inf for status, took, _ in outcomes])
    p50, p99 = np.percentile(ms, [50, 99], method="higher")
    print(f"\nHanging vendor, deadline {DEADLINE_MS} ms, {rate:g} requests/s for {seconds:g} s")
    print(f"{'requests':>9}{'fallbacks':>11}{'p50 ms':>9}{'p99 ms':>9}{'within 1.25x':>14}")
    print(
        f"{len(ms):>9}{deadline_fallbacks(service) - before:>11.0f}{p50:>9.1f}{p99:>9.1f}"
        f"{np.mean(ms <= 1.25 * DEADLINE_MS):>14.1%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--catalog", required=True)
    parser.add_argument("--cases", required=True)
    parser.add_argument("--k", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--rate", type=float, default=50, help="requests a second")
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()

    requests = harness.read_requests(options.cases, options.k, USERS)
    flags = ["--catalog", options.catalog, "--backends", ",".join(BACKENDS)]
    with FakeVendor(replay=True) as vendor, harness.nextrank(*flags, env=vendor.env) as service:
        vendor.default = favour_first
        print(f"Instant vendor, K={options.k}, {options.rounds} requests each")
        overhead(service, requests, options.rounds)
        vendor.reset()
        vendor.default = hang
        deadline(service, requests, options.rate, options.seconds)


if __name__ == "__main__":
    main()
