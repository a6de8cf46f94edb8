"""The plain way to score, one whole prompt at a time, and queries to compare it on."""

import asyncio
import random
from functools import cache

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from nextrank.backends.base import Query
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemText

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = ["USB", "hub", "cable", "mug", "lamp", "tent", "stove.", "4K", "naïve", "日本", "(2)"]


@cache
def tokenizer_of(model):
    return AutoTokenizer.from_pretrained(model)


@cache
def network_of(model):
    return AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)


def tokens_of(model, text):
    return tokenizer_of(model).encode(text, add_special_tokens=False)


def label_chances(model, tokens, label_ids):
    with torch.inference_mode():
        logits = network_of(model)(torch.tensor([tokens]), logits_to_keep=1).logits
    return logits[0, -1, label_ids].softmax(0).numpy()


def pointwise(model, prompts):
    digits = tokenizer_of(model).convert_tokens_to_ids(["0", "1"])
    return np.array([label_chances(model, tokens_of(model, p), digits)[1] for p in prompts])


def listwise(model, prompt):
    lines = prompt.split("Candidates:\n")[1].split("\n\n")[0].splitlines()
    labels = tokenizer_of(model).convert_tokens_to_ids([line.split(".")[0] for line in lines])
    return label_chances(model, tokens_of(model, prompt), labels)


def query(history, candidates, **options):
    def items(texts):
        texts = [ItemText(text) if isinstance(text, str) else text for text in texts]
        return Catalog().items(Entries([*map(str, range(len(texts)))], dict(enumerate(texts))))

    return Query(
        items(history),
        items(candidates),
        np.full(len(history), np.nan),
        **{"explain": True, **options},
    )


def titles(count, seed=0, most_words=12):
    rng = random.Random(seed)
    return [
        " ".join([*rng.choices(WORDS, k=rng.randint(1, most_words)), str(number)])
        for number in range(count)
    ]


def score(backend, history, candidates, **options):
    return asyncio.run(backend.score(query(history, candidates, **options)))


def score_remotely(backend, history, candidates, **options):
    """Closes the backend too, as its connections belong to one event loop."""

    async def once():
        try:
            return await backend.score(query(history, candidates, **options))
        finally:
            await backend.close()

    return asyncio.run(once())
