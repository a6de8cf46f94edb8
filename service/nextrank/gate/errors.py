"""The gate's refusal."""

from collections.abc import Sequence
from pathlib import Path

from nextrank.errors import NextrankError


class GateError(NextrankError):
    code = "gate_refused"

    def __init__(self, destination: Path, reasons: Sequence[str]) -> None:
        listed = "".join(f"\n- {reason}" for reason in reasons)
        super().__init__(
            f"The gate refused the new model, and {destination} is as it was.{listed}\n"
            "If the change is intended, train once without --gate."
        )
