"""Lays out the online report."""

from collections.abc import Mapping, Sequence

from nextrank.outcomes.arms import FEWEST_FOR_P99
from nextrank.outcomes.decision import CAPPED_SHARE
from nextrank.outcomes.explaining import NOUNS
from nextrank.outcomes.served import GOALS, Measure
from nextrank_bench import formats
from nextrank_bench.online.reading import TOP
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
    "A click is a shown item that the user acted on. An order and its money count wherever they "
    "happened, from the user's first ranking on. The 95% intervals hold at all looks together, so "
    "you may look every day; that makes them wider than the usual kind. For the figures per user "
    f"and the lift, the top {CAPPED_SHARE['clicks']:.1%} of active users count as the next one "
    f"does, and for money the top {CAPPED_SHARE['revenue']:.0%}. The totals are not capped."
)
ATTRIBUTION = (
    "A bought item's money goes to the ranking that the purchase names, or else to the user's "
    "latest click on that item in the 7 days before, or else to a ranking that showed it just "
    "before. An order counts once, in one scenario, and a user once a day. Attributed money is not "
    "extra money, since many would have bought anyway. A test against no-personalisation measures "
    "the extra."
)
FEW = f"A p99 needs {FEWEST_FOR_P99:,} rankings."
NO_CLICKS_FOR_SHADOWS = (
    "Nobody saw a shadow's order. Users click what stands at the top, so their clicks favour the "
    "order that was served, and cannot say whether the shadow is better or worse. Agreement shows "
    "only how much would change. To learn more, give it an arm in a split."
)


def sections(
    tables: Mapping[str, list[Row]], notes: list[str], has_conversions: bool
) -> list[Section]:
    measures: Sequence[Measure] = (*GOALS, "conversions") if has_conversions else GOALS
    opening: list[Part] = list(map(_verdict, tables["decisions"]))
    opening += [Paragraph(note, warning=True) for note in notes]
    made = [Section("Decision", opening), _earned(tables["scenarios"], tables["days"])]
    for test in tables["decisions"]:
        arms = [row for row in tables["arms"] if row["scenario"] == test["scenario"]]
        made.append(_test(test, arms, measures))
    if shadows := tables["shadows"]:
        caveat = Paragraph(NO_CLICKS_FOR_SHADOWS, warning=True)
        made.append(Section("Shadows", [caveat, _shadow_table(shadows)]))
    return made


def _verdict(test: Row) -> Verdict:
    reasons, ships = " ".join(test["reasons"]), test["action"] == "ship"
    return Verdict(test["scenario"], test["headline"], reasons, ships, cautions=test["cautions"])


def _earned(scenarios: list[Row], days: list[Row]) -> Section:
    columns = ["Scenario", "Rankings", "Users", "Clicks", "Orders", "Attributed money"]
    lines = [
        [
            Value(row["scenario"] or "(no scenario)"),
            *(Value(f"{row[name]:,}") for name in ("rankings", "users", "clicks", "orders")),
            Value(f"{row['money']:,.2f}"),
        ]
        for row in scenarios
    ]
    period = f"{days[0]['day']} to {days[-1]['day']}" if days else ""
    return Section(
        "What rankings led to", [Table("By scenario", columns, lines, ATTRIBUTION)], period
    )


def _test(test: Row, arms: list[Row], measures: Sequence[Measure]) -> Section:
    spans = [
        Span(row["arm"], *_percents(lift), _lift(lift), NOUNS[name].capitalize())
        for name in measures
        for row in arms
        if (lift := row[name])["lift"] is not None
    ]
    title = f"Lift over {test['control']}, in percent"
    parts: list[Part] = [Intervals(title, spans, reference=0.0)] if spans else []
    columns = ["Arm", "Users"]
    for name in measures:
        columns += [f"{NOUNS[name].capitalize()} per user", "Lift"]
    parts.append(Table("What users did", columns, [_outcomes(r, measures) for r in arms], METHOD))
    columns = ["Arm", "Rankings", "Median ms", "p99 ms", "Fallbacks", "Cost"]
    parts.append(Table("What it took", columns, list(map(_service, arms)), FEW))
    return Section(test["scenario"], parts, f"{test['from'][:10]} to {test['to'][:10]}")


def _percents(lift: Row) -> tuple[float, float, float]:
    return 100 * lift["lift"], 100 * lift["low"], 100 * lift["high"]


def _lift(lift: Row) -> str:
    return f"{lift['lift']:+.1%} {formats.interval(lift, '+.1%')}"


def _outcomes(row: Row, measures: Sequence[Measure]) -> list[Value]:
    shares = f"{row['share_seen']:.1%}, set to {row['share_set']:.1%}"
    line = [Value(row["arm"], ", ".join(row["models"][-3:])), Value(f"{row['users']:,}", shares)]
    for counts in (row[name] for name in measures):
        line.append(Value(formats.fixed(counts["per_user"]), f"{counts['total']:,.0f} in all"))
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
