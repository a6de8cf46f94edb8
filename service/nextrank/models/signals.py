"""What `fusion` knows about each candidate. Training and serving both call this."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from nextrank.arrays import Arrays, Bools, Floats, Ints
from nextrank.models import neighbours
from nextrank.models.sasrec.model import MAX_LENGTH, SASRecModel
from nextrank.text import terms
from nextrank.text.recency import recency_weights
from nextrank.text.terms import Terms

COMPARED_ITEMS = 20
REMEMBERED_ITEMS = 1000
UNKNOWN = -1

SIMILARITIES = (
    *neighbours.KINDS,
    "taste",
    "meaning",
    "words.all",
    *(f"words.{edge}" for edge in terms.EDGES),
)
SUMMARIES = ("last", "previous", "short", "long", "mean", "max")
ITEM_STATISTICS = ("popularity.all", "popularity.late", "popularity.position", "new.flag")
# The part before the first dot is the signal that `explain` names.
FEATURES = (
    *(f"{similarity}.{summary}" for similarity in SIMILARITIES for summary in SUMMARIES),
    *ITEM_STATISTICS,
    "sequence.odds",
    "sequence.standardised",
    "sequence.text",
    "meaning.typical",
    "repeat.count",
    "repeat.recency",
    "user.events",
    "user.last_popularity",
    "user.confidence",
)


@dataclass(frozen=True)
class Lineup:
    """The newest `history_size` history items, followed by the candidates."""

    history_size: int
    rows: Ints  # UNKNOWN for an item without training events
    embeddings: Floats  # no columns where the bundle has no encoder
    terms: Terms
    history_ids: Sequence[Hashable]  # the whole history
    candidate_ids: Sequence[Hashable]

    def without(self, place: int) -> "Lineup":
        """Leaves out a history item, counted back from the newest, which is -1."""
        history_ids = list(self.history_ids)
        del history_ids[place]
        kept = np.arange(len(self.rows)) != self.history_size + place
        arrays = self.rows[kept], self.embeddings[kept], self.terms[kept]
        return Lineup(self.history_size - 1, *arrays, history_ids, self.candidate_ids)


class Signals:
    def __init__(self, arrays: Arrays, sasrec: SASRecModel) -> None:
        self._arrays = arrays
        self._sasrec = sasrec
        self._neighbours = neighbours.Neighbours(arrays)

    def features(self, lineup: Lineup) -> Floats:
        """[FEATURES, candidates]. No candidate's features depend on another candidate."""
        size = lineup.history_size
        skipped = max(size - COMPARED_ITEMS, 0)
        # The last row of these tables, which UNKNOWN selects, stands for a new item.
        statistics = self._arrays["statistics"].take(lineup.rows, axis=0)
        similarities = self._similarities(lineup, skipped, statistics[:, 0])
        summaries = np.concatenate(
            [_summary_weights(size - skipped) @ similarities, similarities.max(1, keepdims=True)], 1
        )
        summaries[: len(neighbours.KINDS)] **= 0.5  # counts have a long tail
        sequence, confidence = self._sequence(lineup)

        features = np.empty((len(FEATURES), len(lineup.rows) - size), np.float32)
        first = len(SIMILARITIES) * len(SUMMARIES)
        features[:first] = summaries.reshape(first, -1)
        others = (
            *statistics[size:].T,
            *sequence,
            lineup.embeddings[size:] @ self._arrays["mean_embedding"],
            *_repeats(lineup),
            np.log(min(len(lineup.history_ids), REMEMBERED_ITEMS)),
            statistics[size - 1, 0],
            confidence,
        )
        for row, values in zip(features[first:], others, strict=True):
            row[:] = values
        return features

    def _similarities(self, lineup: Lineup, skipped: int, log_counts: Floats) -> Floats:
        """[SIMILARITIES, history, candidates]."""
        size = lineup.history_size
        history, candidates = slice(skipped, size), slice(size, None)
        words = terms.words(lineup.terms[skipped:])
        weights = terms.look_up_idf(self._arrays["idf"], words)
        taste = self._arrays["taste"].take(lineup.rows, axis=0)
        damping = (np.exp(log_counts) + 2) ** -0.5
        counts = self._neighbours.counts(lineup.rows[history], lineup.rows[candidates])
        return np.concatenate(
            [
                counts * (damping[history, None] * damping[candidates]),
                (taste[history] @ taste[candidates].T)[None],
                (lineup.embeddings[history] @ lineup.embeddings[candidates].T)[None],
                terms.cosine(words, weights, size - skipped)[None],
                terms.same_edges(lineup.terms[skipped:], size - skipped),
            ]
        )

    def _sequence(self, lineup: Lineup) -> tuple[list[Floats], float]:
        """SASRec's scores, set against its scores for a fixed sample of popular items."""
        size, weights = lineup.history_size, self._sasrec.weights
        vectors = self._sasrec.items.take(lineup.rows, axis=0)
        new = lineup.rows == UNKNOWN
        if new.any():
            vectors[new] = self._sasrec.linear(lineup.embeddings[new], "from_text")
        user = self._sasrec.user_from_vectors(vectors[:size][-MAX_LENGTH:])
        scores, reference = vectors[size:] @ user, self._arrays["reference"] @ user
        by_text = lineup.embeddings[size:] @ (weights["from_text.weight"] @ user)
        by_text += weights["from_text.bias"] @ user

        mean = reference.sum() / len(reference)
        reference -= mean
        spread = (float(reference @ reference) / len(reference)) ** 0.5 + 0.1
        peak = reference.max()
        level = mean + peak + np.log(np.exp(reference - peak).sum() / len(reference))
        return [scores - level, (scores - mean) / spread, by_text - level], spread


def repeated(features: Floats) -> Bools:
    """Which candidates the user already has."""
    found: Bools = features[FEATURES.index("repeat.count")] > 0
    return found


def _repeats(lineup: Lineup) -> Floats:
    """How often, and how lately, each candidate is in the history."""
    found = np.zeros((2, len(lineup.candidate_ids)), np.float32)
    newest_first = list(reversed(lineup.history_ids[-REMEMBERED_ITEMS:]))
    seen = set(newest_first)
    if not seen.isdisjoint(lineup.candidate_ids):
        for place, key in enumerate(lineup.candidate_ids):
            if key in seen:
                found[:, place] = (
                    np.log1p(newest_first.count(key)),
                    1 / (1 + newest_first.index(key)),
                )
    return found


@cache
def _summary_weights(size: int) -> Floats:
    """Every one of SUMMARIES but the maximum."""
    single = np.eye(size, dtype=np.float32)
    decayed = [recency_weights(size, decay) for decay in (0.5, 0.85, 1.0)]
    return np.stack([single[-1], single[max(size - 2, 0)], *decayed])
