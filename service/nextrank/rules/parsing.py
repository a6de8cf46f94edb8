"""From a request's or a scenario's `rules` to `Rules`, or to a message that names the place."""

import re
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, to_json

from nextrank.errors import RequestError
from nextrank.rules.conditions import comparable
from nextrank.rules.model import (
    ALWAYS,
    NO_RULES,
    SEEN,
    Boost,
    Cap,
    Condition,
    Period,
    Pin,
    Rules,
    Scalar,
    key_of,
)
from nextrank.rules.schema import (
    MAX_BYTES,
    MAX_CONDITIONS,
    BoostRule,
    CapRule,
    DatedRule,
    Operators,
    PinRule,
    RulesSchema,
    SeenRule,
)
from nextrank.schema.activity import DAY
from nextrank.schema.times import TIME_FORMATS, read_time
from nextrank.text.messages import NAME_CHARS, PROBLEMS_SHOWN, suggestion

CACHED_BYTES = 4096
ENTRIES: dict[str, type[BaseModel]] = {
    "boost": BoostRule,
    "pin": PinRule,
    "max_per": CapRule,
    "max_seen": SeenRule,
}
MEMBERSHIP: dict[str, Any] = {"eq": "in", "in": "in", "ne": "not_in", "not_in": "not_in"}
SCALAR = "a string, a number, true or false"
ID = "an id: a string or a whole number"


def parse_rules(document: object, written_at: str = "rules") -> Rules:
    """`document` is decoded JSON or TOML. Raises a RequestError."""
    if document is None:
        return NO_RULES
    try:
        text = to_json(document)
    except ValueError as error:
        raise RequestError(f"`{written_at}` is not plain data: {error}") from None
    if len(text) > MAX_BYTES:
        raise RequestError(f"`{written_at}` is over the limit of {MAX_BYTES} bytes.")
    # Most callers send the same few rules with every request.
    return (_parse if len(text) <= CACHED_BYTES else _parse.__wrapped__)(text, written_at)


@lru_cache(maxsize=512)
def _parse(text: bytes, at: str) -> Rules:
    try:
        sent = RulesSchema.model_validate_json(text)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)[: 4 * PROBLEMS_SHOWN]
        messages = list(dict.fromkeys(filter(None, (_describe(each, at) for each in problems))))
        raise RequestError(" ".join(messages[:PROBLEMS_SHOWN])) from None
    seen = sent.exclude_seen
    rules = Rules(
        tuple(_conditions(sent.filter or {}, f"{at}.filter")),
        frozenset(map(str.strip, map(str, sent.exclude or ()))),
        frozenset(seen) if isinstance(seen, list) else bool(seen),
        tuple(_boost(boost, f"{at}.boost[{n}]") for n, boost in enumerate(sent.boost or ())),
        tuple(_pin(pin, f"{at}.pin[{n}]") for n, pin in enumerate(sent.pin or ())),
        tuple(
            Cap(each.attribute, each.count, each.window, f"{at}.max_per[{n}]")
            for n, each in enumerate(sent.max_per or ())
        ),
        sent.diversity or 0.0,
        (Cap(SEEN, cap.count, cap.window, f"{at}.max_seen"),) if (cap := sent.max_seen) else (),
        zlib.crc32(text),
    )
    if len(rules.conditions) > MAX_CONDITIONS:
        raise RequestError(f"`{at}` has more than the limit of {MAX_CONDITIONS} conditions.")
    return rules


def _boost(sent: BoostRule, at: str) -> Boost:
    return Boost(tuple(_conditions(sent.where, f"{at}.where")), sent.by, at, _period(sent, at))


def _pin(sent: PinRule, at: str) -> Pin:
    return Pin(str(sent.id).strip(), sent.position, at, _period(sent, at))


def _period(sent: DatedRule, at: str) -> Period:
    if sent.from_ is None and sent.until is None:
        return ALWAYS
    start = ALWAYS.start if sent.from_ is None else read_time(sent.from_)
    stop = ALWAYS.stop if sent.until is None else read_time(sent.until)
    if start is None or stop is None:
        name = "from" if start is None else "until"
        raise RequestError(f"`{at}.{name}` cannot be read. It takes {TIME_FORMATS}")
    if any(re.fullmatch(r"20\d{6}(\.0)?", str(each)) for each in (sent.from_, sent.until)):
        raise RequestError(f"`{at}` has a date without hyphens. Write it as 2024-05-01.")
    if re.fullmatch(r"\d{4}-\d\d-\d\d", str(sent.until).strip()):
        stop += DAY
    if stop <= start:
        raise RequestError(f"`{at}.until` must be later than its `from`.")
    return Period(start, stop)


def _conditions(sent: Mapping[str, Operators | Scalar], at: str) -> Iterator[Condition]:
    for attribute, test in sent.items():
        here = f"{at}.{attribute[:NAME_CHARS]}"
        if not isinstance(test, Operators):
            yield _condition(attribute, "eq", test, here)
        elif operands := test.model_dump(by_alias=True, exclude_unset=True):
            for operator, operand in operands.items():
                yield _condition(attribute, operator, operand, f"{here}.{operator}")
        else:
            raise RequestError(f"`{here}` needs an operator: {', '.join(_keys(Operators))}.")


def _condition(attribute: str, operator: Any, operand: Any, at: str) -> Condition:
    if operator not in MEMBERSHIP:
        return Condition(
            attribute, operator, operand, comparable([] if operator == "exists" else [0]), at
        )
    values = operand if isinstance(operand, list) else [operand]
    values = list(map(str, values)) if attribute == "id" else values
    keys = frozenset(map(key_of, values))
    return Condition(attribute, MEMBERSHIP[operator], keys, comparable(values), at)


def _describe(problem: ErrorDetails, at: str) -> str | None:
    """Pydantic's path also names the branches of unions, which the caller never wrote."""
    kind, path = problem["type"], list(problem["loc"])
    expected, owner = None, ENTRIES.get(str(path[0]), RulesSchema) if path[1:] else RulesSchema
    match path:
        case ["filter", _, branch, *rest] | ["boost", _, "where", _, branch, *rest]:
            path = path[: len(path) - len(rest) - 1]
            if branch == "value":
                expected = f'{SCALAR}, or operators such as {{"in": [...]}} or {{"exists": false}}'
            else:
                owner, listed = Operators, rest[0] in ("in", "not_in")
                path += rest[: 2 if listed else 1]
                expected = SCALAR if rest[1:] else None
        case ["exclude", int(), _] | ["pin", _, "id", _]:
            path, expected = path[:-1], ID
        case ["pin" | "boost", _, "from" | "until", _]:
            path, expected = path[:-1], "a date, such as 2024-05-01, or a time"
        case ["exclude_seen", branch, *_]:
            if branch == "bool":
                return None  # its problem as a list says it all
            path, expected = path[:1], "true, false or a list of event types"
    where = at + "".join(f"[{p}]" if isinstance(p, int) else f".{p[:NAME_CHARS]}" for p in path)
    if kind == "extra_forbidden":
        what = {RulesSchema: "rule", Operators: "operator"}.get(owner, "key")
        hint = suggestion(str(path[-1])[:NAME_CHARS], _keys(owner))
        return f"Unknown {what} `{where}`.{hint or ' Use one of: ' + ', '.join(_keys(owner)) + '.'}"
    if kind == "missing":
        return f"`{where}` is required."
    if kind == "too_long":
        return f"`{where}` has more than the limit of {problem['ctx']['max_length']} entries."
    return f"`{where}` must be {expected or problem['msg'].removeprefix('Input should be ')}."


def _keys(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]
