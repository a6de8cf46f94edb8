"""Measures how a candidate's text matches the query, and how often people chose it after that."""

import math
from typing import NamedTuple

from nextrank.features.group import Past, Signal, fill
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats
from nextrank.numeric.compiled import leaf
from nextrank.numeric.vectors import dot
from nextrank.text.matching import MATCHES
from nextrank.text.queries import MEANING_WEIGHT, MEASURES, WEIGHTS

MEASURED = (*(f"query.{name}" for name in MEASURES[:-2]), "hit.place", "hit.score")
TEXT_SLOPE = 0.7  # a text's log number of imaginary choices grows by this much of its relevance
SPANS = ("short.share", "short.count", "long.share", "long.count")


def relevance_prior(strength: float) -> dict[str, float]:
    """Return the log odds of each feature, where `strength` scales those of text and choices."""
    prior = dict(zip(MEASURED, WEIGHTS.tolist(), strict=True))
    scaled = {name: prior[name] for name in MEASURED[: len(MATCHES)]}
    scaled |= {"query.meaning": MEANING_WEIGHT, "chosen.lift": 1 / TEXT_SLOPE}
    return prior | {name: strength * weight for name, weight in scaled.items()}


class QueryText(NamedTuple):
    least_cosine: float = -1.0

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        signals = [
            Signal("query", MEASURES[:-2], "Its text or its id matches the query."),
            Signal("hit", MEASURES[-2:], "Its place and score among your search engine's hits."),
            Signal("query", ("meaning",)),
        ]
        return signals if layout.reads_query else []

    @classmethod
    def fit(cls, past: Past) -> "QueryText":
        return cls()

    def compute(self, lineup: Lineup, out: Floats) -> None:
        measures = lineup.query.measures
        for c in range(measures.shape[1]):
            for row in range(len(measures)):
                out[row, c] = measures[row, c]
            out[-1, c] = max(_cosine(lineup, c), self.least_cosine)


class QueryChoices(NamedTuple):
    """A text that matches counts as some imaginary choices, and `lift` is what real ones add.

    So text decides for a new query, and gives way as people choose. The numbers were chosen on
    best-buy's earlier clicks.
    """

    match_weights: tuple[float, ...] = tuple(WEIGHTS[: len(MATCHES)].tolist())
    meaning_weight: float = MEANING_WEIGHT
    one_choice_at: float = 18.0  # the relevance that is worth one choice
    text_slope: float = TEXT_SLOPE
    count_weights: tuple[float, ...] = (1.0, 0.15, 0.3, 0.04)  # of the rows of `Followed.counts`
    choices_of_doubt: float = 2.0

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        parts = (*SPANS, *(f"alike.{span}" for span in SPANS), "lift")
        signals = [
            Signal("known_query", ("short", "long", "alike.short", "alike.long", "nearest")),
            Signal("chosen", parts, "People chose it after this query, or after similar ones."),
        ]
        return signals if layout.reads_query else []

    @classmethod
    def fit(cls, past: Past) -> "QueryChoices":
        return cls()

    def compute(self, lineup: Lineup, out: Floats) -> None:
        measures, _, counts, totals = lineup.query
        for row in range(len(totals)):
            fill(out[row], math.log1p(totals[row]))
        parts = out[len(totals) :]
        for c in range(counts.shape[1]):
            chosen = 0.0
            for row in range(len(counts)):
                if counts[row, c]:
                    chosen += self.count_weights[row] * counts[row, c]
                    parts[2 * row, c] = counts[row, c] / (totals[row] + self.choices_of_doubt)
                    parts[2 * row + 1, c] = math.log1p(counts[row, c])
            if chosen:
                relevance = self.meaning_weight * _cosine(lineup, c) - self.one_choice_at
                for row in range(len(self.match_weights)):
                    relevance += self.match_weights[row] * measures[row, c]
                out[-1, c] = math.log1p(chosen / math.exp(self.text_slope * relevance))


@leaf
def _cosine(lineup: Lineup, c: int) -> float:
    embedding, rows = lineup.query.embedding, lineup.embeddings
    place = rows.places[lineup.window + c]
    return float(dot(embedding, (rows.table if place >= 0 else rows.others)[place]))
