"""Checks the shape of a batch of writes, or refuses it with a 422 that names the field."""

from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from nextrank.engine.entries import CATEGORIES
from nextrank.engine.parsing import decode
from nextrank.errors import RequestError
from nextrank.schema.items import LONGEST_ID, Value
from nextrank.schema.times import TIME_FORMATS
from nextrank.schema.values import MOST_QUANTITY, MOST_VALUE, read_value
from nextrank.schema.writes import LONGEST_NAME
from nextrank.text.messages import NAME_CHARS, suggestion

Name = Annotated[str, Field(max_length=LONGEST_NAME)]
WholeFloat = Annotated[float, Field(multiple_of=1, gt=-(2**53), lt=2**53)]
Id = Annotated[str, Field(max_length=LONGEST_ID, pattern=r"\S")] | int | WholeFloat
OptionalId = Annotated[str, Field(max_length=LONGEST_ID)] | int | WholeFloat | None
Time = Annotated[str | int | float | None, Field(description=TIME_FORMATS)]
AN_ID = f"a whole number, or a string of 1 to {LONGEST_ID} characters that is not blank"
EXPECTED = {
    **dict.fromkeys(("id", "user_id", "anonymous_id", "item_id", "order_id"), AN_ID),
    **dict.fromkeys(
        ("type", "ranking_id", "query"), f"a string of up to {LONGEST_NAME} characters"
    ),
    "time": f"from 1970 on: {TIME_FORMATS.rstrip('.')}",
    "quantity": f"a number of up to {MOST_QUANTITY:,.0f}, which is negative for a return",
    "value": f"a number from 0 to {MOST_VALUE:,.0f}; only a return's may be negative",
    "categories": CATEGORIES,
    "unset": "a list of the names of fields",
}

Posted = TypeVar("Posted")


class Batch(Generic[Posted]):
    def __init__(self, name: str, model: type[Posted], limit: int) -> None:
        self._name, self._limit = name, limit
        self._schema = TypeAdapter(model).json_schema()
        listed: Any = list[model]  # type: ignore[valid-type]
        self._adapter: TypeAdapter[list[Posted]] = TypeAdapter(
            Annotated[listed, Field(fail_fast=True)]
        )

    def openapi(self, example: dict[str, Any]) -> dict[str, Any]:
        entries = {"type": "array", "maxItems": self._limit, "items": self._schema}
        schema = {
            "type": "object",
            "properties": {self._name: entries},
            "required": [self._name],
            "additionalProperties": False,
        }
        content = {"application/json": {"schema": schema, "example": {self._name: [example]}}}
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

    def place(self, index: int, key: str) -> str:
        return f"`{self._name}[{index}].{key[:NAME_CHARS]}`"

    def refusal(self, index: int, key: str, problem: str | None = None) -> RequestError:
        problem = problem or f"must be {EXPECTED.get(key, 'a string')}"
        return RequestError(f"{self.place(index, key)} {problem}. Nothing was stored.")

    def attribute(self, index: int, key: str, sent: object) -> Value | None:
        """Return an attribute's value, or None if it is null or empty."""
        if (value := read_value(sent)) is None and isinstance(sent, dict | list) and sent:
            expected = "must be a number, a boolean, a string or a list of strings"
            raise self.refusal(index, key, expected)
        return value

    def _refusal(self, problem: ErrorDetails) -> RequestError:
        index, *inside = problem["loc"]
        if not inside:
            return RequestError(f"`{self._name}[{index}]` must be an object. Nothing was stored.")
        key, known = str(inside[0])[:NAME_CHARS], list(self._schema["properties"])
        if problem["type"] == "extra_forbidden":
            hint = suggestion(key, known) or f" The fields are {', '.join(known)}."
            return RequestError(
                f"{self.place(int(index), key)} is unknown.{hint} Nothing was stored."
            )
        return self.refusal(
            int(index), key, "is required" if problem["type"] == "missing" else None
        )
