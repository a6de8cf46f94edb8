"""Collects what is doubtful in a write that is accepted all the same."""

from collections import Counter

from pydantic import BaseModel, Field

from nextrank.telemetry.metrics import Metrics


class WriteWarning(BaseModel):
    code: str
    count: int = Field(description="How many entries it is about.")
    message: str = Field(description="It describes the first of them.")


class Doubts:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._messages: dict[str, str] = {}

    def note(self, code: str, message: str, count: int = 1) -> None:
        if count:
            self.counts[code] += count
            self._messages.setdefault(code, message)

    def publish(self, metrics: Metrics) -> list[WriteWarning]:
        """Count the doubts in the metrics, and return them as the answer's warnings."""
        counter = metrics.counter("write_warnings", "Doubtful entries in accepted writes.", "code")
        for code, count in self.counts.items():
            counter(code).inc(count)
        return [
            WriteWarning(code=code, count=count, message=self._messages[code])
            for code, count in self.counts.items()
        ]
