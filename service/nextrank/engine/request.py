"""Declares what the engine is asked. Each field of a request's body is declared here, once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidateAs

from nextrank.backends.base import Notice
from nextrank.errors import RequestError
from nextrank.rules.model import NO_RULES, Rules
from nextrank.rules.parsing import parse_rules
from nextrank.rules.schema import RulesSchema
from nextrank.schema.columns import Entries
from nextrank.schema.items import LONGEST_ID, Attributes
from nextrank.schema.objective import Objective, SentObjective, read_objective
from nextrank.schema.subject import LARGEST_CART, LONGEST_QUERY, RetrievedBy, Subject
from nextrank.schema.times import TIME_FORMATS, read_time
from nextrank.schema.values import read_attributes
from nextrank.schema.writes import LONGEST_NAME

LONGEST_DEADLINE_MS = 3_600_000
LONGEST_CURSOR, MOST_FIELDS = 1_000_000, 32


class OnlyOn(NamedTuple):
    """Marks a field that callers may send to one route alone, or with None to no route."""

    path: str | None


def _seconds(sent: float | str) -> float:
    if (seconds := read_time(sent)) is None:
        raise RequestError(f"`time` cannot be read. It takes {TIME_FORMATS}")
    return seconds


def _as_id(sent: str | int) -> str:
    if len(text := str(sent)) > LONGEST_ID:
        raise RequestError(
            f"`user_id`, `anonymous_id` and `item_id` may have up to {LONGEST_ID} characters."
        )
    return text


def _cart(sent: object) -> tuple[str, ...]:
    if not isinstance(sent := [] if sent is None else sent, list) or len(sent) > LARGEST_CART:
        raise ValueError(f"`cart` must be a list of up to {LARGEST_CART} ids.")
    for at, key in enumerate(sent):
        if type(key) not in (str, int) or not 0 < len(str(key).strip()) <= LONGEST_ID:
            message = f"a string of up to {LONGEST_ID} characters, or a whole number"
            raise ValueError(f"`cart[{at}]` must be an id: {message}.")
    return tuple(sorted({str(key).strip() for key in sent}))


def _search(sent: str) -> str | None:
    if len(query := sent.strip()) > LONGEST_QUERY:
        raise ValueError(f"`query` may have up to {LONGEST_QUERY} characters.")
    return query or None


def _names(sent: object) -> tuple[str, ...]:
    names: list[Any] = sent if isinstance(sent, list) else [] if sent is None else [None]
    if len(names) <= MOST_FIELDS and all(type(n) is str and len(n) <= LONGEST_NAME for n in names):
        return tuple(dict.fromkeys(names))
    raise ValueError(f'`fields` must be a list of up to {MOST_FIELDS} names, such as ["title"].')


def _whole(count: object) -> object:
    return int(count) if isinstance(count, float) and count.is_integer() else count


Id = Annotated[str, ValidateAs(str | int, _as_id)]
Time = Annotated[float, ValidateAs(float | str, _seconds)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_whole)]
Context = Annotated[
    Attributes, ValidateAs(dict[str, Any] | None, lambda sent: read_attributes(sent or {}))
]
Cart = Annotated[tuple[str, ...], PlainValidator(_cart, list[str | int] | None)]
Search = Annotated[str, AfterValidator(_search)]
Names = Annotated[tuple[str, ...], PlainValidator(_names, list[str] | None)]
PresentationOrder = Literal["canonical", "given"]


@dataclass(slots=True)
class Request:
    """Holds a request, unchecked. The parser and the OpenAPI document follow its annotations."""

    history: Annotated[
        Entries | None,
        Field(description="Oldest first. Without it, the one stored for the ids is used."),
    ] = None
    candidates: Annotated[Entries, OnlyOn("/rerank")] = field(default_factory=lambda: Entries([]))
    retrieve: Annotated[
        int,
        Field(description="How many candidates to retrieve and rank; at least `top_n`."),
        OnlyOn("/recommend"),
    ] = 0
    item_id: Annotated[
        Id | None, Field(description="Recommend items like this one."), OnlyOn("/recommend")
    ] = None
    cart: Annotated[
        Cart, Field(description="Ids that go into the same order. They never come back.")
    ] = ()
    query: Annotated[Search | None, Field(description="What the user typed.")] = None
    user_id: Id | None = None
    anonymous_id: Annotated[
        Id | None, Field(description="The visitor's id, such as a cookie. It links nothing.")
    ] = None
    time: Annotated[Time | None, Field(description=f"Default: now. {TIME_FORMATS}")] = None
    context: Annotated[Context, Field(description="Attributes, such as the device.")] = field(
        default_factory=dict
    )
    backend: Annotated[str | None, Field(description="One that GET /backends lists.")] = None
    scenario: Annotated[str | None, Field(description="One that GET /backends lists.")] = None
    rules: Annotated[Rules, PlainValidator(parse_rules, RulesSchema | None)] = NO_RULES
    top_n: Annotated[Count | None, Field(description="Return only this many.")] = None
    objective: Annotated[
        Objective | None,
        PlainValidator(read_objective, SentObjective | None),
        Field(description="Order by the chance times the expected money, or times an attribute."),
    ] = None
    after: Annotated[
        str | None,
        Field(max_length=LONGEST_CURSOR, description="The `next` of the previous response."),
    ] = None
    fields: Annotated[Names, Field(description="Each result carries these, such as `title`.")] = ()
    deadline_ms: Annotated[float | None, Field(gt=0, le=LONGEST_DEADLINE_MS)] = None
    fallback: Annotated[bool, Field(description="If false, return the error instead.")] = True
    order: Annotated[
        PresentationOrder, Field(description="How candidates are shown to a model.")
    ] = "canonical"
    cache: Annotated[bool, Field(description="If false, reuse nothing from past requests.")] = True
    explain: bool = False
    record: Annotated[bool, Field(description="If false, nothing is logged or counted.")] = True

    # The engine changes this if it fills in the candidates.
    retriever: Annotated[RetrievedBy, OnlyOn(None)] = "caller"
    # The parser notes each attribute that was sent, with whether it could be read.
    item_keys: Annotated[Mapping[str, bool], OnlyOn(None)] = field(default_factory=dict)
    warnings: Annotated[Sequence[Notice], OnlyOn(None)] = ()

    @property
    def subject(self) -> Subject:
        return Subject(self.item_id, self.cart, self.query)


class Routing(Struct, gc=False):
    """Repeats the fields of a `Request` that choose its queue, so that they can be read first."""

    backend: str | None = None
    scenario: str | None = None
    user_id: str | int | None = None
    anonymous_id: str | int | None = None
    deadline_ms: Annotated[float, Meta(gt=0, le=LONGEST_DEADLINE_MS)] | None = None
    fallback: bool = True
