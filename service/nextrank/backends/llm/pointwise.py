"""Asks the model about each candidate on its own, and scores it by the chance of a yes."""

import asyncio
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt
from scipy.special import softmax

from nextrank.backends import item_text
from nextrank.backends.base import Notice, Query, Scores, Traits
from nextrank.backends.llm.backend import LLMBackend
from nextrank.backends.llm.runner import Labels, Prompts, stop_if_abandoned
from nextrank.backends.llm.settings import LLMSettings
from nextrank.errors import ConfigError
from nextrank.schema.items import ItemText
from nextrank.telemetry.usage import Usage

# Tokenized beside the real candidates, so that the prefix ends in the same place whichever
# candidates come with a history, and the cache finds it again.
STAND_IN = "Title:"


class PointwiseSettings(LLMSettings):
    concurrency: PositiveInt = 8
    system_template: str = (
        "You are a recommender. Judge whether the user will choose the candidate item next."
    )
    # Whatever follows the candidate is computed once for each of them, so it is kept short.
    user_template: str = (
        "The user's history, oldest first:\n{history}\n\n"
        "Candidate:\n{candidate}\n\n"
        "Is it next? Answer 1 for yes or 0 for no."
    )


@dataclass(frozen=True)
class PrefixGroup:
    """Candidates whose fields were cut to the same length, and so share a prefix."""

    places: list[int]
    head: str
    tails: list[str]
    prompts: Prompts


class Pointwise(LLMBackend):
    Settings = PointwiseSettings
    traits = Traits("probability", "text", fallible=True)
    slot = "candidate"

    def find_labels(self) -> Labels:
        if labels := self.single_token_labels("01"):
            return labels
        raise ConfigError(
            f"0 and 1 are not single tokens at the start of an answer from {self.model!r}. "
            'Try `answer_prefix = "Answer:"`.'
        )

    async def score(self, query: Query) -> Scores:
        groups, warnings = await asyncio.to_thread(self.prepare, query)
        values = np.empty(len(query.candidates))
        texts: dict[int, str] = {}
        tokens = 0
        for group in groups:
            # Sorted and distinct, so that not even rounding depends on the candidates' order.
            suffixes = group.prompts.suffixes
            distinct = Prompts(group.prompts.prefix, sorted(set(suffixes)))
            logits = await self.runner.logits(distinct, self.labels, query)
            chances = dict(zip(distinct.suffixes, softmax(logits, axis=1)[:, 1], strict=True))
            values[group.places] = [chances[suffix] for suffix in suffixes]
            tokens += distinct.token_count
            if query.explain:
                texts.update(zip(group.places, (group.head + t for t in group.tails), strict=True))
        explained = {"prompts": [texts[place] for place in sorted(texts)]} if texts else {}
        return Scores(values, warnings, Usage(tokens, 0), per_candidate=explained)

    def prepare(self, query: Query) -> tuple[list[PrefixGroup], list[Notice]]:
        """Each prompt is cut only as far as it needs, so no candidate changes another's score."""
        history = item_text.recent_history(query, self.settings)
        waiting = {place: item.text for place, item in enumerate(query.candidates)}
        groups = []
        for limit in item_text.field_limits([*history, *waiting.values()], self.settings):
            stop_if_abandoned(query)
            group, longest = self._those_that_fit(query, history, waiting, limit)
            if group.places:
                groups.append(group)
            if longest <= self.budget:
                chars = item_text.longest_field([*history, *waiting.values()], self.settings)
                return groups, item_text.cut_warnings(chars, limit)
            for place in group.places:
                del waiting[place]
        advice = "Lower `history_items` or raise `max_prompt_tokens`."
        raise item_text.too_long(longest, self.budget, advice)

    def _those_that_fit(
        self, query: Query, history: list[ItemText], candidates: dict[int, ItemText], limit: int
    ) -> tuple[PrefixGroup, int]:
        """Also gives the longest prompt's length, whether it fits or not."""
        texts = [*history, *candidates.values()]
        chars = self.settings.description_chars
        lines = [item_text.render_item(text, chars, limit) for text in texts]
        lines[: len(history)] = item_text.labelled(lines[: len(history)], query)
        lines = self.tokenizer.defuse(lines)
        head, tails = self.write(lines[: len(history)], [*lines[len(history) :], STAND_IN])
        encoded = self.tokenizer.encode_after(head, tails)
        lengths = [len(encoded.prefix) + len(suffix) for suffix in encoded.suffixes[:-1]]
        fit = [i for i, length in enumerate(lengths) if length <= self.budget]
        places = list(candidates)
        prompts = Prompts(encoded.prefix, [encoded.suffixes[i] for i in fit])
        return PrefixGroup([places[i] for i in fit], head, [tails[i] for i in fit], prompts), max(
            lengths
        )
