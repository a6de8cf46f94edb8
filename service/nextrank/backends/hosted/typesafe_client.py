"""TypeSafe's System One route."""

from typing import Any

import typesafe_sdk as typesafe

from nextrank.backends.hosted import failures
from nextrank.backends.hosted.client import ReplyT, VendorClient
from nextrank.backends.hosted.settings import HostedSettings, Vendor
from nextrank.errors import BackendError


class TypeSafeClient(VendorClient):
    vendor = Vendor("TypeSafe", "TYPESAFE_API_KEY", "TYPESAFE_BASE_URL", "https://api.typesafe.ai")

    def __init__(self, settings: HostedSettings) -> None:
        super().__init__(settings)
        self._sdk = typesafe.AsyncTypeSafeClient(
            api_key=self.key,
            base_url=self.base_url.removesuffix("/v1"),  # the SDK adds it
            retry=typesafe.RetryPolicy(max_retries=0),
            http_client=self.http,
            compression=False,  # other servers of this format cannot read zstd
        )

    async def send(self, body: dict[str, Any], reply: type[ReplyT]) -> ReplyT:
        return await self._sdk.system_one(
            body["state"], body["questions"], model=body["model"], response_model=reply
        )

    def translate(self, error: Exception) -> BackendError | None:
        name = self.vendor.name
        if isinstance(error, typesafe.TypeSafeAPIResponseValidationError):
            return failures.malformed(name)
        if isinstance(error, typesafe.TypeSafeAPIError):
            return failures.status_failure(
                name, self.key_variable, error.status, _error_type(error.body), error.headers
            )
        return failures.unreachable(name) if isinstance(error, OSError) else None


def _error_type(body: object) -> object:
    match body:
        case {"detail": {"error_type": error_type}}:
            return error_type
    return None
