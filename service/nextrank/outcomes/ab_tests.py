"""Follows each scenario's A/B tests through its rankings, and sums what their users do."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from nextrank.outcomes.ledger import Ledger, Member, OrderLine
from nextrank.outcomes.served import Goal, Plan, Served
from nextrank.outcomes.sums import Sheet, hour_of, millionths, rounded, sheet_of_test

TESTS_KEPT = 10  # of a scenario
FEWEST_RANKINGS_KEPT = 100  # workers take a change at different moments, which makes tiny tests
IN_CONFIG = Plan(0)


class AbTest(Struct):
    """Describes a run of a scenario's rankings under one split and one goal."""

    id: str  # of its first ranking
    scenario: str
    split: dict[str, float]  # the control first
    plan: Plan
    first: float
    last: float
    earlier_rankings: int = 0  # those of the scenario's tests before it
    rankings: int = 0
    ended: float | None = None  # when the scenario first ranked without a split

    def is_of(self, split: Mapping[str, float] | None, plan: Plan) -> bool:
        # Pooling two splits would credit the arm that grew with whatever else changed over time.
        mine = self.split, self.plan.version, self.plan.goal
        return mine == (split, plan.version, plan.goal)


class AbTests:
    def __init__(
        self, by_scenario: dict[str, list[AbTest]], ledger: Ledger, sheets: Mapping[str, Sheet]
    ) -> None:
        """`by_scenario` has the oldest test first, and is kept up to date."""
        self._by_scenario, self._ledger, self._sheets = by_scenario, ledger, sheets

    def add_ranking(self, row: Served, unit: str | None) -> tuple[str, str] | None:
        """Count a ranking for the tested person `unit`, and return its test's id and them."""
        tests = self._by_scenario.get(row.scenario or "")
        if not (row.scenario and row.arm and row.split and len(row.split) > 1 and unit):
            if tests and (test := tests[-1]).ended is None:
                if row.test and row.test.version is None:
                    test.ended = max(row.time, test.last)
                else:
                    self._sheet(test.id)["left_out"]["no_arm"] += 1
            return None
        test = self._test_of(row, row.scenario, row.split)
        sheet, arm = self._sheet(test.id), row.arm
        sheet["rankings"][arm] += 1
        sheet["fallbacks"][arm] += row.fallback is not None
        sheet["without_history"][arm] += row.fallback == "no_history"
        sheet["cost"][arm] += millionths(row.cost_usd)
        sheet[f"latency {arm}"][rounded(row.latency_ms or 0)] += 1
        if row.bundle:
            sheet[f"models {arm}"][row.bundle] += 1
        memberships = self._ledger.account(unit).tests
        if (member := memberships.get(test.id)) is None:
            memberships[test.id] = Member(arm, row.time)
            sheet["users"][arm] += 1
            sheet["entered"][hour_of(row.time)] += 1
        else:
            member.entered = min(member.entered, row.time)
            if member.arm != arm and not member.met_other_arms:
                member.met_other_arms = True
                sheet["left_out"]["several_arms"] += 1
        return test.id, unit

    def add_click(self, test_id: str, unit: str) -> None:
        if member := self._ledger.account(unit).tests.get(test_id):
            self._add(test_id, member, "clicks", 1)

    def add_purchase(self, units: Iterable[str], line: OrderLine, is_first: bool) -> None:
        """Count an order's line in each test that lacks it, for the first of `units` who is in it.

        It counts wherever it happened, so that merely moving a sale earns nothing.
        """
        if line.tests is None:
            return
        latest = (tests[-1] for tests in self._by_scenario.values())
        open_ids = {test.id for test in latest if test.ended is None or line.time < test.ended}
        for unit in units if open_ids else ():
            for test_id, member in self._ledger.account(unit).tests.items():
                if (
                    test_id in open_ids
                    and test_id not in line.tests
                    and line.time >= member.entered
                ):
                    line.tests.append(test_id)
                    self._add(test_id, member, "orders", is_first)
                    self._add(test_id, member, "revenue", line.money)

    def _test_of(self, row: Served, scenario: str, split: dict[str, float]) -> AbTest:
        tests, plan = self._by_scenario.setdefault(scenario, []), row.test or IN_CONFIG
        if not (tests and tests[-1].is_of(split, plan)):
            earlier = tests[-1].earlier_rankings + tests[-1].rankings if tests else 0
            kept = [test for test in tests if test.rankings >= FEWEST_RANKINGS_KEPT]
            new = AbTest(row.ranking_id, scenario, split, plan, row.time, row.time, earlier)
            tests[:] = [*kept, new][-TESTS_KEPT:]
        test = tests[-1]
        test.split, test.plan, test.ended = split, plan, None
        test.first, test.last = min(test.first, row.time), max(test.last, row.time)
        test.rankings += 1
        return test

    def _add(self, test_id: str, member: Member, goal: Goal, amount: int) -> None:
        """Move a user from the bin of their old total to that of their new one."""
        sheet, before = self._sheet(test_id), member.totals.get(goal, 0)
        member.totals[goal] = before + amount
        for sign, total in ((-1, before), (1, before + amount)):
            if total:
                sheet[f"users {goal} {member.arm}"][rounded(total)] += sign
                sheet[f"sum {goal} {member.arm}"][rounded(total)] += sign * total

    def _sheet(self, test_id: str) -> Sheet:
        return self._sheets[sheet_of_test(test_id)]
