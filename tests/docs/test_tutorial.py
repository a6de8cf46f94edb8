"""Runs the tutorial's commands as written, but for the port."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from nextrank.bundle import Bundle
from tests.deploy.tools import EXAMPLES, ROOT, program
from tests.support.server import client_for, free_port, wait_until

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The tutorial's folder, all that it printed, and the service that it leaves running."""
    program("curl")
    checkout, port = tmp_path_factory.mktemp("checkout"), free_port()
    (checkout / "examples").symlink_to(EXAMPLES)
    # `set -e` alone would pass over a failure on the left of `&&`.
    script = "".join(f"{block}test $? = 0\necho\n" for block in BLOCKS)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with (checkout / "printed").open("w") as printed:
        shell = subprocess.Popen(
            ["bash", "-ec", script.replace("localhost:8000", f"localhost:{port}")],
            cwd=checkout,
            env=os.environ | {"PATH": path, "NEXTRANK_PORT": str(port), "no_proxy": "localhost"},
            stdout=printed,
            stderr=printed,
            process_group=0,
        )
    try:
        status, text = shell.wait(1200), (checkout / "printed").read_text()
        assert status == 0, text[-3000:]
        with client_for(port) as client:
            yield SimpleNamespace(folder=checkout / "out" / "tutorial", text=text, client=client)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def test_the_verdict_is_for_fusion_and_not_leaked(followed):
    summary = json.loads((followed.folder / "run" / "summary.json").read_text())
    (verdict,) = summary["verdicts"]
    assert (verdict["deploy"], summary["possibly_leaked"]) == ("fusion", False)
    assert {"retriever", "buy-again", "trending"} <= {row["label"] for row in summary["rows"]}
    assert (followed.folder / "report" / "report.html").is_file()


def test_a_user_is_ranked_by_id_and_their_event_is_stored(followed):
    answers = [json.loads(line) for line in followed.text.splitlines() if line.startswith("{")]
    ranking, stored = answers[-2:]
    assert (ranking["backend"], ranking["warnings"]) == ("fusion", [])
    assert stored == {"accepted": 1, "duplicates": 0}


def test_the_retrained_bundle_is_judged_and_swapped_in(followed):
    [run] = followed.client.get("/retrains").json()["retrains"]
    assert {evaluation["kind"] for evaluation in run["gate"]["evaluations"]} == {
        "rerank",
        "recommend",
    }
    old, new = (Bundle(followed.folder / name).manifest for name in ("model.previous", "model"))
    assert new.learned_until > old.learned_until

    def serves_the_new_one():
        return followed.client.get("/backends").json()["bundle"]["fingerprint"] == new.fingerprint

    wait_until(serves_the_new_one, "the swap")
