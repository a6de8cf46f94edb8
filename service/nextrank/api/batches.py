"""Turns the bodies of POST /events and POST /items into records, or a 422 that says why not."""

from typing import Annotated, Any, Generic, NotRequired, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import ErrorDetails
from typing_extensions import TypedDict

from nextrank.engine.entries import CATEGORIES, EntryReader
from nextrank.engine.parsing import decode
from nextrank.errors import RequestError
from nextrank.live.records import event_record, item_record, whole_microseconds
from nextrank.live.stores.base import Record
from nextrank.schema.items import LONGEST_ID, ItemData, ItemText
from nextrank.schema.times import TIME_FORMATS, read_times
from nextrank.schema.values import read_value
from nextrank.text.messages import NAME_CHARS, suggestion

LONGEST_NAME = 512
Name = Annotated[str, Field(max_length=LONGEST_NAME)]
Id = Annotated[str, Field(max_length=LONGEST_ID, pattern=r"\S")] | int
AN_ID = f"a whole number, or a string of 1 to {LONGEST_ID} characters that is not blank"
EXPECTED = dict.fromkeys(("id", "user_id", "item_id"), AN_ID) | {
    "time": f"from 1970 on: {TIME_FORMATS.rstrip('.')}",
    "type": f"a string of up to {LONGEST_NAME} characters",
    "ranking_id": f"a string of up to {LONGEST_NAME} characters",
    "categories": CATEGORIES,
}


@with_config(strict=True, extra="forbid")
class PostedEvent(TypedDict):
    """`time` is now unless given. `ranking_id` is that of the ranking that showed the item."""

    user_id: Id
    item_id: Id
    time: NotRequired[Annotated[str | int | float | None, Field(description=TIME_FORMATS)]]
    type: NotRequired[Name | None]
    ranking_id: NotRequired[Name | None]


class PostedItem(BaseModel):
    """Any other key is an attribute. A field that is left out, null or empty stays as it is."""

    model_config = ConfigDict(strict=True, extra="allow")

    id: Id
    title: str | None = None
    main_category: str | None = None
    categories: Annotated[list[str], Field(fail_fast=True)] | str | None = None
    description: str | None = None


Posted = TypeVar("Posted", PostedEvent, PostedItem)


class Batch(Generic[Posted]):
    def __init__(self, name: str, model: type[Posted], limit: int) -> None:
        self._name, self._limit = name, limit
        self._schema = TypeAdapter(model).json_schema()
        listed: Any = list[model]  # type: ignore[valid-type]
        self._adapter: TypeAdapter[list[Posted]] = TypeAdapter(
            Annotated[listed, Field(fail_fast=True)]
        )

    def openapi(self) -> dict[str, Any]:
        entries = {"type": "array", "maxItems": self._limit, "items": self._schema}
        schema = {
            "type": "object",
            "properties": {self._name: entries},
            "required": [self._name],
            "additionalProperties": False,
        }
        content = {"application/json": {"schema": schema}}
        return {"requestBody": {"required": True, "content": content}}

    def read(self, body: bytes) -> list[Posted]:
        document = decode(body)
        sent = document.get(self._name) if isinstance(document, dict) else None
        if not isinstance(sent, list) or len(document) > 1:
            raise RequestError(f'The body must be {{"{self._name}": [...]}}, with no other field.')
        if len(sent) > self._limit:
            message = f"`{self._name}` has more than the limit of {self._limit}. Send it in parts."
            raise RequestError(message, code="batch_too_large")
        try:
            return self._adapter.validate_python(sent)
        except ValidationError as error:
            problems = error.errors(include_url=False, include_input=False)
            # A misspelt key is also a missing one, and the spelling is the better hint.
            first = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
            raise self._refusal(first) from None

    def _refusal(self, problem: ErrorDetails) -> RequestError:
        index, *inside = problem["loc"]
        if not inside:
            return _refusal(f"{self._name}[{index}]", "must be an object.")
        key = str(inside[0])[:NAME_CHARS]
        place, known = f"{self._name}[{index}].{key}", list(self._schema["properties"])
        if problem["type"] == "extra_forbidden":
            hint = suggestion(key, known) or f" The fields are {', '.join(known)}."
            return _refusal(place, f"is unknown.{hint}")
        if problem["type"] == "missing":
            return _refusal(place, "is required.")
        return _refusal(place, f"must be {EXPECTED.get(key, 'a string')}.")


def event_records(batch: Batch[PostedEvent], arrived: float, body: bytes) -> list[Record]:
    """Return the events as records. Those without a time are given `arrived`."""
    events = batch.read(body)
    times = read_times([arrived if (at := event.get("time")) is None else at for event in events])
    if len(unread := np.flatnonzero(~(times >= 0))):
        raise _refusal(f"events[{unread[0]}].time", f"must be {EXPECTED['time']}.")
    return [
        event_record(
            str(event["user_id"]),
            str(event["item_id"]),
            whole_microseconds(time),
            event.get("type") or None,
            event.get("ranking_id") or None,
        )
        for event, time in zip(events, times.tolist(), strict=True)
    ]


def item_records(batch: Batch[PostedItem], body: bytes) -> list[Record]:
    items = batch.read(body)
    for index, item in enumerate(items):
        for key, value in (item.model_extra or {}).items():
            if isinstance(value, dict | list) and value and read_value(value) is None:
                expected = "must be a number, a boolean, a string or a list of strings."
                raise _refusal(f"items[{index}].{key[:NAME_CHARS]}", expected)
    # Ranking requests use the same reader, so the same text gives the same item.
    read = EntryReader().read("items", list(map(dict, items)))
    return [
        item_record(item_id, ItemData(read.texts.get(at, ItemText()), read.attributes.get(at, {})))
        for at, item_id in enumerate(read.ids)
    ]


def _refusal(place: str, problem: str) -> RequestError:
    return RequestError(f"`{place}` {problem} Nothing was stored.")
