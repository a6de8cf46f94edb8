"""The gate's refusal."""

from pathlib import Path

from nextrank.bundle.manifest import Verdict
from nextrank.errors import NextrankError


class GateError(NextrankError):
    """The gate refused a model. `verdict` holds its reasons and its figures."""

    code = "gate_refused"

    def __init__(self, destination: Path, verdict: Verdict) -> None:
        listed = "".join(f"\n- {reason}" for reason in verdict.reasons)
        super().__init__(
            f"The gate refused the new model, and {destination} is as it was.{listed}\n"
            "If the change is intended, train once without --gate, or retrain with --no-gate."
        )
        self.verdict = verdict
