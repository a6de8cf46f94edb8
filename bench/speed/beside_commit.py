"""`fusion`'s latency and throughput, as ratios to another commit's in the same run.

    git worktree add ../other COMMIT
    python bench/speed/beside_commit.py --bundle DIR --other ../other

Both serve the same bundle, so the other commit must be able to open it.
"""

import tempfile
from pathlib import Path

import harness
import latency
import throughput
import uvloop


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--other", type=Path, required=True, help="the other commit's checkout")
    parser.add_argument("--rounds", type=int, default=4000)
    parser.add_argument("--seconds", type=float, default=24, help="of throughput, for each side")
    parser.add_argument("--state", action="store_true", help="give each side an empty live state")
    options = parser.parse_args()

    requests = harness.requests_of(options)
    if options.state:
        requests = [each | {"user_id": f"u{n}", "top_n": 10} for n, each in enumerate(requests)]
    plain = harness.encode(requests, fallback=False)
    long = harness.encode(latency.with_long_histories(requests), fallback=False)
    flags = "--bundle", options.bundle, "--backends", "fusion"
    folder = tempfile.TemporaryDirectory()
    states = [("--state", f"{folder.name}/{side}") * options.state for side in ("other", "this")]
    theirs = {"PYTHONPATH": str(options.other / "service")}
    with (
        folder,
        harness.nextrank(*flags, *states[0], env=theirs) as other,
        harness.nextrank(*flags, *states[1]) as this,
    ):
        for name, bodies in (("K=200", plain), ("1,000 timed events", long)):
            print(f"\n{name}")
            calls = {"other": other.caller(bodies), "this": this.caller(bodies)}
            harness.print_ratios(harness.interleave(calls, options.rounds), "other")
        print()
        harness.pin(other)
        harness.pin(this)
        sides = {"other": (other, plain), "this": (this, plain)}
        uvloop.run(throughput.measure(sides, options.seconds, spells=24))


if __name__ == "__main__":
    main()
