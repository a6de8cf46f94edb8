"""The body of POST /rerank: its schema, and messages that name what is wrong with one."""

from codecs import BOM_UTF8
from itertools import islice
from typing import Annotated, Any, cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, from_json

from nextrank.engine.request import Entry, InlineItem, Order, Request
from nextrank.engine.resolve import NAME_CHARS, NAMES_SHOWN
from nextrank.errors import RequestError
from nextrank.schema.items import ItemText
from nextrank.settings import Settings, suggestion

PROBLEMS_SHOWN = 5
LONGEST_DEADLINE_MS = 3_600_000
LIMIT_CODES = {"candidates": "too_many_candidates", "history": "history_too_long"}
EXPECTED = {
    "item": "an id (a string or a whole number), or an object with `id` or `title`",
    "id": "a string or a whole number",
    "user_id": "a string or a whole number",
    "categories": "a list of strings, or one string",
    "time": "a number or a string",
}


class Candidate(BaseModel):
    """Needs `id` or `title`. Fields sent here win over the catalog's; other keys are ignored."""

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

    def inline(self) -> InlineItem:
        categories = [self.categories] if isinstance(self.categories, str) else self.categories
        text = ItemText(
            self.title or "",
            self.main_category or "",
            tuple(filter(str.strip, categories or ())),
            self.description or "",
        )
        item_id = text.title if self.id is None else str(self.id)
        return InlineItem(item_id, text, tuple(islice(self.model_extra or (), NAMES_SHOWN + 1)))


class HistoryItem(Candidate):
    """As a candidate, with an optional `time`."""

    time: float | str | None = Field(None, description="Accepted; the list's order is what counts.")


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

        self.model = RerankRequest

    def parse(self, body: bytes) -> Request:
        document = _decode(body)
        try:
            sent = self.model.model_validate(document)
        except ValidationError as error:
            raise self._refusal(error) from None
        has_objects = body.count(b"{") > 1
        return Request(
            _entries(sent.history) if has_objects else cast(list[Entry], sent.history),
            _entries(sent.candidates) if has_objects else cast(list[Entry], sent.candidates),
            sent.backend,
            sent.top_n,
            None if sent.user_id is None else str(sent.user_id),
            sent.deadline_ms,
            sent.fallback,
            sent.order,
            sent.cache,
            sent.explain,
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
            case ("user_id", *_):
                return f"`user_id` must be {EXPECTED['user_id']}."
        return f"`{problem['loc'][0]}`: {message}."


def _decode(body: bytes) -> dict[str, Any]:
    """Apart from validation, which can then refuse an oversized list without walking it."""
    try:
        document = from_json(body.removeprefix(BOM_UTF8), cache_strings="keys")
    except ValueError as error:
        raise RequestError(f"Invalid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise RequestError("The body must be a JSON object with `history` and `candidates`.")
    if len(document) > 100:  # describing each unknown one would hold up other requests
        raise RequestError(f"The request has {len(document)} fields; /docs lists the known ones.")
    if isinstance(top_n := document.get("top_n"), float) and top_n.is_integer():
        document["top_n"] = int(top_n)
    return document


def _entries(sent: list[Any]) -> list[Entry]:
    return [entry.inline() if isinstance(entry, Candidate) else entry for entry in sent]
