"""Sums an export with the service's own code, and judges each scenario's latest test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from nextrank.outcomes import figures
from nextrank.outcomes.ab_tests import AbTest
from nextrank.outcomes.ledger import Ledger
from nextrank.outcomes.served import GOALS, Measure
from nextrank.outcomes.sums import Sheet, days_in, sheet_of_test
from nextrank.outcomes.tally import OutcomeTally
from nextrank.outcomes.verdict import judge
from nextrank_bench.online.reading import Export
from nextrank_bench.results import Row


@dataclass(frozen=True)
class Question:
    """Holds the command's flags. Where one is None or empty, the test's own plan holds."""

    goal: Measure | None
    gain: float | None
    control: str | None
    order_types: Sequence[str]
    conversion_types: Sequence[str]


class Results(NamedTuple):
    sums: Row  # as GET /stats gives them
    tests: list[Row]  # as GET /tests does


def results_of(export: Export, question: Question, now: float) -> Results:
    sheets, tests = _tally(export, question.order_types)
    converted = _tally(export, question.conversion_types)[0] if question.conversion_types else {}
    judged = []
    for _, (*_, test) in sorted(tests.items()):
        name = sheet_of_test(test.id)
        judged.append(_judge(test, sheets[name], converted.get(name), question, now))
    return Results(figures.by_scenario(days_in(sheets)), judged)


def _tally(
    export: Export, order_types: Sequence[str]
) -> tuple[Mapping[str, Sheet], dict[str, list[AbTest]]]:
    tests: dict[str, list[AbTest]] = {}
    tally = OutcomeTally(Ledger(lambda key: export.logins.get(key, ())), tests, order_types)
    for row in export.served():
        impression = tally.add_ranking(row)
        for item_id in row.shown:  # the export found these, within its own --window-minutes
            tally.add_click(impression, item_id)
    for event in export.happened():
        tally.add_event(event)
    return tally.sheets, tests


def _judge(test: AbTest, sheet: Sheet, converted: Sheet | None, ask: Question, now: float) -> Row:
    """Without types of their own, conversions are orders."""
    goal = ask.goal
    measures: tuple[Measure, ...] = GOALS
    if converted is not None:
        measures = (*GOALS, "conversions")
        for kind, arm in product(("users", "sum"), test.split):
            sheet[f"{kind} conversions {arm}"] = converted[f"{kind} orders {arm}"]
    elif goal == "conversions":
        goal = "orders"
    verdict = judge(
        test, sheet, now, goal=goal, gain=ask.gain, control=ask.control, measures=measures
    )
    for row in verdict["arms"]:
        row.setdefault("conversions", row["orders"])
    return verdict | {"goal": ask.goal or verdict["goal"]}
