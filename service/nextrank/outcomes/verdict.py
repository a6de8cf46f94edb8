"""Says what to do about a test: ship, wait so many days, or stop, and why."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from nextrank.outcomes import explaining
from nextrank.outcomes.ab_tests import AbTest
from nextrank.outcomes.arms import arm_rows, samples_in
from nextrank.outcomes.decision import SplitDecision, decide
from nextrank.outcomes.explaining import LESS, NOUNS, WEEK_DAYS
from nextrank.outcomes.figures import Row
from nextrank.outcomes.sequential import POWER
from nextrank.outcomes.served import DEFAULT_GAIN, DEFAULT_GOAL, GOALS, HOLDOUT, Measure
from nextrank.outcomes.sums import DAY_S, HOUR_S, Sheet
from nextrank.text.messages import counted

UNTESTED_SHARE, UNTESTED_RANKINGS = 0.25, 100  # an arm whose fallback answers so much is not judged
QUIET_DAYS = 3  # without a ranking for this long, a test has ended
PATIENT_DAYS = 28  # until then, a test with too little to go on may still pick up
LONGEST_WAIT_DAYS = 90


class Advice(NamedTuple):
    action: Literal["ship", "wait", "stop"]
    headline: str
    reason: str = ""
    days: int | None = None


def judge(
    test: AbTest,
    sheet: Sheet,
    now: float,
    *,
    is_running: bool = True,
    goal: Measure | None = None,
    gain: float | None = None,
    control: str | None = None,
    measures: Sequence[Measure] = GOALS,
) -> Row:
    """Return a test's verdict, with its arms' figures. The options override its own plan."""
    goal, gain = goal or test.plan.goal or DEFAULT_GOAL, gain or test.plan.gain or DEFAULT_GAIN
    shares = {control: 0.0, **test.split} if control and control in test.split else test.split
    decision = decide(samples_in(sheet, shares, measures), shares, goal, gain)
    arms = arm_rows(sheet, shares, decision)
    is_running = is_running and test.ended is None
    quiet_days = max(int((now - test.last) // DAY_S), 0)
    ended_days = None if is_running and quiet_days < QUIET_DAYS else quiet_days
    adviser = _Adviser(test, sheet, decision, arms, goal, gain, ended_days)
    advice = adviser.advice()
    reasons = [advice.reason, *explaining.comparisons(arms, decision, goal)]
    return {
        "scenario": test.scenario,
        "running": is_running,
        "goal": goal,
        "gain": gain,
        "control": arms[0]["arm"],
        "action": advice.action,
        "days": advice.days,
        "outcome": decision.outcome,
        "best": decision.best,
        "harmful": list(decision.harmed),
        "headline": advice.headline,
        "reasons": list(filter(None, reasons)),
        "cautions": explaining.cautions(test, sheet, arms, advice.action == "ship", ended_days),
        "from": _moment(test.first) if test.rankings else None,
        "to": _moment(test.last) if test.rankings else None,
        "users": adviser.users,
        "users_needed": decision.users_needed,
        "days_needed": adviser.days_needed,
        "arms": arms,
    }


@dataclass(frozen=True)
class _Adviser:
    test: AbTest
    sheet: Sheet
    decision: SplitDecision
    arms: list[Row]
    goal: Measure
    gain: float
    ended_days: int | None  # since its last ranking, if it is over

    @property
    def users(self) -> int:
        return sum(row["users"] for row in self.arms)

    @property
    def age_days(self) -> float:
        return (self.test.last - self.test.first) / DAY_S

    @property
    def days_needed(self) -> int | None:
        """Regulars all enter in the first days, so only the later half tells the pace."""
        middle = (self.test.first + self.test.last) / 2 / HOUR_S
        lately = sum(n for hour, n in self.sheet["entered"].items() if int(hour) + 0.5 > middle)
        more = max((self.decision.users_needed or 0) - self.users, 0)
        return max(math.ceil(more * self.age_days / 2 / lately), 1) if more and lately else None

    def advice(self) -> Advice:
        decision, control, noun = self.decision, self.arms[0]["arm"], NOUNS[self.goal]
        if decision.outcome == "split_is_off":
            return Advice(
                "stop", "Stop: the split is not what was set.", explaining.split(self.arms)
            )
        for row in self.arms:
            is_judged = decision.best is None or row["arm"] in (control, decision.best)
            has_failed = (row["failure_share"] or 0) >= UNTESTED_SHARE
            if is_judged and has_failed and row["rankings"] >= UNTESTED_RANKINGS:
                reason = (
                    f"A fallback answered {row['failure_share']:.0%} of its requests, so the "
                    "figures are largely the fallback's. Mend it, and start the test again."
                )
                return Advice("stop", f"Stop: {row['arm']} has not been tested.", reason)
        if decision.outcome == "winner":
            advice = self._for_a_winner(str(decision.best), control)
            if advice.action == "ship" or not decision.harmed:
                return advice
        if decision.harmed:
            lowered = {goal: None for goals in decision.harmed.values() for goal in goals}
            arms = " and ".join(decision.harmed)
            losses = " and ".join(LESS[goal] for goal in lowered)
            verb = "they bring" if len(decision.harmed) > 1 else "it brings"
            headline = f"Stop {arms}: {verb} {losses}."
            return Advice(
                "stop", headline, "Harm to orders or money stops an arm, whatever the goal."
            )
        if decision.outcome == "worse":
            return self._stop(f"every other arm brings {LESS[self.goal]} per user")
        if decision.outcome == "no_gain":
            return self._stop(f"no arm gains as much as {100 * self.gain:g}% in {noun}")
        return self._without_a_result()

    def _for_a_winner(self, best: str, control: str) -> Advice:
        lead = f"{best} brings more {NOUNS[self.goal]} per user than {control}"
        if best in self.decision.suspects:
            return self._wait(WEEK_DAYS, f"So far {lead}, but its orders or its money look lower.")
        if self.age_days < 1:
            return self._wait(1, f"So far {lead}, but the test has run for less than a day.")
        return Advice("ship", f"Ship {best}: it{lead.removeprefix(best)}.")

    def _without_a_result(self) -> Advice:
        needed, days, noun = self.decision.users_needed, self.days_needed, NOUNS[self.goal]
        first_week = math.ceil(WEEK_DAYS - self.age_days)
        if needed is None:
            users = counted(self.users, "user")
            why = f"Too few users have brought {noun} to compare the arms. The test has {users}."
            why = why if self.users else "No user has been ranked in this test yet."
            if self.age_days >= PATIENT_DAYS:
                return self._stop(f"there are too few {noun} to tell", why)
            return self._wait(first_week if first_week > 0 else WEEK_DAYS, why)
        size = (
            f"An {POWER:.0%} chance to find a gain of {100 * self.gain:g}% takes about "
            f"{needed:,} users, and there are {self.users:,}."
        )
        if days and days <= LONGEST_WAIT_DAYS:
            return self._wait(days, size, "The wait assumes the recent pace of new users.")
        # The first days say little about the pace, or about how much users differ.
        if first_week > 0:
            return self._wait(first_week, size, "Look again once the test has run for a week.")
        if needed <= self.users:
            return self._stop("the test has reached its size without a winner", size)
        remedy = "Test a bolder change, a busier page or a goal that happens more often."
        if days is None:
            return self._stop("new users have stopped arriving", f"{size} {remedy}")
        return self._stop(f"an answer would take {counted(days, 'more day')}", f"{size} {remedy}")

    def _wait(self, days: int, why: str, how_long: str = "") -> Advice:
        if self.ended_days is not None:
            return self._stop("the test ended without a result", why)
        return Advice("wait", f"Wait {counted(days, 'day')}.", f"{why} {how_long}".strip(), days)

    def _stop(self, because: str, why: str = "") -> Advice:
        control = self.arms[0]["arm"]
        if control == HOLDOUT and self.decision.outcome != "worse":
            why = f"{why} This does not show that personalisation does harm.".strip()
            return Advice("stop", f"Stop: {because}.", why)
        return Advice("stop", f"Stop, and keep {control}: {because}.", why)


def _moment(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")
