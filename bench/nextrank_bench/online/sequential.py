"""Statistics whose error rate holds however often someone looks.

The interval inverts a mixture sequential probability ratio test (Johari, Pekelis and Walsh) on the
log of the ratio of two means. The check of a split is Lindon and Malek's Bayes factor.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.stats import dirichlet_multinomial, multinomial, norm

from nextrank_bench.metrics import Floats

# The size of lift that is found soonest. It is no setting: choosing it after a look would cheat.
MIXTURE_SD = 0.1
POWER = 0.8
FEWEST_ACTIVE_USERS = 10  # expected in the smaller arm; below that the mean is far from normal
LARGEST_ERROR = 0.4  # of the log ratio; beyond it the interval spans a factor of thousands
SPLIT_ALPHA = 0.001
SPLIT_PRIOR_USERS = 100


class Lift(NamedTuple):
    """0.1 is 10% more than the control."""

    value: float
    low: float
    high: float


def lift(control: Floats, arm: Floats, alpha: float) -> Lift | None:
    """Each array holds one count per user. None where there is too little to go on."""
    spread = relative_variance(control, arm)
    if spread is None:
        return None
    # Half an event keeps the logarithm finite for an arm that has none.
    ratio = (max(arm.sum(), 0.5) / len(arm)) / (max(control.sum(), 0.5) / len(control))
    error = math.sqrt(spread * (1 / len(control) + 1 / len(arm)))
    if error > LARGEST_ERROR:
        return None
    margin = math.exp(_half_width(error, alpha))
    return Lift(float(ratio - 1), float(ratio / margin - 1), float(ratio * margin - 1))


def relative_variance(control: Floats, arm: Floats) -> float | None:
    """Pooled, since a small arm that is unlucky would also understate its own variance."""
    both = np.concatenate([control, arm])
    smaller = min(len(control), len(arm))
    if not smaller or np.count_nonzero(both) * smaller < FEWEST_ACTIVE_USERS * len(both):
        return None
    return float(both.var(ddof=1) / both.mean() ** 2) if np.ptp(both) else None


def users_needed(spread: float, shares: tuple[float, float], gain: float, alpha: float) -> int:
    """In the whole experiment, for a POWER chance that a true `gain` has been found by then."""
    effect, spare = math.log1p(gain), norm.ppf(POWER)
    error = brentq(lambda se: _half_width(se, alpha) + spare * se - effect, effect / 1e3, effect)
    return math.ceil(spread * (1 / shares[0] + 1 / shares[1]) / float(error) ** 2)


def split_is_off(users: Sequence[int], shares: Sequence[float]) -> bool:
    expected = np.array(shares) / sum(shares)
    any_split = dirichlet_multinomial.logpmf(users, SPLIT_PRIOR_USERS * expected, sum(users))
    as_set = multinomial.logpmf(users, sum(users), expected)
    return bool(any_split - as_set > -math.log(SPLIT_ALPHA))


def _half_width(error: float, alpha: float) -> float:
    ratio = (MIXTURE_SD / error) ** 2
    return error * math.sqrt((1 + 1 / ratio) * (math.log1p(ratio) - 2 * math.log(alpha)))
