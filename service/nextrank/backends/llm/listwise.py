"""Shows the model all candidates at once, and scores each by the chance of its label."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, product
from string import ascii_lowercase, ascii_uppercase

from pydantic import PositiveInt
from scipy.special import softmax

from nextrank.backends.base import Notice, Query, Scores, Traits
from nextrank.backends.item_text import render_to_fit
from nextrank.backends.llm.backend import LLMBackend
from nextrank.backends.llm.runner import Labels, Prompts, stop_if_abandoned
from nextrank.backends.llm.settings import LLMSettings
from nextrank.backends.resources import Resources
from nextrank.errors import ConfigError, RequestError
from nextrank.telemetry.usage import Usage

MOST_LABELS = 256  # the most that vLLM reports
LABEL_CHOICES = [
    *ascii_uppercase,
    *map("".join, product(ascii_uppercase, repeat=2)),
    *map("".join, product(ascii_lowercase, repeat=2)),
]


class ListwiseSettings(LLMSettings):
    concurrency: PositiveInt = 4  # each running request holds its whole prompt's keys and values
    system_template: str = (
        "You are a recommender. From a user's history and a list of candidate items, "
        "pick the one that the user will choose next."
    )
    user_template: str = (
        "The user's history, oldest first:\n{history}\n\n"
        "Candidates:\n{candidates}\n\n"
        "Which candidate is next? Answer with its label and nothing else."
    )


class Listwise(LLMBackend):
    Settings = ListwiseSettings
    slot = "candidates"

    def __init__(self, settings: ListwiseSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        self.traits = Traits(
            "choice_probability",
            "text",
            order_sensitive=True,
            max_candidates=len(self.labels),
            fallible=True,
        )

    def find_labels(self) -> Labels:
        labels = self.single_token_labels(LABEL_CHOICES)
        if not labels:
            raise ConfigError(
                f"Letters are not single tokens at the start of an answer from {self.model!r}. "
                "Try another `answer_prefix`."
            )
        return dict(islice(labels.items(), MOST_LABELS))

    async def score(self, query: Query) -> Scores:
        count = len(query.candidates)
        if count > len(self.labels):
            raise RequestError(
                f"This model has labels for {len(self.labels)} candidates, and got {count}.",
                code="too_many_candidates",
            )
        text, prompts, warnings = await asyncio.to_thread(self.prepare, query)
        labels = dict(islice(self.labels.items(), count))
        (logits,) = await self.runner.logits(prompts, labels, query)
        explanation = {"prompts": [text]} if query.explain else {}
        usage = Usage(prompts.token_count, 0)
        return Scores(softmax(logits), warnings, usage, explanation=explanation)

    def prepare(self, query: Query) -> tuple[str, Prompts, list[Notice]]:
        encode = lru_cache(1)(self._encode)  # the last attempt is the one that fits

        def count_tokens(history_lines: Sequence[str], lines: Sequence[str]) -> int:
            stop_if_abandoned(query)
            return encode(tuple(history_lines), tuple(lines))[1].token_count

        history, lines, warnings = render_to_fit(query, self.settings, count_tokens, self.budget)
        return *encode(tuple(history), tuple(lines)), warnings

    def _encode(self, history_lines: Sequence[str], lines: Sequence[str]) -> tuple[str, Prompts]:
        pairs = zip(self.labels, self.tokenizer.defuse(lines), strict=False)
        listing = "\n".join(f"{label}. {line}" for label, line in pairs)
        # The empty listing makes the prefix end where the candidates start.
        head, tails = self.write(self.tokenizer.defuse(history_lines), ["", listing])
        encoded = self.tokenizer.encode_after(head, tails)
        return head + tails[1], Prompts(encoded.prefix, encoded.suffixes[1:])
