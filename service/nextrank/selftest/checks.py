"""Runs each path on the device and on the CPU, and compares the two."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers.utils.logging import disable_progress_bar

from nextrank.engine.trial import BackendCheck, failed
from nextrank.errors import NextrankError
from nextrank.numeric.arrays import Floats
from nextrank.reranker import Reranker
from nextrank.selftest.models import write_chat_model, write_encoder
from nextrank.selftest.shop import TITLES, train_shop
from nextrank.text.encoder import load_encoder
from nextrank.training.options import RECIPE_MODELS

EPOCHS = {"sasrec": 4, "fusion": 2, "dcnv2": 1, "lightgcn": 1}
SLOW_LEARNER = "dcnv2"  # it needs minutes to beat chance, so we check only that it runs
CHANCE_NDCG = 0.05  # what a random order of the shop's items scores
NDCG_GAP = 0.15  # devices draw different random numbers, so two trainings never match exactly
LEAST_COSINE = 0.97  # below 1, because a CPU embeds in 8 bits
SCORE_GAPS = {"float32": 1e-3, "bfloat16": 0.2}  # as a share of the highest score


def try_device(device: torch.device) -> Iterator[BackendCheck]:
    disable_progress_bar()
    checks: dict[str, Callable[[Path, str], str]] = {
        **{f"train {recipe}": partial(_training, recipe) for recipe in RECIPE_MODELS},
        "embed": _embedding,
        **{kind: partial(_language_model, kind) for kind in ("pointwise", "listwise")},
    }
    for name, check in checks.items():
        with tempfile.TemporaryDirectory(prefix="nextrank-check-") as folder:
            try:
                yield BackendCheck(name, True, check(Path(folder), str(device)))
            except Exception as error:
                yield failed(name, error)


def _training(recipe: str, folder: Path, device: str) -> str:
    figures, seconds = {}, {}
    for where in dict.fromkeys(["cpu", device]):  # the CPU goes first, and pays for compiling
        started = perf_counter()
        options = {"recipe": recipe, "device": where, "encoder": "none", "epochs": EPOCHS}
        figures[where] = train_shop(folder / "bundle", **options)["sasrec"]["models"]
        seconds[where] = perf_counter() - started
    facts = []
    for model in RECIPE_MODELS[recipe]:
        if model == SLOW_LEARNER:
            facts.append(f"{model} ran")
            continue
        ours, cpus = (figures[where][model]["ndcg_at_10"] for where in (device, "cpu"))
        facts.append(f"{model} {ours:.2f}" + ("" if device == "cpu" else f" (CPU {cpus:.2f})"))
        if not (ours > 2 * CHANCE_NDCG and abs(ours - cpus) <= NDCG_GAP):
            raise NextrankError(f"{model} has an NDCG@10 of {ours:.2f}, and {cpus:.2f} on the CPU.")
    return f"{seconds[device]:.1f} s, NDCG@10 {', '.join(facts)}"


def _embedding(folder: Path, device: str) -> str:
    embed = load_encoder(write_encoder(folder), device=device).embed
    embed(TITLES[:2])
    started = perf_counter()
    vectors = embed(TITLES)
    rate = len(TITLES) / (perf_counter() - started)
    plain = SentenceTransformer(str(folder), device="cpu").encode(TITLES, normalize_embeddings=True)
    cosine = np.vecdot(vectors, plain).min()
    if not cosine >= LEAST_COSINE:
        raise NextrankError(f"An embedding has a cosine of only {cosine:.3f} with the CPU's.")
    return f"{rate:,.0f} texts a second, least cosine with the CPU's {cosine:.3f}"


def _language_model(kind: str, folder: Path, device: str) -> str:
    model = write_chat_model(folder)
    # The reference uses another chunk size, so that the check compares something on a CPU too.
    expected, _ = _scores(kind, model=model, device="cpu", precision="float32", chunk_tokens=100)
    facts = []
    for precision, allowed in SCORE_GAPS.items():
        scores, speed = _scores(kind, model=model, device=device, precision=precision)
        gap = np.abs(scores - expected).max() / expected.max()
        if not gap <= allowed:
            raise NextrankError(f"In {precision}, scores differ from the CPU's by {gap:.1%}.")
        facts.append(f"{precision} {speed}, off by {gap:.0e}")
    return "; ".join(facts)


def _scores(kind: str, **settings: object) -> tuple[Floats, str]:
    items = [{"title": title} for title in TITLES[::2]]
    with Reranker.load(backends={kind: settings}, enabled_backends=[kind]) as reranker:
        for _ in range(2):  # the first warms the device up
            answer = reranker.rerank(history=items[:8], candidates=items[8:], cache=False)
    by_index = sorted(answer.results, key=lambda result: result.index)
    assert answer.usage is not None
    rate = answer.usage.input_tokens / answer.timing_ms.backend * 1000
    return np.array([result.score for result in by_index]), f"{rate:,.0f} tokens a second"
