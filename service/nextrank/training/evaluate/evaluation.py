"""Measures the models and the simple rules on cases that they have not learned from."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextrank.fusion.model import FusionModel
from nextrank.models import simple
from nextrank.models.id_model import IdModel
from nextrank.schema.activity import Activity
from nextrank.schema.moment import Moment
from nextrank.schema.subject import Kind
from nextrank.training.evaluate.figures import LIVE
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.replay import Feed

GAINS = 1 / np.log2(np.arange(10) + 2)


class Question(NamedTuple):
    moment: Moment
    targets: Collection[str]
    user: int | None = None
    kind: Kind | None = "rerank"
    query: str | None = None  # as it was typed


Scorer = Callable[[Question], NDArray[np.floating[Any]]]


def scorers(
    corpus: Corpus,
    models: Mapping[str, IdModel],
    fusion: FusionModel | None,
    frozen: Activity,
    live: Feed | None,
) -> dict[str, Scorer]:
    """Return a scorer for each rule and model. With `live`, questions must come oldest first."""
    found: dict[str, Scorer] = {
        "buy-again": lambda question: simple.buy_again(question.moment, corpus.target_types),
        "recent": lambda question: simple.recent(_liked(question.moment, corpus)),
    }
    feeds: dict[str, Callable[[float], Activity]] = {"": lambda time: frozen}
    if live:
        feeds[LIVE] = live.before
        found |= {f"trending{name}": _trending(feed) for name, feed in feeds.items()}
    found |= {name: _by_id(model, corpus) for name, model in models.items()}
    if fusion:
        used = feeds if fusion.layout.reads_counters else {"": feeds[""]}
        found |= {f"fusion{name}": _fused(fusion, corpus, feed) for name, feed in used.items()}
    return found


def quality(scorers: Mapping[str, Scorer], questions: Iterable[Question]) -> dict[str, Any]:
    """Return each scorer's mean figures. Only `retrieved_` ones ignore unretrieved targets."""
    totals: defaultdict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(3))
    asked = covered = 0
    for question in questions:
        asked += 1
        hits = np.array([name in question.targets for name in question.moment.candidates.ids])
        if not hits.any():
            continue
        covered += 1
        ideals = GAINS[: len(question.targets)].sum(), GAINS[: hits.sum()].sum()
        for name, score in scorers.items():
            top = hits[np.argsort(-score(question), kind="stable")[:10]]
            gain = top @ GAINS[: len(top)]
            totals[name] += gain / ideals[0], gain / ideals[1], top.any()
    return {
        "users": asked,
        "models": {
            name: {
                "ndcg_at_10": float(totals[name][0] / asked),
                "hr_at_10": float(totals[name][2] / asked),
                "coverage": covered / asked,
                "retrieved_ndcg_at_10": float(totals[name][1] / max(covered, 1)),
            }
            for name in scorers
        },
    }


def as_retrieved(question: Question) -> NDArray[np.float64]:
    return np.zeros(len(question.moment.candidates))


def _trending(feed: Callable[[float], Activity]) -> Scorer:
    return lambda question: simple.trending(question.moment, feed(question.moment.time))


def _fused(model: FusionModel, corpus: Corpus, feed: Callable[[float], Activity]) -> Scorer:
    def score(question: Question) -> NDArray[np.float32]:
        moment = question.moment
        lineup = model.lineup(moment, feed(moment.time), corpus.text.rows)
        return model.for_kind(question.kind).logits(lineup)

    return score


def _liked(moment: Moment, corpus: Corpus) -> Moment:
    """Return the moment without returns and dislikes, which only `fusion` can read."""
    if not (moment.history_types and (negatives := corpus.meanings.negatives)):
        return moment
    return moment.with_history(np.flatnonzero([t not in negatives for t in moment.history_types]))


def _by_id(model: IdModel, corpus: Corpus) -> Scorer:
    """Return a scorer that ranks as serving does, with items unknown to the model last."""

    def score(question: Question) -> NDArray[np.float64]:
        history, rows = (
            _liked(question.moment, corpus).history.rows,
            question.moment.candidates.rows,
        )
        history = history[(history >= 0) & (history < len(model.items))]
        known, values = (rows >= 0) & (rows < len(model.items)), np.full(len(rows), -np.inf)
        if len(history):
            values[known] = model.score(history, rows[known], question.user)
        return values

    return score
