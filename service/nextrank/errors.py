"""Defines errors whose messages are written for the user, and are safe to show and to log."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nextrank.telemetry.usage import Usage


class NextrankError(Exception):
    """Every nextrank error has a `code`, which is stable so that clients can branch on it."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class ConfigError(NextrankError):
    """A setting is wrong, which stops start-up."""

    code = "bad_config"


class NoStateError(ConfigError):
    """What was asked needs live state, and none is set."""

    code = "no_state"


class DataError(NextrankError):
    """A file or a bundle cannot be read or written."""

    code = "bad_data"


class RequestError(NextrankError):
    """The caller must change the request, so no fallback hides it."""

    code = "bad_request"


class NoHistoryError(RequestError):
    code = "no_history"


class OutdatedError(RequestError):
    """The caller based a change on a version that someone else has replaced."""

    code = "outdated_version"


class NotFoundError(RequestError):
    code = "not_found"


class OverloadedError(NextrankError):
    code = "overloaded"


class UnavailableError(NextrankError):
    code = "unavailable"


class CircuitOpenError(UnavailableError):
    code = "circuit_open"


class DeadlineError(NextrankError):
    code = "deadline"


class BackendError(NextrankError):
    """A backend gave no usable answer. The engine tries again only if that is `transient`."""

    code = "backend_failed"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        transient: bool = False,
        retry_after_s: float | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message, code=code)
        self.transient = transient
        self.retry_after_s = retry_after_s
        self.usage = usage  # a refusal is billed too


class UnusableAnswerError(BackendError):
    """The backend is up, but refused this input or gave no signal. It trips no breaker."""

    code = "unusable_answer"


class GateError(NextrankError):
    """The gate refused a model. `verdict` holds its reasons and its figures."""

    code = "gate_refused"

    def __init__(self, destination: Path, verdict: Any) -> None:
        listed = "".join(f"\n- {reason}" for reason in verdict.reasons)
        super().__init__(
            f"The gate refused the new model, and {destination} is as it was.{listed}\n"
            "If the change is intended, train once without --gate, or retrain with --no-gate."
        )
        self.verdict = verdict


@contextmanager
def naming_missing_packages(feature: str) -> Iterator[None]:
    """Turn a missing package into a ConfigError, since the slim image omits optional ones."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0].replace("_", "-")
        raise ConfigError(
            f"`{feature}` needs the package {package}, which is not installed. Run "
            f"`pip install {package}`, or use the full image."
        ) from error
