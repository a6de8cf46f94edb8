"""One worker's requests a second, as a ratio to the empty route's.

    python bench/speed/throughput.py --bundle DIR

Eight callers each wait for their answer. The servers share one core, in alternating spells, and the
callers have another. Requests per second of the server's CPU time are steadier on a busy machine.
"""

from collections import Counter
from contextlib import AsyncExitStack

import harness
import uvloop
from traffic import Traffic


async def measure(sides, seconds, spells=4):
    """Print each side's rate as a ratio to the first one's."""
    answered, cpu_s = Counter(), Counter()
    async with AsyncExitStack() as stack:
        ports = {server.port for server, _ in sides.values()}
        traffic = {port: await stack.enter_async_context(Traffic(port, 8)) for port in ports}
        for spell in range(spells + 1):
            for name, (server, bodies) in sides.items():
                before = server.cpu_seconds()
                outcomes = await traffic[server.port].flat_out(bodies, seconds / spells)
                assert all(outcome.status == 200 for outcome in outcomes)
                if spell:  # the first warms up
                    answered[name] += len(outcomes)
                    cpu_s[name] += server.cpu_seconds() - before
    print(f"{'':<14}{'requests/s':>11}{'ratio':>7}{'per CPU second':>16}{'ratio':>7}")
    floor, floor_cpu_s = answered[first := next(iter(sides))], cpu_s[first]
    for name, count in answered.items():
        by_cpu = count / cpu_s[name]
        print(
            f"{name:<14}{count / seconds:>11.0f}{count / floor:>7.2f}"
            f"{by_cpu:>16.0f}{by_cpu * floor_cpu_s / floor:>7.2f}"
        )


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--backends", default="fusion,sasrec,semantic,popularity,passthrough")
    parser.add_argument("--k", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=4, help="for each row")
    options = parser.parse_args()

    requests = harness.requests_of(options, options.k)
    with (
        harness.empty_route() as floor,
        harness.nextrank("--bundle", options.bundle, "--backends", options.backends) as service,
    ):
        sides = {"empty route": (floor, harness.encode(requests))}
        for name in options.backends.split(","):
            sides[name] = service, harness.encode(requests, backend=name, fallback=False)
        harness.pin(floor)
        harness.pin(service)
        uvloop.run(measure(sides, options.seconds))


if __name__ == "__main__":
    main()
