"""A short run of bench/experiments/faults.py, which fails at the first broken promise."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

# These wait out timeouts or start more servers. Other tests have each on one store.
SKIPPED = {
    "sqlite": ["pause_store"],
    "redis": ["pause_store", "kill_replica", "pause_replica", "fail_over", "fill"],
    "valkey": ["kill_replica", "pause_replica", "switch_over", "kill_store"],
}


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's files")
@pytest.mark.parametrize(
    "kind",
    ["sqlite", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("redis", "valkey"))],
)
def test_two_replicas_keep_their_promises(kind, market_bundle, monkeypatch):
    if kind != "sqlite" and not shutil.which(f"{kind}-server"):
        pytest.skip(f"{kind}-server is not installed")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench" / "experiments")
    faults = import_module("faults")
    flags = [f"--bundle={market_bundle}", "--rounds=1", "--pause=0.3", "--batch=10"]
    seconds, counts = faults.run(kind, faults.parse_arguments([*flags, "--skip", *SKIPPED[kind]]))
    assert {"restore", "rewind"} <= seconds.keys()
    assert min(counts["events checked"], counts["erased"], counts["ranked"]) > 0
