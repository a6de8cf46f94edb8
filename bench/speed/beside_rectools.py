"""`fusion` over HTTP beside RecTools' SASRec in process, for one user's 200 candidates.

    python -m venv out/rectools && out/rectools/bin/pip install 'rectools[torch]==0.19.0'
    python bench/speed/beside_rectools.py --bundle DIR --events FILE \\
        --python out/rectools/bin/python

The events are those behind the bundle: a CSV of `user_id` and `item_id` in time order.
"""

import subprocess
from pathlib import Path

import harness
import numpy as np

ROUNDS = 500


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--events", required=True)
    parser.add_argument("--python", required=True, help="of an environment with RecTools")
    options = parser.parse_args()

    command = [options.python, Path(__file__).with_name("rectools_rival.py"), options.events]
    with (
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as rival,
        harness.nextrank("--bundle", options.bundle, "--backends", "fusion") as service,
    ):
        theirs = []

        def their_call():
            print(file=rival.stdin, flush=True)
            theirs.append(float(rival.stdout.readline()))

        ours = service.caller(harness.encode(harness.requests_of(options), fallback=False))
        times = harness.interleave({"RecTools": their_call, "fusion": ours}, ROUNDS, warm_up=20)
    # RecTools' own clock leaves out the pipe.
    harness.print_ratios(times | {"RecTools": np.array(theirs[-ROUNDS:])}, "fusion")


if __name__ == "__main__":
    main()
