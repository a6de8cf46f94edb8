"""`nextrank train`."""

import shlex
from dataclasses import replace

from nextrank.cli.flags import with_flags
from nextrank.data.options import to_stderr
from nextrank.training.flags import Training
from nextrank.training.run import run


@with_flags
def train(training: Training) -> None:
    """Learn from events and write a bundle for `nextrank serve`."""
    from nextrank.training.evaluate.figures import describe

    manifest = run(replace(training, report=to_stderr))
    if manifest.metrics or manifest.gate is None:
        print(describe(manifest))
    if manifest.holdout != "none":
        print("This bundle lacks the held-out events. For production, train with --holdout none.")
    out = str(training.out)
    print(f"Wrote {out}. Serve it with: nextrank serve --bundle {shlex.quote(out)}")
