"""Defines the routes that write and show live state. The gateway checks their key."""

import asyncio
import random
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.convertors import PathConvertor, register_url_convertor

from nextrank.api.batches import Batch, PostedEvent, PostedItem, event_records, item_records
from nextrank.http.bodies import read_body
from nextrank.http.replies import PROBLEM_TYPE, problem
from nextrank.live.state import NO_STATE, Live
from nextrank.settings.live import LiveSettings

PROBLEMS = {
    403: "The key may rank, but is no write key.",
    404: "The service runs without --state.",
    413: "The body is too large.",
    422: "A bad request. Nothing was stored.",
    429: "Writes arrive too fast. Wait as long as Retry-After says.",
    503: "The store is down, or did not confirm the write. Wait as long as Retry-After says.",
}
PROBLEM = {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
WRITES = {
    "/events": "POST",
    "/items": "POST",
    "/items/{id:any_id}": "DELETE",
    "/users/{id:any_id}": "DELETE",
}
# Format 1 logged rankings under ids of any length, and those users must stay erasable.
IdInPath = Annotated[str, Path(alias="id", min_length=1)]
RetryKey = Annotated[
    str | None,
    Header(max_length=256, description="With the same body, makes undated events count once."),
]


class AnyId(PathConvertor):
    regex = r"[\s\S]+"  # `path` stops at a line break, and so would match a different id


register_url_convertor("any_id", AnyId())


class EventsStored(BaseModel):
    accepted: int
    duplicates: int
    erased: int = Field(0, description="Left out as older than their user's erasure, if any were.")


class ItemsStored(BaseModel):
    accepted: int


class ItemDeleted(BaseModel):
    deleted: str


class UserErased(BaseModel):
    erased: str


class UserSample(BaseModel):
    users: list[str]


class PastEvent(BaseModel):
    id: str
    time: float | None = Field(description="Seconds since 1970.")
    type: str | None


class LoggedRanking(BaseModel):
    ranking_id: str
    time: float


class User(BaseModel):
    user_id: str
    history: list[PastEvent] = Field(description="From the bundle and the store, oldest first.")
    stored_events: int
    rankings: list[LoggedRanking]


def live_routes(live: Live, settings: LiveSettings) -> APIRouter:
    problems: dict[int | str, dict[str, Any]] = {
        status: {"description": text, "content": PROBLEM} for status, text in PROBLEMS.items()
    }
    router = APIRouter(generate_unique_id_function=lambda route: route.name, responses=problems)
    events = Batch("events", PostedEvent, settings.max_batch)
    items = Batch("items", PostedItem, settings.max_batch)
    reading = asyncio.Semaphore(2)  # more large users at once would crowd rankings out of the GIL
    if not live.is_on:  # added first, so they match before the real routes
        for path, method in WRITES.items():
            router.add_api_route(path, _no_state, methods=[method], include_in_schema=False)

    @router.post("/events", openapi_extra=events.openapi(), response_model_exclude_defaults=True)
    async def post_events(request: Request, idempotency_key: RetryKey = None) -> EventsStored:
        """Stores all of the events or none. The same user, item, type and time counts once."""
        body = await request.body()
        async with live.arrivals.dating(body, idempotency_key) as arrived:
            records = await read_body(partial(event_records, events, arrived), body)
            added, erased = await live.add_events(records)
        return EventsStored(accepted=added, duplicates=len(records) - added - erased, erased=erased)

    @router.post("/items", openapi_extra=items.openapi())
    async def post_items(request: Request) -> ItemsStored:
        """Adds items, or changes the fields given."""
        records = await read_body(partial(item_records, items), await request.body())
        await live.add_items(records)
        return ItemsStored(accepted=len(records))

    @router.delete("/items/{id:any_id}")
    async def delete_item(item_id: IdInPath) -> ItemDeleted:
        """The item is unknown from now on, until it is posted again."""
        await live.delete_item(item_id)
        return ItemDeleted(deleted=item_id)

    @router.get("/users")
    async def sample_users(limit: Annotated[int, Query(ge=1, le=200)] = 20) -> UserSample:
        """Some of the bundle's users, at random."""
        if live.users is None:
            return UserSample(users=[])
        chosen = random.sample(range(len(live.users)), min(limit, len(live.users)))
        return UserSample(users=[u for u in map(live.users.id, chosen) if not live.is_erased(u)])

    @router.get("/users/{id:any_id}", response_model=User)
    async def get_user(user_id: IdInPath) -> Response:
        """What is held on a user. The lists are empty for an unknown one."""
        async with reading:
            held = await asyncio.to_thread(live.held_on, user_id)
        return Response(held, media_type="application/json")

    @router.delete("/users/{id:any_id}")
    async def erase_user(user_id: IdInPath) -> UserErased:
        """Erases the user's events and rankings, and hides their history in the bundle."""
        await live.erase_user(user_id)
        return UserErased(erased=user_id)

    return router


async def _no_state() -> Response:
    return Response(problem(404, "no_state", NO_STATE).body, 404, media_type=PROBLEM_TYPE)
