"""One attempt at one vendor, through that vendor's SDK."""

import asyncio
import logging
from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeVar

import httpx2
from pydantic import BaseModel, ConfigDict

from nextrank.backends.hosted import failures
from nextrank.backends.hosted.settings import HostedSettings, Vendor, read_base_url, read_key
from nextrank.backends.limited_http import LimitedClient, ReplyTooLargeError
from nextrank.errors import BackendError

# These can log bodies, headers and URLs, and an environment variable can switch them on.
SDK_LOGGERS = ("typesafe_sdk", "openai", "httpx2", "httpcore2")
KEEP_ALIVE_S = 30


class Wire(BaseModel):
    """The part of a reply that we read. Other fields are ignored."""

    model_config = ConfigDict(strict=True)


class Tokens(Wire):
    input_tokens: int | None = None
    output_tokens: int | None = None


class VendorReply(Wire):
    model: str | None = None
    usage: Tokens | None = None


ReplyT = TypeVar("ReplyT", bound=VendorReply)


class VendorClient(ABC):
    vendor: ClassVar[Vendor]

    def __init__(self, settings: HostedSettings) -> None:
        self.key_variable = settings.api_key_env or self.vendor.key_variable
        self.key = read_key(self.key_variable)
        self.base_url = read_base_url(settings, self.vendor)
        self.timeout_s = settings.timeout_s
        for name in SDK_LOGGERS:
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self.http = LimitedClient(
            self.vendor.name,
            settings.max_reply_bytes,
            timeout=None,
            # The engine bounds the calls in flight, so the pool adds no queue of its own.
            limits=httpx2.Limits(
                max_connections=None,
                max_keepalive_connections=settings.concurrency * settings.permutations,
                keepalive_expiry=KEEP_ALIVE_S,
            ),
        )

    @abstractmethod
    async def send(self, body: dict[str, Any], reply: type[ReplyT]) -> ReplyT: ...

    @abstractmethod
    def translate(self, error: Exception) -> BackendError | None:
        """Our error for one of the SDK's, or None for one that it does not know."""

    async def ask(self, body: dict[str, Any], reply: type[ReplyT]) -> ReplyT:
        try:
            # The SDKs time each read, which a vendor that trickles bytes would never trip.
            async with asyncio.timeout(self.timeout_s):
                return await self.send(body, reply)
        except TimeoutError:
            failure = failures.timed_out(self.vendor.name, self.timeout_s)
        except Exception as error:
            failure = self._as_ours(error)
        # Raised out here, so that it has no `__context__` holding the vendor's body.
        raise failure

    def _as_ours(self, error: Exception) -> BackendError:
        for raised in (error, error.__cause__):  # an SDK may wrap what its HTTP client raises
            if isinstance(raised, ReplyTooLargeError):
                return ReplyTooLargeError(str(raised))
        return self.translate(error) or BackendError(
            f"The call to {self.vendor.name} failed with {type(error).__name__}."
        )

    async def close(self) -> None:
        await self.http.aclose()
