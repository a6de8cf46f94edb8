"""Compares the arms of a test by each user's totals: which is better, and which does harm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nextrank.outcomes import sequential
from nextrank.outcomes.sequential import ArmSample, Lift
from nextrank.outcomes.served import Measure

ALPHA = 0.05
SPLIT_ALPHA, SPLIT_PRIOR_USERS = 0.001, 100
PRIOR_BUYERS = 4
SUSPECT_Z = -2.0  # what a single look would call a loss
# The share of active users whose totals are lowered to the next user's. Money has longer tails.
CAPPED_SHARE = {"clicks": 0.001, "orders": 0.001, "conversions": 0.001, "revenue": 0.01}

Finding = Literal["split_is_off", "winner", "trade_off", "harm", "worse", "no_gain", "undecided"]
Samples = Mapping[str, ArmSample]  # by arm


@dataclass(frozen=True)
class SplitDecision:
    outcome: Finding
    best: str | None  # with `winner` and `trade_off`
    harmed: dict[str, list[Measure]]  # by arm: what it lowers, of all but clicks
    suspects: list[str]  # arms that may do harm, though that is not shown yet
    capped: dict[Measure, Samples]
    lifts: dict[Measure, dict[str, Lift | None]]  # by arm, without the control
    users_needed: int | None


def decide(
    samples: Mapping[Measure, Samples], shares: Mapping[str, float], goal: Measure, gain: float
) -> SplitDecision:
    """The first of `shares` is the control, and `gain` is the least lift that is worth finding."""
    control, *others = shares
    alpha = ALPHA / len(others)
    capped = {name: _capped(by_arm, CAPPED_SHARE[name]) for name, by_arm in samples.items()}
    lifts = {
        name: {arm: sequential.lift(by_arm[control], by_arm[arm], alpha) for arm in others}
        for name, by_arm in capped.items()
    }
    harmed: dict[str, list[Measure]] = {}
    suspects = []
    for arm in others:
        guarded: dict[Measure, Lift] = {
            name: lift for name in lifts if name != "clicks" and (lift := lifts[name][arm])
        }
        lowered = [name for name, lift in guarded.items() if lift.high < 0]
        buyers = samples["orders"][control], samples["orders"][arm]
        if "orders" not in lowered and _has_fewer_buyers(*buyers, alpha):
            lowered.insert(0, "orders")
        if lowered:
            harmed[arm] = lowered
        elif min([_buyers_z(*buyers), *(lift.z for lift in guarded.values())]) < SUSPECT_Z:
            suspects.append(arm)
    needs = [
        sequential.users_needed(spreads, (shares[control], shares[arm]), gain, alpha)
        for arm in others
        if (spreads := sequential.relative_variances(capped[goal][control], capped[goal][arm]))
    ]
    users = [samples[goal][arm].users for arm in shares]
    outcome, best = _outcome(lifts[goal], harmed, gain)
    if sequential.departs_from(users, list(shares.values()), SPLIT_PRIOR_USERS, SPLIT_ALPHA):
        outcome, best = "split_is_off", None
    needed = max(needs) if len(needs) == len(others) else None
    return SplitDecision(outcome, best, harmed, suspects, capped, lifts, needed)


def _outcome(
    lifts: Mapping[str, Lift | None], harmed: Mapping[str, object], gain: float
) -> tuple[Finding, str | None]:
    known = {arm: lift for arm, lift in lifts.items() if lift}
    if better := [arm for arm, lift in known.items() if lift.low > 0]:
        best = max(better, key=lambda arm: (arm not in harmed, known[arm].low))
        return "trade_off" if best in harmed else "winner", best
    highest = max(lift.high for lift in known.values()) if len(known) == len(lifts) else math.inf
    if highest < 0:
        return "worse", None
    return "harm" if harmed else "no_gain" if highest < gain else "undecided", None


def _has_fewer_buyers(control: ArmSample, arm: ArmSample, alpha: float) -> bool:
    """Compare counts of buyers exactly, which also works where they are too few for a lift."""
    counts, shares = (control.active, arm.active), (control.users, arm.users)
    is_lower = _buyers_z(control, arm) < 0
    return is_lower and sequential.departs_from(counts, shares, PRIOR_BUYERS, alpha)


def _buyers_z(control: ArmSample, arm: ArmSample) -> float:
    buyers = control.active + arm.active
    if not (buyers and control.users and arm.users):
        return 0
    share = arm.users / (control.users + arm.users)
    return (arm.active - buyers * share) / math.sqrt(buyers * share * (1 - share))


def _capped(samples: Samples, share: float) -> Samples:
    """Lower the largest totals, as one crawler would drown every effect. It is blind to the arm."""
    everyone = sequential.pooled(list(samples.values()))
    if everyone.active < 2 * sequential.FEWEST_ACTIVE_USERS:  # there is no lift to protect
        return samples
    order = np.argsort(-everyone.values)
    place = everyone.counts[order].cumsum().searchsorted(math.ceil(share * everyone.active) + 1)
    cap = everyone.values[order[place]]
    return {arm: s._replace(values=np.minimum(s.values, cap)) for arm, s in samples.items()}
