"""The steps that all hosted backends share: render, ask, distrust, bill."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Generic

import numpy as np

from nextrank.backends.base import Backend, Notice, Query, Scores, Traits
from nextrank.backends.hosted.client import ReplyT, VendorClient, VendorReply
from nextrank.backends.hosted.failures import PromptTooLongError
from nextrank.backends.hosted.settings import HostedSettings, Prices
from nextrank.backends.hosted.tokens import estimate_tokens
from nextrank.backends.item_text import render_to_fit
from nextrank.backends.resources import Resources
from nextrank.errors import BackendError, RequestError
from nextrank.schema.answers import ScoreType
from nextrank.telemetry.usage import Usage

MODEL_NAME = re.compile(r"[\w.:/@+-]{1,100}", re.ASCII)
TOKENS_AROUND_ITEM = 8  # its label, and what the vendor wraps it in
TOKENS_AROUND_PROMPT = 400
SECOND_TRY_SHARE = 0.7  # of a prompt that the vendor found too long
MOST_TOKENS = 10_000_000  # ten times any model's context; a larger count is not believed


class HostedBackend(Backend, Generic[ReplyT]):
    score_type: ClassVar[ScoreType]
    list_prices: ClassVar[Mapping[str, Prices]]
    reply_type: type[ReplyT]
    settings: HostedSettings
    reads_cart = reads_search = True

    def __init__(
        self, settings: HostedSettings, resources: Resources, client: VendorClient, wording: str
    ) -> None:
        """`wording` is all that the prompt holds besides the items."""
        super().__init__(settings, resources)
        self.model = settings.model
        self.traits = Traits(
            self.score_type,
            needs="text",
            order_sensitive=True,
            max_candidates=settings.max_candidates,
            fallible=True,
        )
        self.vendor = client.vendor.name
        self._client = client
        self._prices = settings.prices or self.list_prices.get(settings.model)
        self._fixed_tokens = TOKENS_AROUND_PROMPT + estimate_tokens(wording)

    @abstractmethod
    def request_body(self, history: list[str], candidates: list[str]) -> dict[str, Any]: ...

    @abstractmethod
    def read(self, reply: ReplyT, count: int) -> Scores:
        """The scores of the `count` candidates; raises BackendError if the reply has none."""

    async def score(self, query: Query) -> Scores:
        count = len(query.candidates)
        if count == 1:
            return Scores(np.ones(1), usage=Usage(0, 0, 0.0))
        reply, notices = await self._ask(query)
        usage = self._usage(reply)
        try:
            scores = self.read(reply, count)
        except BackendError as error:
            error.usage = usage
            raise
        model = reply.model if reply.model and MODEL_NAME.fullmatch(reply.model) else None
        return Scores(scores.values, [*notices, *scores.warnings], usage, model)

    async def _ask(self, query: Query) -> tuple[ReplyT, list[Notice]]:
        """Our count is an estimate, so a prompt that the vendor finds too long is cut once more."""
        budget = self.settings.max_prompt_tokens
        body, notices, tokens = await asyncio.to_thread(self._prepare, query, budget)
        try:
            return await self._client.ask(body, self.reply_type), notices
        except PromptTooLongError as error:
            too_long = error
        with suppress(RequestError):  # it cannot be cut that far
            budget = int(tokens * SECOND_TRY_SHARE)
            body, notices, _ = await asyncio.to_thread(self._prepare, query, budget)
            return await self._client.ask(body, self.reply_type), notices
        raise too_long

    def _prepare(self, query: Query, budget: int) -> tuple[dict[str, Any], list[Notice], int]:
        history, lines, notices = render_to_fit(query, self.settings, self._count_tokens, budget)
        return self.request_body(history, lines), notices, self._count_tokens(history, lines)

    def _count_tokens(self, history: Sequence[str], candidates: Sequence[str]) -> int:
        lines = [*history, *candidates]
        around = self._fixed_tokens + TOKENS_AROUND_ITEM * len(lines)
        return around + estimate_tokens("".join(lines))

    def _usage(self, reply: VendorReply) -> Usage | None:
        if reply.usage is None or reply.usage.input_tokens is None:
            return None
        tokens = reply.usage.input_tokens, reply.usage.output_tokens or 0
        if not all(0 <= count <= MOST_TOKENS for count in tokens):
            return None
        return Usage(*tokens, self._prices.cost_usd(*tokens) if self._prices else None)

    async def close(self) -> None:
        await self._client.close()
