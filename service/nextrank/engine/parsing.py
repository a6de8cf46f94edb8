"""Turns a body into a `Request`, or into a message that names what is wrong with it."""

from codecs import BOM_UTF8
from dataclasses import fields
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic_core import ErrorDetails, from_json

from nextrank.engine.entries import EntryReader, PlainEvent, list_field
from nextrank.engine.request import OnlyOn, Request, Routing
from nextrank.errors import RequestError
from nextrank.schema.columns import Entries
from nextrank.schema.ids import read_id
from nextrank.settings import Settings
from nextrank.text.messages import NAME_CHARS, PROBLEMS_SHOWN, suggestion

STARTS = ("history", "user_id", "anonymous_id", "cart", "query")  # /rerank needs one
RETRIEVED = 200
MOST_FIELDS = 100  # describing more unknown fields than this would hold up other requests
STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
TYPE_WANTED = {"string_type": "a string", "int_type": "a whole number"}
USUAL_FIELDS: dict[str, Any] = {f.name: Any for f in fields(Request)} | {
    "history": list[PlainEvent]
}
UsualBody = msgspec.defstruct(
    "UsualBody",
    [(name, kind, msgspec.UNSET) for name, kind in USUAL_FIELDS.items()],
    forbid_unknown_fields=True,
)

decode_routing = msgspec.json.Decoder(Routing).decode  # skips the lists, which is most of a body


def decode(body: bytes) -> Any:
    """Decode any route's JSON. Accept NaN, which Python writes, and ids beyond 64 bits."""
    try:
        return from_json(body.removeprefix(BOM_UTF8), cache_strings="keys")
    except ValueError as error:
        hint = "" if body.lstrip()[:1] in b"{[" else " Send UTF-8, plain or gzipped."
        raise RequestError(f"Invalid JSON: {error}.{hint}") from None


def decode_request(body: bytes) -> Any:
    """Decode as `decode` does, but without a dict for each event if the history is a usual one."""
    try:
        usual = msgspec.structs.asdict(msgspec.json.decode(body, type=UsualBody))
    except (ValueError, RecursionError):
        return decode(body)
    return {name: value for name, value in usual.items() if value is not msgspec.UNSET}


class RequestParser:
    def __init__(self, settings: Settings) -> None:
        self.models = {path: _model(path, settings) for path in ("/rerank", "/recommend")}
        self._most_candidates = settings.max_candidates

    def parse(self, body: bytes, path: str = "/rerank") -> Request:
        document, model, reader = decode_request(body), self.models[path], EntryReader()
        if not isinstance(document, dict):
            raise RequestError("The body must be a JSON object with `history` and `candidates`.")
        if (count := len(document)) > MOST_FIELDS:
            raise RequestError(f"The request has {count} fields; /docs lists the known ones.")
        problems = []
        if path == "/rerank" and all(document.get(name) is None for name in STARTS):
            problems.append("`history` is required.")
        try:
            sent = model.model_validate(document, context=reader)
        except ValidationError as error:
            problems += _describe(error.errors(include_url=False, include_input=False), model)
        if problems:
            raise RequestError(" ".join(problems[:PROBLEMS_SHOWN]))
        values = vars(sent)
        given = dict(zip(document, map(values.get, document), strict=True))
        if "anonymous_id" in given:
            given["anonymous_id"] = read_id(given["anonymous_id"])
            if given["anonymous_id"] is None and given.get("user_id") is None:
                given["user_id"] = ""  # nobody, whose history is empty
        if given.get("anonymous_id") and read_id(given.get("user_id")) is None:
            given["user_id"] = None
        if path == "/rerank" and all(given.get(name) is None for name in STARTS[:3]):
            given["history"] = Entries([])  # even if the cart or the query turns out to be empty
        if "retrieve" in values:
            wanted = max(values["retrieve"], values["top_n"] or 0)
            given["retrieve"] = min(wanted, self._most_candidates)
        return Request(**given, item_keys=reader.keys, warnings=reader.warnings)


def _model(path: str, settings: Settings) -> type[BaseModel]:
    """Make the schema of one route's body from the fields of `Request` and the service's limits."""
    most = settings.max_candidates
    limited: dict[str, tuple[Any, Any]] = {
        "history": (list_field("history", settings.max_history), None),
        "candidates": (list_field("candidates", most), ...),
        "retrieve": (Annotated[int, Field(ge=1, le=most)], min(RETRIEVED, most)),
    }
    sent: dict[str, Any] = {}
    for field in fields(Request):
        marks = getattr(field.type, "__metadata__", ())
        if all(mark.path == path for mark in marks if isinstance(mark, OnlyOn)):
            is_plain = isinstance(field.default, str | bool)
            sent[field.name] = field.type, field.default if is_plain else None
            if field.name in limited:
                kind, default = limited[field.name]
                sent[field.name] = Annotated[kind, *marks], default
    return create_model(f"{path[1:].title()}Request", __config__=STRICT, **sent)


def _describe(problems: list[ErrorDetails], model: type[BaseModel]) -> list[str]:
    """Return one message for each field, although pydantic reports each type that a union takes."""
    messages: dict[str, str] = {}
    for problem in problems:
        name, kind = str(problem["loc"][0])[:NAME_CHARS], problem["type"]
        if kind == "extra_forbidden":
            messages[name] = f"Unknown field `{name}`.{suggestion(name, list(model.model_fields))}"
        elif kind == "missing":
            messages[name] = f"`{name}` is required."
        elif kind == "value_error":
            messages[name] = problem["msg"].removeprefix("Value error, ")
        elif problem["loc"][1:]:
            start = f"{messages[name][:-1]} or" if name in messages else f"`{name}` must be"
            messages[name] = f"{start} {TYPE_WANTED.get(kind, 'a number')}."
        else:
            messages[name] = f"`{name}`: {problem['msg']}."
    return list(messages.values())
