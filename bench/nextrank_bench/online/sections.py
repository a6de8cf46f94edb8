"""The online report, in words."""

from collections.abc import Sequence

from nextrank_bench import formats
from nextrank_bench.online.arms import FEWEST_FOR_P99, Experiment
from nextrank_bench.online.decision import CAP_QUANTILE, GOALS
from nextrank_bench.online.reading import TOP
from nextrank_bench.online.sequential import POWER
from nextrank_bench.report.document import (
    Intervals,
    Paragraph,
    Part,
    Section,
    Span,
    Table,
    Value,
    Verdict,
)
from nextrank_bench.results import Row

METHOD = (
    "A click is a shown item that the user acted on. A conversion counts wherever it happened, "
    "from the user's first ranking on. The 95% intervals hold at all looks together, so you may "
    "look every day and stop when one excludes 0; that makes them wider than the usual kind. "
    f"For the lift, a user's count is capped at the top {1 - CAP_QUANTILE:.1%} of active users."
)
FEW = f"A p99 needs {FEWEST_FOR_P99:,} rankings."
NO_CLICKS_FOR_SHADOWS = (
    "Nobody saw a shadow's order. Users click what stands at the top, so their clicks favour the "
    "order that was served, and cannot say whether the shadow is better or worse. Agreement shows "
    "only how much would change. To learn more, give it an arm in a split."
)


def sections(
    experiments: Sequence[Experiment], shadows: list[Row], notes: list[str]
) -> list[Section]:
    opening: list[Part] = [verdict(each) for each in experiments]
    opening += [Paragraph(note, warning=True) for note in notes]
    made = [Section("Decision", opening), *map(_experiment, experiments)]
    if shadows:
        caveat = Paragraph(NO_CLICKS_FOR_SHADOWS, warning=True)
        made.append(Section("Shadows", [caveat, _shadow_table(shadows)]))
    return made


def verdict(experiment: Experiment) -> Verdict:
    summary, (_, *others) = experiment.summary, experiment.arms
    goal, control, best = summary["goal"], summary["control"], summary["best"]
    other_goal = next(name for name in GOALS if name != goal)
    headline = {
        "split_is_off": "No decision: the split is not what was set.",
        "winner": f"Switch to {best}: it gets more {goal} per user than {control}.",
        "trade_off": f"{best} gets more {goal} than {control}, but fewer {other_goal}.",
        "worse": f"Keep {control}: every other arm gets fewer {goal} per user.",
        "no_gain": f"Keep {control}: no arm gains as much as {_gain(summary)} in {goal}.",
        "undecided": "No decision yet.",
    }[summary["outcome"]]
    if summary["outcome"] == "split_is_off":
        seen = ", ".join(
            f"{row['arm']} has {row['share_seen']:.1%} of users for {row['share_set']:.1%} set"
            for row in experiment.arms
        )
        reasons = [f"{seen}. Look for an arm whose requests fail or are not recorded."]
    else:
        reasons = [_against(row, control, goal) for row in others]
    if summary["outcome"] == "undecided":
        reasons.append(_traffic(summary))
    return Verdict(summary["scenario"], headline, " ".join(reasons), summary["outcome"] == "winner")


def _against(row: Row, control: str, goal: str) -> str:
    said = []
    for name in (goal, *(name for name in GOALS if name != goal)):
        if (lift := row[name])["lift"] is not None:
            word = "better" if lift["low"] > 0 else "worse" if lift["high"] < 0 else "within noise"
            said.append(f"{name} {_lift(lift)}, {word}")
    return f"{row['arm']} against {control}: {'; '.join(said)}." if said else ""


def _percents(lift: Row) -> tuple[float, float, float]:
    return 100 * lift["lift"], 100 * lift["low"], 100 * lift["high"]


def _lift(lift: Row) -> str:
    return f"{lift['lift']:+.1%} {formats.interval(lift, '+.1%')}"


def _traffic(summary: Row) -> str:
    users, needed, days = summary["users"], summary["users_needed"], summary["days_needed"]
    if needed is None:
        return f"Too few of the {users:,} users have {summary['goal']} to say how many are needed."
    chance = (
        f"An {POWER:.0%} chance to find a gain of {_gain(summary)} takes about {needed:,} users"
    )
    if needed <= users:
        return f"{chance}, and there are {users:,}. A smaller gain takes more: see --gain."
    pace = f", or {formats.count(days, 'day')} at the recent pace" if days else ""
    return f"{chance}: {needed - users:,} more{pace}."


def _gain(summary: Row) -> str:
    return f"{100 * summary['gain']:g}%"


def _experiment(experiment: Experiment) -> Section:
    summary, arms = experiment.summary, experiment.arms
    parts: list[Part] = [Paragraph(text, warning=True) for text in summary["cautions"]]
    spans = [
        Span(row["arm"], *_percents(lift), _lift(lift), goal.capitalize())
        for goal in GOALS
        for row in arms
        if (lift := row[goal])["lift"] is not None
    ]
    if spans:
        parts.append(Intervals(f"Lift over {summary['control']}, in percent", spans, reference=0.0))
    columns = ["Arm", "Users", "Clicks per user", "Lift", "Conversions per user", "Lift"]
    parts.append(Table("What users did", columns, list(map(_outcomes, arms)), METHOD))
    columns = ["Arm", "Rankings", "Median ms", "p99 ms", "Fallbacks", "Cost"]
    parts.append(Table("What it took", columns, list(map(_service, arms)), FEW))
    return Section(summary["scenario"], parts, f"{summary['from'][:10]} to {summary['to'][:10]}")


def _outcomes(row: Row) -> list[Value]:
    shares = f"{row['share_seen']:.1%}, set to {row['share_set']:.1%}"
    line = [Value(row["arm"], ", ".join(row["models"][-3:])), Value(f"{row['users']:,}", shares)]
    for counts in (row[goal] for goal in GOALS):
        line.append(Value(formats.fixed(counts["per_user"]), f"{counts['total']:,} in all"))
        clear = counts["lift"] is not None and counts["low"] > 0
        line.append(
            Value(formats.fixed(counts["lift"], "+.1%"), formats.interval(counts, "+.1%"), clear)
        )
    return line


def _service(row: Row) -> list[Value]:
    return [
        Value(row["arm"]),
        Value(f"{row['rankings']:,}"),
        Value(formats.ms(row["p50_ms"])),
        Value(formats.ms(row["p99_ms"])),
        Value(formats.fixed(row["fallback_share"], ".1%")),
        _cost(row),
    ]


def _shadow_table(shadows: list[Row]) -> Table:
    columns = ["Shadow", "Rankings", "Same first", f"Same top {TOP}", "Median ms", "p99 ms", "Cost"]
    lines = [
        [
            Value(row["shadow"], f"in {row['scenario']}, beside {row['beside']}"),
            Value(f"{row['rankings']:,}", f"and {row['failed']:,} failed" if row["failed"] else ""),
            Value(formats.fixed(row["same_first"], ".0%")),
            Value(formats.fixed(row["same_top"], ".0%")),
            Value(formats.ms(row["p50_ms"]), f"served: {formats.ms(row['served_p50_ms'])}"),
            Value(formats.ms(row["p99_ms"])),
            _cost(row),
        ]
        for row in shadows
    ]
    note = f"Shadows are dropped under load, so their latency is that of a quiet service. {FEW}"
    return Table("Agreement and latency", columns, lines, note)


def _cost(row: Row) -> Value:
    rate = f"{formats.dollars(row['cost_usd_per_1000'])} per 1,000" if row["cost_usd"] else ""
    return Value(formats.dollars(row["cost_usd"]), rate)
