"""Turns a vendor's failure into an error in our own words.

A vendor's error body can echo the key or the user's items. It is compared with known codes here,
and no part of it is ever copied into a message.
"""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from nextrank.errors import BackendError, UnusableAnswerError

OUT_OF_QUOTA = ("insufficient_quota", "credit_balance_exhausted")
TOO_LONG = ("max_tokens_exceeded", "context_length_exceeded")
UNSUPPORTED = ("unsupported_parameter", "unsupported_value")
AGAINST_POLICY = ("invalid_prompt", "content_policy_violation", "bio_policy")


class PromptTooLongError(UnusableAnswerError):
    """By the vendor's own count."""


def status_failure(
    vendor: str, key_variable: str, status: int, code: object, headers: Mapping[str, str]
) -> BackendError:
    def said(what: str, advice: str) -> str:
        return f"{vendor} {what} (HTTP {status}). {advice}"

    def passing(message: str) -> BackendError:
        return BackendError(message, transient=True, retry_after_s=retry_after_s(headers))

    if status == 402 or code in OUT_OF_QUOTA:
        return BackendError(said("says the account's quota is used up", "Check its billing."))
    if status == 413 or code in TOO_LONG:
        advice = "Lower `max_prompt_tokens` or set `shortlist`."
        return PromptTooLongError(said("found the prompt too long", advice))
    if code in AGAINST_POLICY:
        return refusal(vendor)
    if status == 401:
        return BackendError(said("rejected the API key", f"Check {key_variable}."))
    if status == 403:
        advice = f"Check that the key in {key_variable} may use this model."
        return BackendError(said("denied access", advice))
    if status in (404, 405, 501) or status < 400:
        return BackendError(said("has no such route or model", "Check `base_url` and `model`."))
    if status == 429:
        return passing(said("is limiting the rate of calls", "Lower `concurrency` or send less."))
    if status in (408, 409) or status >= 500:
        return passing(said("is overloaded or failing", "Try again later."))
    if code in UNSUPPORTED:
        advice = "For a `gpt` model, try `reasoning_effort = false` or another effort."
        return BackendError(said("says this model does not take one of the options sent", advice))
    advice = "Check `model`, and that the server takes this backend's settings and this many items."
    return BackendError(said("rejected the request", advice))


def unreachable(vendor: str) -> BackendError:
    return BackendError(
        f"The connection to {vendor} failed or was dropped. Check `base_url` and the network.",
        transient=True,
    )


def timed_out(vendor: str, timeout_s: float) -> BackendError:
    return BackendError(
        f"{vendor} did not answer within the `timeout_s` of {timeout_s:g} s.", transient=True
    )


def malformed(vendor: str, fault: str = "is not in the API's format") -> BackendError:
    return BackendError(f"The reply from {vendor} {fault}. Check `base_url` and any gateway.")


def refusal(vendor: str) -> BackendError:
    return UnusableAnswerError(f"{vendor} refused to rank these items.")


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            wait = float(headers.get(name, "")) / per_second
            if 0 <= wait < math.inf:
                return wait
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, date.timestamp() - time.time())
    return None
