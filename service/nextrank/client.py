"""Provides `Client`, which calls a running service from Python."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from time import time as now
from typing import Any, Self, TypeVar

import httpx2
import tenacity

from nextrank import calls
from nextrank.calls import Call, awaitable, blocking
from nextrank.errors import (
    BackendError,
    ConfigError,
    DeadlineError,
    NextrankError,
    OverloadedError,
    RequestError,
    UnavailableError,
)

T = TypeVar("T")
LONGEST_RETRY_AFTER_S = 60
BACKOFF = tenacity.wait_random_exponential(multiplier=0.2, max=5)
ERRORS: dict[int, type[NextrankError]] = {
    429: OverloadedError,
    502: BackendError,
    503: UnavailableError,
    504: DeadlineError,
}


class Client:
    """Calls a service, safely from any thread. Each method has an async form prefixed `a`."""

    def __init__(
        self, url: str, *, api_key: str | None = None, timeout_s: float = 30, retries: int = 2
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise ConfigError("The URL must start with http:// or https://.")
        headers = {"Content-Type": "application/json"}
        if api_key:
            headers["Authorization"] = f"Bearer {api_key.strip()}"
        self._options: dict[str, Any] = {"base_url": url, "headers": headers, "timeout": timeout_s}
        self._retries = retries
        try:
            self._http = httpx2.Client(**self._options)
        except httpx2.InvalidURL as error:
            raise ConfigError(f"The URL cannot be used: {error}") from None
        # Connections belong to the event loop that opened them.
        self._async_http: dict[asyncio.AbstractEventLoop, httpx2.AsyncClient] = {}

    rerank = blocking(calls.rerank)
    arerank = awaitable(calls.rerank)
    recommend = blocking(calls.recommend)
    arecommend = awaitable(calls.recommend)
    send_events = blocking(calls.send_events)
    asend_events = awaitable(calls.send_events)
    send_users = blocking(calls.send_users)
    asend_users = awaitable(calls.send_users)
    send_items = blocking(calls.send_items)
    asend_items = awaitable(calls.send_items)
    delete_item = blocking(calls.delete_item)
    adelete_item = awaitable(calls.delete_item)
    user = blocking(calls.user)
    auser = awaitable(calls.user)
    delete_user = blocking(calls.delete_user)
    adelete_user = awaitable(calls.delete_user)

    def close(self) -> None:
        self._http.close()

    async def aclose(self) -> None:
        self.close()
        if http := self._async_http.pop(asyncio.get_running_loop(), None):
            await http.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def _send(self, call: Call[T]) -> T:
        with _own_errors():
            retrying = tenacity.Retrying(**self._policy())
            response = retrying(
                self._http.request, call.method, call.path, content=call.body, headers=call.headers
            )
        return _read(call, response)

    async def _asend(self, call: Call[T]) -> T:
        loop = asyncio.get_running_loop()
        if loop not in self._async_http:
            for closed in [each for each in list(self._async_http) if each.is_closed()]:
                self._async_http.pop(closed, None)
            self._async_http[loop] = httpx2.AsyncClient(**self._options)
        with _own_errors():
            retrying, http = tenacity.AsyncRetrying(**self._policy()), self._async_http[loop]
            response: httpx2.Response = await retrying(
                http.request, call.method, call.path, content=call.body, headers=call.headers
            )
        return _read(call, response)

    def _policy(self) -> dict[str, Any]:
        """Return the retry policy. A timeout is final, as time is up and the call may still run."""
        lost = (httpx2.NetworkError, httpx2.RemoteProtocolError)
        return {
            "retry": tenacity.retry_if_result(_says_try_again)
            | tenacity.retry_if_exception_type(lost),
            "stop": tenacity.stop_after_attempt(1 + self._retries),
            "wait": _wait_s,
            "retry_error_callback": lambda state: state.outcome.result(),
        }


def _says_try_again(response: httpx2.Response) -> bool:
    return response.status_code in (429, 503) and _retry_after_s(response) <= LONGEST_RETRY_AFTER_S


def _wait_s(state: tenacity.RetryCallState) -> float:
    answered = state.outcome if state.outcome and not state.outcome.failed else None
    return BACKOFF(state) + (_retry_after_s(answered.result()) if answered else 0)


def _retry_after_s(response: httpx2.Response) -> float:
    asked = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(asked))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(asked).timestamp() - now())
    return 0.0


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except httpx2.TimeoutException as error:
        raise DeadlineError(
            "The service did not answer within `timeout_s`.", code="timeout"
        ) from error
    except httpx2.RequestError as error:
        message = f"The service cannot be reached: {error or type(error).__name__}"
        raise UnavailableError(message, code="unreachable") from error


def _read(call: Call[T], response: httpx2.Response) -> T:
    status = response.status_code
    kind = ERRORS.get(status, RequestError if response.is_client_error else NextrankError)
    try:
        if response.is_success:
            return call.read(response.content)
        problem = response.json()
        error = kind(problem["detail"], code=problem["code"])
    except (ValueError, LookupError, TypeError):
        message = f"The answer, with status {status}, is not this release's. Check the URL."
        error = kind(message, code="bad_response")
    raise error
