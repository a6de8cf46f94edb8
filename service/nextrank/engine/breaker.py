"""Implements a circuit breaker, which stops calls to a backend that keeps failing."""

from time import monotonic

from prometheus_client import Gauge

from nextrank.errors import BackendError, CircuitOpenError, UnusableAnswerError
from nextrank.telemetry.logs import logger


class Breaker:
    def __init__(self, name: str, threshold: int, cooldown_s: float, gauge: Gauge) -> None:
        self._name = name
        self._threshold = threshold  # 0: it never opens
        self._cooldown_s = cooldown_s
        self._gauge = gauge
        self.failures = 0  # in a row
        self._next_trial = 0.0

    @property
    def is_open(self) -> bool:
        return 0 < self._threshold <= self.failures

    def refuse_if_open(self) -> None:
        """Raise `CircuitOpenError` while open, except for one trial request per cooldown."""
        if not self.is_open:
            return
        if monotonic() < self._next_trial:
            raise CircuitOpenError(
                f"{self._name} failed {self._threshold} times in a row, so it is not being "
                f"called. It is tried again every {self._cooldown_s:g} s."
            )
        self._next_trial = monotonic() + self._cooldown_s

    def heard(self, error: BaseException) -> None:
        if isinstance(error, UnusableAnswerError):
            self.succeeded()
        elif isinstance(error, BackendError):
            self.failed()

    def succeeded(self) -> None:
        if self.is_open:
            self._gauge.set(0)
            logger.info("The breaker of %s closed.", self._name)
        self.failures = 0

    def failed(self) -> None:
        self.failures += 1
        if self.failures == self._threshold:
            self._next_trial = monotonic() + self._cooldown_s
            self._gauge.set(1)
            logger.warning("The breaker of %s opened.", self._name)
