"""Computes the gate's statistics: NDCG, paired differences and the overlap of two rankings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from nextrank.schema.cases import Case

TOP = 10
CONFIDENCE = 0.99  # high, because every nightly run makes several comparisons
SEED_NOISE = 0.01  # losing less than this share of the rival's figure is no reason to refuse

Gains = NDArray[np.float64]  # NDCG, one per case


class Difference(NamedTuple):
    """A difference is one ranker's lead over another, with its confidence interval."""

    mean: float
    low: float
    high: float
    rival: float  # the other's own figure

    def is_worse(self, by_share: float = SEED_NOISE) -> bool:
        """Say whether the ranker is shown to lose more than this share of the rival's figure."""
        return self.high < -by_share * self.rival

    def holds_up(self, within_share: float) -> bool:
        """Say whether the ranker is shown to lose less than this share of the rival's figure."""
        return self.low >= -within_share * self.rival

    def __str__(self) -> str:
        return f"{self.mean:+.4f} [{self.low:+.4f}, {self.high:+.4f}]"


def difference(ours: Gains, theirs: Gains, cases: Sequence[Case]) -> Difference:
    """Return the paired difference of two rankers, treating a user's cases as one cluster."""
    names = [case.user_id or case.anonymous_id or f"\0{place}" for place, case in enumerate(cases)]
    clusters = np.unique(np.array(names, object), return_inverse=True)[1]
    mean = float((ours - theirs).mean())
    residuals = np.bincount(clusters, ours - theirs - mean)
    error = np.sqrt(len(residuals) * residuals.var(ddof=1)) / len(cases)
    margin = float(error * stats.t.ppf((1 + CONFIDENCE) / 2, len(residuals) - 1))
    return Difference(mean, mean - margin, mean + margin, float(theirs.mean()))


def ndcg(ranked: list[str], case: Case) -> float:
    """Score a ranking, leaving out the items that a rule pinned.

    Where a list was shown, clicks favour the model that ordered it. So only shown items are
    judged, and a click counts for more the further down it was made.
    """
    ranked = [item for item in ranked if item not in case.pinned] if case.pinned else ranked
    weights = dict.fromkeys(case.chosen() if case.retrieved else case.targets, 1.0)
    if case.shown is not None:
        places = {item: place for place, item in enumerate(case.shown)}
        ranked = [item for item in ranked if item in places]
        weights = {item: 1 / _discount(places[item]) for item in weights}
    found = sum(weights.get(item, 0) * _discount(place) for place, item in enumerate(ranked[:TOP]))
    return found / sum(map(_discount, range(min(len(weights), TOP)))) if found else 0.0


def overlap(ours: list[str], theirs: list[str]) -> float:
    """Return the overlap of two rankings' first ten items, or of a short list's first third."""
    top = int(np.clip(len(theirs) // 3, 1, TOP))
    return len(set(ours[:top]).intersection(theirs[:top])) / top if theirs else 1.0


def _discount(place: int) -> float:
    return float(1 / np.log2(place + 2))
