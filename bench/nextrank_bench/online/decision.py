"""From each user's counts to what a team should do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nextrank_bench.metrics import Floats
from nextrank_bench.online import sequential
from nextrank_bench.online.sequential import Lift

ALPHA = 0.05
CAP_QUANTILE = 0.999

Goal = Literal["clicks", "conversions"]
GOALS: tuple[Goal, ...] = ("clicks", "conversions")
Outcome = Literal["split_is_off", "winner", "trade_off", "worse", "no_gain", "undecided"]
Counts = Mapping[str, Floats]  # by arm, one per user


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    best: str | None  # with `winner` and `trade_off`
    lifts: dict[Goal, dict[str, Lift | None]]  # by arm, without the control
    users_needed: int | None


def decide(
    counts: Mapping[Goal, Counts], shares: Mapping[str, float], goal: Goal, gain: float
) -> Decision:
    """The first of `shares` is the control. `gain` is the least lift that is worth finding."""
    control, *others = shares
    alpha = ALPHA / len(others)
    capped = {name: _capped(by_arm) for name, by_arm in counts.items()}
    lifts = {
        name: {arm: sequential.lift(by_arm[control], by_arm[arm], alpha) for arm in others}
        for name, by_arm in capped.items()
    }
    needs = [
        sequential.users_needed(spread, (shares[control], shares[arm]), gain, alpha)
        for arm in others
        if (spread := sequential.relative_variance(capped[goal][control], capped[goal][arm]))
    ]
    needed = max(needs) if len(needs) == len(others) else None
    if sequential.split_is_off([len(counts[goal][arm]) for arm in shares], list(shares.values())):
        return Decision("split_is_off", None, lifts, needed)
    return Decision(*_outcome(lifts, goal, gain), lifts, needed)


def _outcome(
    lifts: Mapping[Goal, Mapping[str, Lift | None]], goal: Goal, gain: float
) -> tuple[Outcome, str | None]:
    known = {arm: lift for arm, lift in lifts[goal].items() if lift}
    harmful = {
        arm for each in lifts.values() for arm, lift in each.items() if lift and lift.high < 0
    }
    if better := [arm for arm, lift in known.items() if lift.low > 0]:
        best = max(better, key=lambda arm: (arm not in harmful, known[arm].low))
        return "trade_off" if best in harmful else "winner", best
    if len(known) < len(lifts[goal]):
        return "undecided", None
    highest = max(lift.high for lift in known.values())
    return "worse" if highest < 0 else "no_gain" if highest < gain else "undecided", None


def _capped(counts: Counts) -> Counts:
    """One crawler would otherwise drown every effect. The cap is blind to the arms."""
    everyone = np.concatenate(list(counts.values()))
    if not everyone.any():
        return counts
    cap = np.quantile(everyone[everyone > 0], CAP_QUANTILE, method="higher")
    return {arm: np.minimum(values, cap) for arm, values in counts.items()}
