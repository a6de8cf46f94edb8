from collections import Counter

import pytest
from scipy.stats import chi2_contingency, chisquare

from nextrank.errors import ConfigError, RequestError
from nextrank.experiments.scenarios import Scenarios
from nextrank.experiments.splits import Split

USERS = [str(number) for number in range(5000)]


def arms(scenario="home", **weights):
    return list(map(Split(scenario, weights).arm, USERS))


def test_arms_get_their_shares_in_any_order():
    assigned = arms(a=70, b=25, c=5, off=0)
    counts = Counter(assigned)
    assert chisquare([counts[arm] for arm in "abc"], [3500, 1250, 250]).pvalue > 0.01
    assert assigned == arms(c=0.05, b=0.25, a=0.7)


def test_users_keep_their_arm_in_every_process_and_release():
    assert "".join(arms(a=1, b=1)[:24]) == "bbbabaabbaababaabbaaabba"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"a": 90, "b": 10}, {"a": 60, "b": 40}),
        ({"a": 80, "b": 10, "c": 10}, {"a": 80, "b": 30, "c": 10}),
        ({"a": 50, "c": 50}, {"a": 50, "b": 5, "c": 50}),
    ],
)
def test_raising_a_share_moves_users_only_into_that_arm(before, after):
    moves = zip(arms(**before), arms(**after), strict=True)
    assert {new for old, new in moves if new != old} == {"b"}


def test_scenarios_split_independently():
    pairs = Counter(zip(arms("home", a=1, b=1), arms("cart", a=1, b=1), strict=True))
    assert chi2_contingency([[pairs[x, y] for y in "ab"] for x in "ab"]).pvalue > 0.01


def test_only_a_known_user_who_names_no_backend_is_in_the_experiment():
    table = {"split": {"off": 0, "a": 1, "b": 3}, "rules": {"exclude": ["x"]}}
    scenarios = Scenarios({"home": table})
    member = scenarios.route("home", None, "u1")
    assert (member.backend, member.split) == (member.arm, {"a": 0.25, "b": 0.75})
    anonymous = scenarios.route("home", None, None)
    assert (anonymous.backend, anonymous.arm, anonymous.warnings[0].code) == ("a", None, "no_arm")
    chosen = scenarios.route("home", "c", "u1")
    assert (chosen.backend, chosen.arm, chosen.rules.exclude) == ("c", None, {"x"})


def test_an_unknown_scenario_is_named():
    with pytest.raises(RequestError, match=r"'hoem'\. Did you mean `home`"):
        Scenarios({"home": {}}).route("hoem", None, None)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"splitt": {"a": 1}}, "`scenarios.home.splitt`. Did you mean `split`"),
        ({"split": {"a": 1}, "backend": "a"}, "`scenarios.home`: .* not both"),
        ({"split": {"a": 0}}, "`scenarios.home`: .* above 0"),
        ({"split": {"a": -1, "b": 2}}, "`scenarios.home.split.a`"),
        ({"split": {"a": "90%"}}, "`scenarios.home.split.a`"),
        ({"shadow": {"a": 10}}, "`scenarios.home.shadow.a`: .* equal to 1"),
        ({"rules": {"filtre": {}}}, "`scenarios.home.rules.filtre`"),
    ],
)
def test_a_broken_scenario_is_named(table, message):
    with pytest.raises(ConfigError, match=message):
        Scenarios({"home": table})
