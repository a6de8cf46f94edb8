"""One request's latency, as a ratio to the empty route, and the time to start.

    python bench/speed/latency.py --bundle DIR

Requests carry ids and go one at a time over kept-alive connections. Keys, metrics and logs are on.
The last row gives the first backend a history of 1,000 events with ISO 8601 times.
"""

import random
from datetime import UTC, datetime, timedelta

import harness

LONG_HISTORY = 1000


def with_long_histories(requests):
    rng, start = random.Random(0), datetime(2023, 1, 1, tzinfo=UTC)
    ids = [item for request in requests for item in request["candidates"]]
    for request in requests[:100]:
        seconds = sorted(rng.sample(range(180 * 86_400), LONG_HISTORY))
        times = [f"{start + timedelta(seconds=each):%Y-%m-%dT%H:%M:%SZ}" for each in seconds]
        yield request | {"history": [{"id": rng.choice(ids), "time": time} for time in times]}


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--backends", default="fusion,sasrec,semantic,popularity,passthrough")
    parser.add_argument("--k", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=4000)
    options = parser.parse_args()

    requests, names = harness.requests_of(options, options.k), options.backends.split(",")
    with (
        harness.empty_route() as floor,
        harness.nextrank("--bundle", options.bundle, "--backends", options.backends) as service,
    ):
        calls = {"empty route": floor.caller(harness.encode(requests))}
        for name in names:
            calls[name] = service.caller(harness.encode(requests, backend=name, fallback=False))
        long = harness.encode(with_long_histories(requests), fallback=False)
        calls["1,000 events"] = service.caller(long)
        times = harness.interleave(calls, options.rounds)
    print(f"K={options.k}, {options.rounds} requests each; ready after {service.start_s:.1f} s")
    harness.print_ratios(times, "empty route")


if __name__ == "__main__":
    main()
