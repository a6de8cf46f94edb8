"""Puts a test's figures, and what could make them mislead, into sentences."""

from collections.abc import Iterator

from nextrank.outcomes.ab_tests import AbTest
from nextrank.outcomes.decision import SplitDecision
from nextrank.outcomes.figures import Row
from nextrank.outcomes.served import GOALS, HOLDOUT, Measure
from nextrank.outcomes.sums import DAY_S, Sheet
from nextrank.text.messages import counted

NOUNS = {"clicks": "clicks", "orders": "orders", "conversions": "conversions", "revenue": "money"}
LESS = {name: f"{'less' if name == 'revenue' else 'fewer'} {noun}" for name, noun in NOUNS.items()}
WEEK_DAYS = 7
NOTABLE_FAILURES, NOTABLE_CAP, NOTABLE_STAND_INS = 0.05, 0.2, 0.5  # shares


def comparisons(arms: list[Row], decision: SplitDecision, goal: Measure) -> Iterator[str]:
    """Yield how each arm stands against the control, with the goal first."""
    control, *others = arms
    for row in others:
        said = []
        for name in sorted(decision.lifts, key=lambda name: name != goal):
            if (lift := row[name])["lift"] is not None:
                word = "better" if lift["low"] > 0 else "worse" if lift["high"] < 0 else "unclear"
                said.append(f"{NOUNS[name]} {as_percent(lift)}, {word}")
        if said:
            yield f"Per user, {row['arm']} against {control['arm']}: {'; '.join(said)}."
        if row["arm"] in [*decision.harmed, *decision.suspects]:
            buyers = decision.capped["orders"]
            yield " ".join(
                f"In {each['arm']}, {buyers[each['arm']].active:,} of "
                f"{counted(each['users'], 'user')} ordered."
                for each in (row, control)
            )
        if row["revenue"]["lift"] is not None and HOLDOUT in (control["arm"], row["arm"]):
            yield _extra_money(control, row)


def as_percent(lift: Row) -> str:
    return f"{lift['lift']:+.1%} (from {lift['low']:+.1%} to {lift['high']:+.1%})"


def split(arms: list[Row]) -> str:
    seen = ", ".join(
        f"{row['arm']} has {row['share_seen']:.1%} of users for {row['share_set']:.1%} set"
        for row in arms
    )
    return f"The arms cannot be compared: {seen}. Look for one whose requests fail."


def cautions(
    test: AbTest, sheet: Sheet, arms: list[Row], ships: bool, ended_days: int | None
) -> list[str]:
    said, left_out = [], sheet["left_out"]
    if ended_days:
        said.append(f"The test's last ranking was {counted(ended_days, 'day')} ago.")
    if ships and (days := int((test.last - test.first) // DAY_S)) < WEEK_DAYS:
        said.append(
            f"The test has run for only {counted(days, 'day')}. People may behave differently on "
            "the other days of the week, or once the change is no longer new."
        )
    if test.earlier_rankings:
        said.append(
            "The split or the goal was changed. This leaves out "
            f"{counted(test.earlier_rankings, 'ranking')} made before then."
        )
    if mixed := left_out["several_arms"]:
        said.append(f"{counted(mixed, 'user')} met several arms, and count in the first.")
    if outside := left_out["no_arm"]:
        said.append(
            f"This leaves out {counted(outside, 'ranking')} with no arm: the request had no "
            "user_id or named its own backend, or no split was set."
        )
    return said + [caution for row in arms for caution in _about_an_arm(row)]


def _about_an_arm(row: Row) -> Iterator[str]:
    arm, failures = row["arm"], row["failure_share"] or 0
    if failures >= NOTABLE_FAILURES:
        yield (
            f"A fallback answered {failures:.0%} of the requests of {arm}. They stay in that arm, "
            "so its figures are partly the fallback's."
        )
    if (stand_ins := (row["fallback_share"] or 0) - failures) >= NOTABLE_STAND_INS:
        yield f"A stand-in answered {stand_ins:.0%} of the requests of {arm}, which had no history."
    if len(row["models"]) > 1:
        yield (
            f"The bundle of {arm} changed during the test, so its figures are an average over "
            f"{len(row['models'])} versions."
        )
    for goal in GOALS:
        total, capped = row[goal]["total"], (row[goal]["per_user"] or 0) * row["users"]
        if row["rankings"] >= 100 and capped < (1 - NOTABLE_CAP) * total:
            yield (
                f"A few users, such as crawlers or wholesalers, have {1 - capped / total:.0%} of "
                f"the {NOUNS[goal]} of {arm}. The figures per user and the lift leave that out."
            )


def _extra_money(control: Row, row: Row) -> str:
    """Say how much less the personalised arm's users would have spent without it."""
    ratios = [1 + row["revenue"][end] for end in ("lift", "low", "high")]
    if control["arm"] == HOLDOUT:
        personal, without = row, [1 / ratio for ratio in ratios]
    else:
        personal, without = control, ratios
    spent = personal["revenue"]["per_user"] * personal["users"]
    extra, *ends = (spent * (1 - ratio) for ratio in without)
    return (
        f"Extra money from personalisation, among the {counted(personal['users'], 'user')} of "
        f"{personal['arm']}: about {extra:,.0f}, and between {min(ends):,.0f} and {max(ends):,.0f}."
    )
