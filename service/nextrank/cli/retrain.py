"""`nextrank retrain`."""

import os
from dataclasses import replace

from nextrank.cli.flags import with_flags
from nextrank.data.options import to_stderr
from nextrank.training.retraining.options import Retraining, run_retraining


@with_flags
def retrain(retraining: Retraining) -> None:
    """Retrain a bundle with its live state, and swap it in if the gate allows.

    The bundle's own settings apply in place of the defaults below, and a flag changes one.
    """
    done = run_retraining(replace(retraining, report=to_stderr), os.environ)
    network = "its old network and new tables" if done.outcome == "kept" else "a new network"
    print(f"{done.bundle} is in place, with {network}. Services that use it are reloading.")
