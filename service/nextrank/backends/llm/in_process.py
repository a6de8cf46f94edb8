"""Runs prompts on a model in this process, encoding their prefix once."""

import logging
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from transformers import AutoModelForCausalLM
from transformers.utils.logging import disable_progress_bar

from nextrank.backends.base import Query
from nextrank.backends.llm.model import LabelModel
from nextrank.backends.llm.packing import Past, Piece
from nextrank.backends.llm.runner import Labels, Logits, Prompts, Runner, Tokens
from nextrank.backends.llm.settings import LLMSettings
from nextrank.backends.llm.worker import OUT_OF_MEMORY, Worker
from nextrank.backends.resources import Resources
from nextrank.errors import BackendError, ConfigError
from nextrank.numeric.devices import choose_device
from nextrank.text.hub import hub_is_silent

log = logging.getLogger(__name__)

CPU_CHUNK_TOKENS, GPU_CHUNK_TOKENS = 512, 4096


class InProcess(Runner):
    def __init__(self, settings: LLMSettings, resources: Resources) -> None:
        device = _device(settings.device or resources.device)
        dtype = choose_dtype(settings.precision, device)
        self.worker = resources.shared(
            worker_key(settings.model, device, dtype),
            lambda: Worker(_load(settings.model, device, dtype)),
        )
        usual_chunk = CPU_CHUNK_TOKENS if device.type == "cpu" else GPU_CHUNK_TOKENS
        self._chunk_tokens = settings.chunk_tokens or usual_chunk
        self.prefixes: LRUCache[Tokens, Past] = LRUCache(settings.prefix_cache_mb << 20, _bytes)
        self._resources = resources

    async def logits(self, prompts: Prompts, labels: Labels, query: Query) -> Logits:
        label_ids = list(labels.values())
        try:
            if self.worker.model.packs:
                return await self._packed(prompts, label_ids, query)
            pieces = (Piece((), [prompts.prefix + end], label_ids) for end in prompts.suffixes)
            return np.vstack([await self._run(piece, query) for piece in pieces])
        except BackendError as error:
            if error.code == OUT_OF_MEMORY:
                self.prefixes.clear()
            raise

    async def _packed(self, prompts: Prompts, labels: Sequence[int], query: Query) -> Logits:
        prefix = await self._prefix(prompts.prefix, query)
        rows = []
        for first, *others in _chunks(prompts.suffixes, self._chunk_tokens):
            # A run longer than a chunk comes alone, and is read a chunk at a time.
            last_start = (len(first) - 1) // self._chunk_tokens * self._chunk_tokens
            past = await self._extend(prefix, first[:last_start], query)
            rows.append(await self._run(Piece(past, [first[last_start:], *others], labels), query))
        return np.vstack(rows)

    async def _prefix(self, tokens: Tokens, query: Query) -> Past:
        if not query.cache:
            return await self._extend((), tokens, query)
        past = self.prefixes.get(tokens)
        self._resources.count_cache("prefix", int(past is not None), int(past is None))
        if past is None:
            past = await self._extend((), tokens, query)
            if 0 < _bytes(past) <= self.prefixes.maxsize:
                self.prefixes[tokens] = past
        return past

    async def _extend(self, past: Past, tokens: Tokens, query: Query) -> Past:
        for start in range(0, len(tokens), self._chunk_tokens):
            past = await self._run(Piece(past, [tokens[start : start + self._chunk_tokens]]), query)
        return past

    async def _run(self, piece: Piece, query: Query) -> Any:
        return await self.worker.run(piece, self._chunk_tokens, query.abandoned)

    def stalled_s(self) -> float:
        return self.worker.stalled_s()

    async def close(self) -> None:
        self.worker.close()
        self.prefixes.clear()


def worker_key(model: str, device: torch.device, dtype: torch.dtype) -> tuple[object, ...]:
    return "language model", model, device.type, device.index or 0, dtype


def _device(name: str) -> torch.device:
    if name == "auto":  # a language model gains from any accelerator, Apple's included
        name = str(torch.accelerator.current_accelerator(check_available=True) or name)
    return choose_device(name, cpu_will_do=False)


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        return torch.bfloat16 if device.type == "cuda" else torch.float32
    dtype: torch.dtype = getattr(torch, precision)
    return dtype


def _load(name: str, device: torch.device, dtype: torch.dtype) -> LabelModel:
    if not sys.stderr.isatty():
        disable_progress_bar()
    try:
        network = AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype, trust_remote_code=False, local_files_only=hub_is_silent(name)
        )
        model = LabelModel(network.to(device))
    except Exception as error:
        raise ConfigError(f"Cannot load the language model {name!r}: {error}") from error
    if not model.packs:
        log.warning("%s cannot share a prefix exactly, so each prompt will run whole.", name)
    return model


def _chunks(runs: Sequence[Tokens], budget: int) -> Iterator[list[Tokens]]:
    chunk: list[Tokens] = []
    size = 0
    for run in runs:
        if chunk and size + len(run) > budget:
            yield chunk
            chunk, size = [], 0
        chunk.append(run)
        size += len(run)
    yield chunk


def _bytes(past: Past) -> int:
    return sum(keys.nbytes + values.nbytes for keys, values in past)
