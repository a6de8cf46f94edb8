import pytest

from nextrank.errors import RequestError
from nextrank.rules.parsing import parse_rules

BOOST = {"where": {"sale": True}, "by": 2}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([], "`rules` must be an object."),
        ({"filtr": {}}, "Unknown rule `rules.filtr`. Did you mean `filter`?"),
        ({"filter": {"price": {"lteq": 5}}}, "operator `rules.filter.price.lteq`. Did you mean"),
        ({"filter": {"price": {"<": 5}}}, "`rules.filter.price.<`. Use one of: eq, ne, lt,"),
        ({"filter": {"price": {"in_": [5]}}}, "Unknown operator `rules.filter.price.in_`."),
        ({"filter": {"price": {"lte": "50"}}}, "`rules.filter.price.lte` must be a valid number."),
        ({"filter": {"price": {"lte": True}}}, "`rules.filter.price.lte` must be a valid number."),
        ({"filter": {"price": {"lte": 10**400}}}, "`rules.filter.price.lte` must be a "),
        ({"filter": {"price": {"gt": float("nan")}}}, "`rules.filter.price.gt` must be a finite"),
        ({"filter": {"price": {}}}, "`rules.filter.price` needs an operator"),
        ({"filter": {"brand": ["a"]}}, "`rules.filter.brand` must be a string, a number, true or"),
        ({"filter": {"brand": {"eq": None}}}, "`rules.filter.brand.eq` must be a string, a number"),
        ({"filter": {"brand": {"in": "a"}}}, "`rules.filter.brand.in` must be a valid array."),
        ({"filter": {"brand": {"in": ["a", []]}}}, "`rules.filter.brand.in[1]` must be a string"),
        ({"filter": {"a": {"in": [0] * 1001}}}, "`rules.filter.a.in` has more than the limit of"),
        ({"filter": dict.fromkeys(map(str, range(101)), 1)}, "`rules.filter` has more than the"),
        ({"boost": [BOOST | {"where": dict.fromkeys("abcd", 1)}] * 26}, "limit of 100 conditions"),
        ({"exclude": ["a", 1.5]}, "`rules.exclude[1]` must be an id"),
        ({"exclude": ["a"] * 10_001}, "`rules.exclude` has more than the limit of 10000"),
        ({"exclude": ["a" * 600_000]}, "`rules` is over the limit of 524288 bytes."),
        ({"exclude_seen": "purchase"}, "`rules.exclude_seen` must be true, false or a list"),
        ({"boost": [BOOST, BOOST | {"by": 0}]}, "`rules.boost[1].by` must be greater than"),
        ({"boost": [{"where": {"a": {"is": 1}}, "by": 2}]}, "operator `rules.boost[0].where.a.is`"),
        ({"boost": [{"wher": {}, "by": 2}]}, "key `rules.boost[0].wher`. Did you mean `where`?"),
        ({"pin": [{"id": "a"}]}, "`rules.pin[0].position` is required."),
        ({"pin": [{"id": None, "position": 1}]}, "`rules.pin[0].id` must be an id"),
        ({"pin": [{"id": "a", "position": 0}]}, "`rules.pin[0].position` must be greater than"),
        ({"max_per": {"attribute": "a", "count": 1}}, "`rules.max_per` must be a valid array."),
        ({"diversity": 2}, "`rules.diversity` must be less than or equal to 1."),
    ],
)
def test_a_mistake_is_named_by_its_place(rules, message):
    with pytest.raises(RequestError) as refusal:
        parse_rules(rules)
    assert message in str(refusal.value)


@pytest.mark.parametrize("empty", [None, {}, {"filter": {}, "pin": None, "exclude_seen": []}])
def test_empty_rules_are_no_rules(empty):
    assert not parse_rules(empty)


def test_a_request_adds_to_its_scenario_and_undoes_nothing():
    scenario = parse_rules(
        {"filter": {"price": {"lte": 50}}, "exclude": [1], "diversity": 0.3}, "scenarios.home.rules"
    )
    request = parse_rules({"filter": {"price": {"lte": 90}}, "exclude": ["b"], "diversity": 0.1})
    both = scenario + request
    places = [condition.written_at for condition in both.filter]
    assert places == ["scenarios.home.rules.filter.price.lte", "rules.filter.price.lte"]
    assert (both.exclude, both.diversity) == ({"1", "b"}, 0.3)


@pytest.mark.parametrize(
    ("first", "second", "both"),
    [(True, False, True), (["a"], True, True), (False, ["a"], {"a"}), (["a"], ["b"], {"a", "b"})],
)
def test_seen_types_add_up(first, second, both):
    one, other = (parse_rules({"exclude_seen": seen, "exclude": [1]}) for seen in (first, second))
    assert (one + other).exclude_seen == (other + one).exclude_seen == both
