"""Runs prompts on a vLLM or llama.cpp server, sent as token ids so that it adds nothing."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import httpx2
import numpy as np

from nextrank.backends.base import Query
from nextrank.backends.limited_http import LimitedClient
from nextrank.backends.llm.runner import Labels, Logits, Prompts, Runner, stop_if_abandoned
from nextrank.backends.llm.settings import LLMSettings
from nextrank.errors import BackendError, NextrankError, RequestError

TIMEOUT = httpx2.Timeout(600, connect=5)
TRANSIENT = {408, 429, 500, 502, 503, 504}
TOO_LONG = ("exceed_context_size", "maximum context length", "maximum model length")
VLLM_BATCH = 64
LABEL_BIAS = 100  # lifts the labels above every other token, and leaves their differences alone
SMALLEST_PROBABILITY = 1e-45  # llama.cpp leaves out what rounds to zero in float32


class Remote(Runner):
    key_variable: ClassVar[str]
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, settings: LLMSettings) -> None:
        self._model, self._name = settings.model, settings.engine
        key = os.environ.get(self.key_variable, "").strip()
        self._client = LimitedClient(
            f"the {self._name} server",
            settings.max_reply_bytes,
            base_url=str(settings.base_url).rstrip("/").removesuffix("/v1"),
            headers=self.headers | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=TIMEOUT,
        )

    async def _post(self, path: str, body: dict[str, Any], query: Query) -> Any:
        stop_if_abandoned(query)
        try:
            response = await self._client.post(path, json={"model": self._model, **body})
        except httpx2.HTTPError as error:
            message = f"The {self._name} server did not answer: {type(error).__name__}."
            raise BackendError(message, transient=True) from error
        if not response.is_success:
            raise self._failure(response)
        with self._reading():
            return response.json()

    def _failure(self, response: httpx2.Response) -> NextrankError:
        """The body is not passed on, as it may quote the prompt."""
        status = response.status_code
        if status == 400 and any(words in response.text for words in TOO_LONG):
            return RequestError(
                f"The prompt is longer than the {self._name} server's context. "
                "Set `max_prompt_tokens` below that, and fields will be cut to fit.",
                code="input_too_long",
            )
        hints = {
            400: " Check that it knows the model by the name in `model`.",
            401: f" Check {self.key_variable}.",
            404: " Check `base_url` and `model`.",
        }
        wait = response.headers.get("retry-after", "")
        return BackendError(
            f"The {self._name} server answered {status}.{hints.get(status, '')}",
            transient=status in TRANSIENT,
            retry_after_s=float(wait) if wait.isdecimal() else None,
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            message = f"The {self._name} server's answer lacks the labels' probabilities."
            raise BackendError(f"{message} Check `engine` and the server's version.") from error

    async def close(self) -> None:
        await self._client.aclose()


class VLLM(Remote):
    key_variable = "VLLM_API_KEY"

    async def logits(self, prompts: Prompts, labels: Labels, query: Query) -> Logits:
        body = {
            "max_tokens": 1,
            "logprobs": 1,
            "logprob_token_ids": list(labels.values()),
            "return_tokens_as_token_ids": True,
        }
        if not query.cache:  # a salt of its own lets this request share its prefix with no other
            body["cache_salt"] = secrets.token_urlsafe(32)
        # The first prompt goes alone, so that the rest find the prefix in the server's cache.
        starts = [0, *range(1, len(prompts.suffixes), VLLM_BATCH)]
        rows = []
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            batch = [prompts.prefix + suffix for suffix in prompts.suffixes[start:end]]
            answer = await self._post("/v1/completions", {**body, "prompt": batch}, query)
            with self._reading():
                choices = {choice["index"]: choice for choice in answer["choices"]}
                for index in range(len(batch)):
                    found = choices[index]["logprobs"]["top_logprobs"][0]
                    rows.append([float(found[f"token_id:{token}"]) for token in labels.values()])
        return np.array(rows)


class LlamaCpp(Remote):
    key_variable = "LLAMA_API_KEY"
    # Its router promises to keep a connection and then closes it, losing the next prompt.
    headers: ClassVar[dict[str, str]] = {"Connection": "close"}

    async def logits(self, prompts: Prompts, labels: Labels, query: Query) -> Logits:
        body = {
            "n_predict": 1,
            "n_probs": len(labels),
            "logit_bias": [[token, LABEL_BIAS] for token in labels.values()],
            "post_sampling_probs": True,
            "samplers": ["temperature"],
            "temperature": 1,
            "cache_prompt": query.cache,
        }
        rows = []
        for suffix in prompts.suffixes:
            prompt = prompts.prefix + suffix
            answer = await self._post("/completion", {**body, "prompt": prompt}, query)
            with self._reading():
                rows.append(self._read(answer["completion_probabilities"][0]["top_probs"], labels))
                # Each of the server's slots has its own cache, and this one now holds the prefix.
                body |= {"cache_prompt": True, "id_slot": answer["id_slot"]}
        return np.array([np.log(np.maximum(row, SMALLEST_PROBABILITY)) for row in rows])

    def _read(self, top: list[dict[str, Any]], labels: Labels) -> list[float]:
        found = {entry["id"]: entry for entry in top}
        pairs = [(label, found.get(token)) for label, token in labels.items()]
        if any(entry and entry["token"].strip() != label for label, entry in pairs):
            raise BackendError(f"The llama.cpp server's tokenizer is not that of {self._model!r}.")
        chances = [float(entry["prob"]) if entry else 0.0 for _, entry in pairs]
        if not sum(chances) > 0.99:
            raise ValueError("the labels were not favoured")
        return chances
