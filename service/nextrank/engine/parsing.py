"""The body of POST /rerank: its schema, and messages that name what is wrong with one."""

from codecs import BOM_UTF8
from contextlib import suppress
from time import time as now
from typing import Annotated, Any

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, from_json

from nextrank.engine.entries import EntryReader, InvalidError
from nextrank.engine.request import NAME_CHARS, Order, Request
from nextrank.errors import RequestError
from nextrank.schema.times import read_time
from nextrank.schema.values import read_attributes
from nextrank.settings import Settings, suggestion

MOST_FIELDS = 100  # describing each unknown one would hold up other requests
PROBLEMS_SHOWN = 5
LONGEST_DEADLINE_MS = 3_600_000
TIME_FORMATS = "ISO 8601, or an epoch in s, ms, us or ns."
LIMIT_CODES = {"candidates": "too_many_candidates", "history": "history_too_long"}
EXPECTED = {
    "item": "an id (a string or a whole number), or an object with `id` or `title`",
    "id": "a string or a whole number",
    "user_id": "a string or a whole number",
    "categories": "a list of strings, or one string",
    "time": "a number or a string",
}


class Candidate(BaseModel):
    """Needs `id` or `title`. Any other key is an attribute. What is sent wins over the catalog."""

    model_config = ConfigDict(strict=True, extra="allow")

    id: str | int | None = Field(None, description="Without it, the title is the id.")
    title: str | None = None
    main_category: str | None = None
    categories: Annotated[list[str], Field(fail_fast=True)] | str | None = None
    description: str | None = None

    @model_validator(mode="after")
    def _is_identified(self) -> "Candidate":
        if self.id is None and not (self.title or "").strip():
            raise ValueError("needs an `id`, or a `title` that is not blank")
        return self


class HistoryItem(Candidate):
    """As a candidate, with the event's `time` and `type`."""

    time: float | str | None = Field(None, description=TIME_FORMATS)
    type: Any = Field(None, description="A string, such as `purchase`.")


class RequestParser:
    """The limits are part of the schema, so that validation stops as soon as one is passed."""

    def __init__(self, settings: Settings) -> None:
        first_match = Field(union_mode="left_to_right")

        class RerankRequest(BaseModel):
            model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

            history: list[Annotated[str | int | HistoryItem, first_match]] = Field(
                max_length=settings.max_history, fail_fast=True, description="Oldest first."
            )
            candidates: list[Annotated[str | int | Candidate, first_match]] = Field(
                max_length=settings.max_candidates, fail_fast=True
            )
            backend: str | None = Field(None, description="One that GET /backends lists.")
            top_n: int | None = Field(None, ge=1, description="Return only this many.")
            user_id: str | int | None = None
            deadline_ms: float | None = Field(None, gt=0, le=LONGEST_DEADLINE_MS)
            fallback: bool = Field(True, description="If false, return the error instead.")
            order: Order = Field("canonical", description="How candidates are shown to a model.")
            cache: bool = Field(True, description="If false, reuse nothing from earlier requests.")
            explain: bool = False
            time: float | str | None = Field(None, description=f"Default: now. {TIME_FORMATS}")
            context: dict[str, Any] | None = Field(None, description="Such as the device.")

        self.model = RerankRequest
        self._settings = settings

    def parse(self, body: bytes) -> Request:
        with suppress(ValueError):
            return self._read(orjson.loads(body), all_finite=True)
        # The slow way says what is wrong. It also reads a BOM, NaN and ids beyond 64 bits.
        document = _decode(body)
        try:
            self.model.model_validate(document)
        except ValidationError as error:
            raise self._refusal(error) from None
        return self._read(document, all_finite=False)

    def _read(self, document: Any, all_finite: bool) -> Request:
        if type(document) is not dict or len(document) > MOST_FIELDS:
            raise InvalidError
        sent = self.model.model_validate(document | {"history": [], "candidates": []})
        reader, settings = EntryReader(all_finite), self._settings
        return Request(
            reader.read(document.get("history"), settings.max_history, is_history=True),
            reader.read(document.get("candidates"), settings.max_candidates, is_history=False),
            backend=sent.backend,
            top_n=sent.top_n,
            user_id=None if sent.user_id is None else str(sent.user_id),
            deadline_ms=sent.deadline_ms,
            fallback=sent.fallback,
            order=sent.order,
            cache=sent.cache,
            explain=sent.explain,
            time=_moment(sent.time),
            context=read_attributes(sent.context) if sent.context else {},
            item_keys=reader.keys,
            warnings=reader.warnings,
        )

    def _refusal(self, error: ValidationError) -> RequestError:
        problems = error.errors(include_url=False, include_input=False)
        for problem in problems:
            if problem["type"] == "too_long":
                limit = problem["ctx"]["max_length"]
                message = f"`{problem['loc'][0]}` has more than the limit of {limit} items."
                return RequestError(message, code=LIMIT_CODES[str(problem["loc"][0])])
        messages = list(dict.fromkeys(filter(None, map(self._describe, problems))))
        return RequestError(" ".join(messages[:PROBLEMS_SHOWN]))

    def _describe(self, problem: ErrorDetails) -> str | None:
        kind, message = problem["type"], problem["msg"].removeprefix("Value error, ")
        match problem["loc"]:
            case (str(name),) if kind == "extra_forbidden":
                name = name[:NAME_CHARS]
                return f"Unknown field `{name}`.{suggestion(name, list(self.model.model_fields))}"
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
            case ("user_id" | "time" as name, *_):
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
    if isinstance(top_n := document.get("top_n"), float) and top_n.is_integer():
        document["top_n"] = int(top_n)
    return document


def _moment(sent: float | str | None) -> float:
    moment = now() if sent is None else read_time(sent)
    if moment is None:
        raise RequestError(f"`time` cannot be read. It takes {TIME_FORMATS}")
    return moment
