"""From a body to a `Request`, or to a message that names what is wrong with it."""

from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from nextrank.engine.entries import EntryReader, InvalidError
from nextrank.engine.event_columns import decode_with_columns
from nextrank.engine.fields import TIME_FORMATS, request_models
from nextrank.engine.request import NAME_CHARS, Request
from nextrank.errors import RequestError
from nextrank.rules.parsing import parse_rules
from nextrank.schema.subject import NO_SUBJECT, Subject
from nextrank.schema.times import read_time
from nextrank.schema.values import read_attributes
from nextrank.settings import Settings, suggestion

MOST_FIELDS = 100  # describing each unknown one would hold up other requests
PROBLEMS_SHOWN = 5
LIMIT_CODES = {"candidates": "too_many_candidates", "history": "history_too_long"}
EXPECTED = {
    "item": "an id (a string or a whole number), or an object with `id` or `title`",
    "id": "a string or a whole number",
    "user_id": "a string or a whole number",
    "item_id": "a string or a whole number",
    "categories": "a list of strings, or one string",
    "time": "a number or a string",
}


class RequestParser:
    def __init__(self, settings: Settings) -> None:
        self.models = request_models(settings)
        self._max_history = settings.max_history
        self._max_candidates = settings.max_candidates
        # Compiled now, so that no request waits for it.
        self.parse(b'{"history": [{"id": 1, "time": "2024-05-01"}], "candidates": []}')

    def __reduce__(self) -> tuple[Any, ...]:
        """Its models are made at run time, so another process makes its own."""
        limits: Any = {"max_history": self._max_history, "max_candidates": self._max_candidates}
        return RequestParser, (Settings.model_construct(**limits),)

    def parse(self, body: bytes, path: str = "/rerank") -> Request:
        with suppress(ValueError):
            return self._read(decode_with_columns(body), path, all_finite=True)
        # The slow way says what is wrong. It also reads a BOM, NaN and ids beyond 64 bits.
        document = _decode(body)
        _check(document, self.models[path], _lacks_history(document, path))
        return self._read(document, path, all_finite=False)

    def _read(self, document: Any, path: str, all_finite: bool) -> Request:
        if type(document) is not dict or len(document) > MOST_FIELDS:
            raise InvalidError
        if _lacks_history(document, path):
            raise InvalidError
        history, candidates = document.pop("history", None), document.get("candidates", [])
        if "candidates" in document:
            document["candidates"] = []
        sent = self.models[path].model_validate(document)
        reader, item_id = EntryReader(all_finite), vars(sent).get("item_id")
        return Request(
            None if history is None else reader.read(history, self._max_history, is_history=True),
            reader.read(candidates, self._max_candidates, is_history=False),
            backend=sent.backend,
            scenario=sent.scenario,
            rules=parse_rules(sent.rules),
            top_n=sent.top_n,
            user_id=None if sent.user_id is None else str(sent.user_id),
            time=_moment(sent.time),
            context=read_attributes(sent.context) if sent.context else {},
            deadline_ms=sent.deadline_ms,
            fallback=sent.fallback,
            order=sent.order,
            cache=sent.cache,
            explain=sent.explain,
            record=sent.record,
            retrieve=self._retrieved(sent) if path == "/recommend" else 0,
            subject=NO_SUBJECT if item_id is None else Subject(str(item_id)),
            item_keys=reader.keys,
            warnings=reader.warnings,
        )

    def _retrieved(self, sent: Any) -> int:
        return int(min(max(sent.retrieve, sent.top_n or 0), self._max_candidates))


def _lacks_history(document: dict[str, Any], path: str) -> bool:
    return path == "/rerank" and document.get("history") is None and document.get("user_id") is None


def _check(document: dict[str, Any], model: type[BaseModel], lacks_history: bool) -> None:
    problems = []
    try:
        model.model_validate(document)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)
    for problem in problems:
        if problem["type"] == "too_long":
            limit = problem["ctx"]["max_length"]
            message = f"`{problem['loc'][0]}` has more than the limit of {limit} items."
            raise RequestError(message, code=LIMIT_CODES[str(problem["loc"][0])])
    messages = ["`history` is required."] if lacks_history else []
    messages += dict.fromkeys(filter(None, (_describe(problem, model) for problem in problems)))
    if messages:
        raise RequestError(" ".join(messages[:PROBLEMS_SHOWN]))


def _describe(problem: ErrorDetails, model: type[BaseModel]) -> str | None:
    kind, message = problem["type"], problem["msg"].removeprefix("Value error, ")
    match problem["loc"]:
        case (str(name),) if kind == "extra_forbidden":
            name = name[:NAME_CHARS]
            return f"Unknown field `{name}`.{suggestion(name, list(model.model_fields))}"
        case (name,) if kind == "missing":
            return f"`{name}` is required."
        case (_, int(), "str" | "int"):
            return None  # the same item's problem as an object says it all
        case (name, int(index), _) if kind == "value_error":
            return f"`{name}[{index}]` {message}."
        case (name, int(index), _):
            return f"`{name}[{index}]` must be {EXPECTED['item']}."
        case (name, int(index), _, key, *_):
            return f"`{name}[{index}].{key}` must be {EXPECTED.get(str(key), 'a string')}."
        case ("user_id" | "item_id" | "time" as name, *_):
            return f"`{name}` must be {EXPECTED[name]}."
    return f"`{problem['loc'][0]}`: {message}."


def _decode(body: bytes) -> dict[str, Any]:
    """Apart from validation, which can then refuse an oversized list without walking it."""
    try:
        document = from_json(body.removeprefix(BOM_UTF8), cache_strings="keys")
    except ValueError as error:
        raise RequestError(f"Invalid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise RequestError("The body must be a JSON object with `history` and `candidates`.")
    if len(document) > MOST_FIELDS:
        raise RequestError(f"The request has {len(document)} fields; /docs lists the known ones.")
    return document


def _moment(sent: float | str | None) -> float | None:
    if (moment := read_time(sent)) is None and sent is not None:
        raise RequestError(f"`time` cannot be read. It takes {TIME_FORMATS}")
    return moment
