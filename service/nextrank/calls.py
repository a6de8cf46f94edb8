"""Describes each method of `Reranker` and `Client` once, for its blocking and async forms."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import wraps
from typing import (
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
)
from urllib.parse import quote
from uuid import uuid4

import orjson

from nextrank.errors import RequestError
from nextrank.schema.answers import RerankResponse

T = TypeVar("T")
P = ParamSpec("P")
Id = str | int
Fields = Mapping[str, Any]
Json = dict[str, Any]


class Options(TypedDict, total=False):
    backend: str | None
    scenario: str | None
    top_n: int | None
    user_id: Id | None
    anonymous_id: Id | None
    time: datetime | float | str | None
    cart: Sequence[Id] | None
    query: str | None
    objective: Literal["value"] | Fields | None
    after: str | None
    fields: Sequence[str] | None
    context: Fields | None
    rules: Fields | None
    record: bool
    deadline_ms: float | None
    fallback: bool
    order: Literal["canonical", "given"]
    cache: bool
    explain: bool


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    read: Callable[[bytes], T]
    body: bytes | None = None
    headers: Mapping[str, str] | None = None


class Sender(Protocol):
    def _send(self, call: Call[T]) -> T: ...

    async def _asend(self, call: Call[T]) -> T: ...


def blocking(make: Callable[P, Call[T]]) -> Callable[Concatenate[Sender, P], T]:
    def method(self: Sender, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._send(make(*args, **kwargs))

    return wraps(make)(method)


def awaitable(
    make: Callable[P, Call[T]],
) -> Callable[Concatenate[Sender, P], Coroutine[Any, Any, T]]:
    async def method(self: Sender, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._asend(make(*args, **kwargs))

    return wraps(make)(method)


def rerank(
    *,
    history: Sequence[Id | Fields] | None = None,
    candidates: Sequence[Id | Fields],
    **options: Unpack[Options],
) -> Call[RerankResponse]:
    """Rank the candidates. The arguments are the fields of POST /rerank."""
    return _ranking("/rerank", {"history": history, "candidates": candidates, **options})


def recommend(
    *,
    history: Sequence[Id | Fields] | None = None,
    item_id: Id | None = None,
    retrieve: int | None = None,
    **options: Unpack[Options],
) -> Call[RerankResponse]:
    """Rank items from the whole catalog. The arguments are the fields of POST /recommend."""
    fields = {"history": history, "item_id": item_id, "retrieve": retrieve, **options}
    return _ranking("/recommend", fields)


def send_events(events: Sequence[Fields]) -> Call[Json]:
    """Store all of the events or none. Return the counts, and any `warnings`."""
    # The service dates an event that has no time, and the key gives a retry the same date.
    dated = all(isinstance(event, Mapping) and event.get("time") is not None for event in events)
    headers = None if dated else {"Idempotency-Key": uuid4().hex}
    return Call("POST", "/events", orjson.loads, encoded({"events": events}), headers)


def send_users(users: Sequence[Fields]) -> Call[Json]:
    """Store users' attributes. One with both `id` and `anonymous_id` is a login too."""
    return Call("POST", "/users", orjson.loads, encoded({"users": users}))


def send_items(items: Sequence[Fields]) -> Call[Json]:
    """Add items, change the fields given, or remove those in `unset`."""
    return Call("POST", "/items", orjson.loads, encoded({"items": items}))


def delete_item(item_id: Id) -> Call[Json]:
    """Delete the item, so that it is not recommended. It still counts in a user's history."""
    return Call("DELETE", f"/items/{_segment(item_id)}", orjson.loads)


def user(user_id: Id, *, anonymous: bool = False) -> Call[Json]:
    """Return what the service holds on this user, or with `anonymous` on this visitor."""
    return Call("GET", _user_path(user_id, anonymous), orjson.loads)


def delete_user(user_id: Id, *, anonymous: bool = False) -> Call[Json]:
    """Erase this user and their visitors, or with `anonymous` this visitor."""
    return Call("DELETE", _user_path(user_id, anonymous), orjson.loads)


def _user_path(user_id: Id, anonymous: bool) -> str:
    return f"/users/{_segment(user_id)}" + "?anonymous=true" * anonymous


def _ranking(path: str, fields: Json) -> Call[RerankResponse]:
    given = {name: value for name, value in fields.items() if value is not None}
    return Call("POST", path, RerankResponse.model_validate_json, encoded(given))


def _segment(key: Id) -> str:
    return quote(str(key), safe="").replace(".", "%2E")  # or the id ".." would change the path


def encoded(document: Json) -> bytes:
    try:
        return orjson.dumps(document, _plain, orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:
        raise RequestError(f"The arguments cannot be written as JSON. {error}.") from None


def _plain(value: Any) -> object:
    """Convert a value from a data frame or a database to a type that orjson can write."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Decimal):
        return float(value)
    for method in ("isoformat", "tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Sequence | set | frozenset) and not isinstance(value, bytes):
        return list(value)
    raise TypeError
