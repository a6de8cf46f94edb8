"""Provides an HTTP client that refuses replies over a set size."""

from contextlib import aclosing
from typing import Any

import httpx2

from nextrank.errors import BackendError

MAX_REPLY_BYTES = 4 << 20


class ReplyTooLargeError(BackendError):
    code = "reply_too_large"


class LimitedClient(httpx2.AsyncClient):
    """Limits a reply's size after decompression, in error replies too."""

    def __init__(self, server: str, max_reply_bytes: int, **options: Any) -> None:
        super().__init__(**options)
        self._server, self._limit = server, max_reply_bytes

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        content = bytearray()
        options["stream"] = True
        response = await super().send(request, **options)
        async with aclosing(response), aclosing(response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                content += chunk
                if len(content) > self._limit:
                    raise ReplyTooLargeError(
                        f"The reply from {self._server} is over the `max_reply_bytes` of "
                        f"{self._limit:,}. Check `base_url` and any gateway."
                    )
        response.headers.pop("content-encoding", None)
        return httpx2.Response(
            response.status_code, headers=response.headers, content=bytes(content), request=request
        )
