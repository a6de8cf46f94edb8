"""OpenAI's Responses and Decisions routes."""

from typing import Any

import httpx2
import openai
import orjson
from pydantic import ValidationError

from nextrank.backends.hosted import failures
from nextrank.backends.hosted.client import ReplyT, VendorClient
from nextrank.backends.hosted.settings import HostedSettings, Vendor
from nextrank.errors import BackendError


class OpenAISettings(HostedSettings):
    disable_prompt_cache: bool = True

    def cache_fields(self) -> dict[str, Any]:
        """Writing to the cache costs a quarter more, and these prompts rarely repeat."""
        return {"prompt_cache_options": {"mode": "explicit"}} if self.disable_prompt_cache else {}


class OpenAIClient(VendorClient):
    vendor = Vendor("OpenAI", "OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1")

    def __init__(self, settings: HostedSettings, route: str) -> None:
        super().__init__(settings)
        self._route = route
        self._sdk = openai.AsyncOpenAI(
            api_key=self.key,
            base_url=self.base_url,
            timeout=None,
            max_retries=0,
            http_client=self.http,
        )

    async def send(self, body: dict[str, Any], reply: type[ReplyT]) -> ReplyT:
        # `create()` walks every choice in Python on the way out and back, and validates nothing.
        response = await self._sdk.post(
            self._route,
            cast_to=httpx2.Response,
            content=orjson.dumps(body),
            options={"security": {"bearer_auth": True}},
        )
        return reply.model_validate_json(response.content)

    def translate(self, error: Exception) -> BackendError | None:
        name = self.vendor.name
        if isinstance(error, openai.APIStatusError):
            return failures.status_failure(
                name,
                self.key_variable,
                error.status_code,
                error.code or error.type,
                error.response.headers,
            )
        if isinstance(error, openai.APIConnectionError | OSError):
            return failures.unreachable(name)
        return failures.malformed(name) if isinstance(error, ValidationError) else None
