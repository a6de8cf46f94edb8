"""Ranks the same lists with each contender, through the engine, and compares them in pairs."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from nextrank.engine.engine import Engine
from nextrank.engine.loading import load_engine
from nextrank.engine.request import Request, Spent
from nextrank.schema.cases import Case
from nextrank.schema.columns import Entries
from nextrank.settings import Settings

TOP = 10
CONFIDENCE = 0.99  # there are several comparisons, every night
SEED_NOISE = 0.01  # a smaller share of the rival's figure is no reason to refuse

Gains = NDArray[np.float64]  # NDCG, one per case


class Difference(NamedTuple):
    mean: float
    low: float
    high: float
    is_worse: bool


def measure(
    bundle: Path, backends: Sequence[str], cases: Sequence[Case], device: str
) -> dict[str, Gains]:
    engine = load_engine(Settings(bundle=bundle, enabled_backends=list(backends), device=device))
    with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has a loop running
        return thread.submit(asyncio.run, _measure(engine, backends, cases)).result()


def difference(ours: Gains, theirs: Gains, cases: Sequence[Case]) -> Difference:
    """A user's cases are one cluster."""
    names = [case.user_id or f"\0{place}" for place, case in enumerate(cases)]
    clusters = np.unique(np.array(names, object), return_inverse=True)[1]
    mean = float((ours - theirs).mean())
    residuals = np.bincount(clusters, ours - theirs - mean)
    error = np.sqrt(len(residuals) * residuals.var(ddof=1)) / len(cases)
    margin = float(error * stats.t.ppf((1 + CONFIDENCE) / 2, len(residuals) - 1))
    is_worse = bool(mean + margin < -SEED_NOISE * theirs.mean())
    return Difference(mean, mean - margin, mean + margin, is_worse)


async def _measure(
    engine: Engine, backends: Sequence[str], cases: Sequence[Case]
) -> dict[str, Gains]:
    gains = {backend: np.zeros(len(cases)) for backend in backends}
    try:
        for place, case in enumerate(cases):
            request = Request(Entries.of(case.history or []), Entries.of(case.retrieved))
            request.user_id, request.context = case.user_id, case.context
            request.time = request.time if case.time is None else case.time
            for backend in backends:
                request.backend = backend
                answer = await engine.rerank(request, Spent())
                gains[backend][place] = ndcg(answer.shown.ids, case)
    finally:
        await engine.close()
    return gains


def ndcg(ranked: list[str], case: Case) -> float:
    """Where a list was shown, clicks favour the model that ordered it.

    So only shown items are judged, and a click counts for more the further down it was made.
    """
    weights = dict.fromkeys(set(case.targets).intersection(ranked), 1.0)
    if case.shown is not None:
        places = {item: place for place, item in enumerate(case.shown)}
        ranked = [item for item in ranked if item in places]
        weights = {item: 1 / _discount(places[item]) for item in weights if item in places}
    found = sum(weights.get(item, 0) * _discount(place) for place, item in enumerate(ranked[:TOP]))
    return found / sum(map(_discount, range(min(len(weights), TOP)))) if found else 0.0


def _discount(place: int) -> float:
    return float(1 / np.log2(place + 2))
