"""Holds statistics whose error rate stands however often someone looks.

The interval inverts a mixture sequential probability ratio test (Johari, Pekelis and Walsh) on the
log of the ratio of two means. The check of counts against shares is Lindon and Malek's.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# This is the size of lift that is found soonest. Choosing it after a look would cheat.
MIXTURE_SD = 0.1
POWER = 0.8
FEWEST_ACTIVE_USERS = 10  # expected in the smaller arm; below that the mean is far from normal
LARGEST_ERROR = 0.4  # of the log ratio; beyond it the interval spans a factor of thousands
MOST_USERS = 10**15

Numbers = NDArray[np.float64]


class ArmSample(NamedTuple):
    """Holds each user's total in one arm, as a histogram that leaves out the zeros."""

    users: int
    values: Numbers
    counts: Numbers

    @property
    def active(self) -> int:
        return int(self.counts.sum())

    @property
    def total(self) -> float:
        return float(self.values @ self.counts)

    @property
    def relative_variance(self) -> float:
        if self.users < 2 or not self.total:
            return 0
        squares = float(self.values**2 @ self.counts)
        return max(squares * self.users / self.total**2 - 1, 0) * self.users / (self.users - 1)


class Lift(NamedTuple):
    """Compares an arm with the control. A `value` of 0.1 is 10% more."""

    value: float
    low: float
    high: float
    z: float  # in standard errors


def pooled(samples: Sequence[ArmSample]) -> ArmSample:
    users, values, counts = zip(*samples, strict=True)
    return ArmSample(sum(users), np.concatenate(values), np.concatenate(counts))


def lift(control: ArmSample, arm: ArmSample, alpha: float) -> Lift | None:
    """Return the lift with its interval, or None where there is too little to go on."""
    if (spreads := relative_variances(control, arm)) is None:
        return None
    error = math.sqrt(spreads[0] / control.users + spreads[1] / arm.users)
    if error > LARGEST_ERROR:
        return None
    # Half of the smallest total keeps the logarithm finite for an arm that has nothing.
    least = float(pooled([control, arm]).values.min()) / 2
    ratio = (max(arm.total, least) / arm.users) / (max(control.total, least) / control.users)
    margin = math.exp(_half_width(error, alpha))
    return Lift(ratio - 1, ratio / margin - 1, ratio * margin - 1, math.log(ratio) / error)


def relative_variances(control: ArmSample, arm: ArmSample) -> tuple[float, float] | None:
    """Return, for each side, the larger of its own relative variance and the pooled one.

    A small arm that is unlucky understates its own, and the pooled one is too low for an arm that
    really is far below the other.
    """
    both, smaller = pooled([control, arm]), min(control.users, arm.users)
    if not smaller or both.active * smaller < FEWEST_ACTIVE_USERS * both.users:
        return None
    if (shared := both.relative_variance) < 1e-12:
        return None
    return max(shared, control.relative_variance), max(shared, arm.relative_variance)


def users_needed(
    spreads: tuple[float, float], shares: tuple[float, float], gain: float, alpha: float
) -> int:
    """Return the users of the whole test that give a POWER chance of finding a true `gain`."""
    variance, spare = spreads[0] / shares[0] + spreads[1] / shares[1], NormalDist().inv_cdf(POWER)

    def is_enough(users: int) -> bool:
        error = math.sqrt(variance / (users or 1))
        return _half_width(error, alpha) + spare * error <= math.log1p(gain)

    return bisect_left(range(MOST_USERS), True, key=is_enough)


def departs_from(
    counts: Sequence[int], shares: Sequence[float], prior: float, alpha: float
) -> bool:
    """Say whether the counts were not drawn by these shares.

    This is a Bayes factor against a Dirichlet around them that has the weight of `prior` draws.
    """
    evidence = math.lgamma(prior) - math.lgamma(prior + sum(counts))
    for count, share in zip(counts, np.array(shares) / sum(shares), strict=True):
        evidence += math.lgamma(prior * share + count) - math.lgamma(prior * share)
        evidence -= count * math.log(share)
    return evidence > -math.log(alpha)


def _half_width(error: float, alpha: float) -> float:
    ratio = (MIXTURE_SD / error) ** 2
    return error * math.sqrt((1 + 1 / ratio) * (math.log1p(ratio) - 2 * math.log(alpha)))
