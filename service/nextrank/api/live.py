"""Defines the routes that write and show live state. The gateway checks their key."""

import asyncio
import random
from collections.abc import Callable
from functools import partial
from itertools import filterfalse, islice
from time import time as now
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Header, Path, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.convertors import PathConvertor, register_url_convertor

from nextrank.api.batches import Batch
from nextrank.api.catalog import catalog_routes
from nextrank.api.posted_items import ItemReader, PostedItem
from nextrank.api.posted_people import PostedEvent, PostedUser, posted_events, posted_profiles
from nextrank.engine.engine import Engine
from nextrank.engine.retrieving import rulebook
from nextrank.errors import NoStateError
from nextrank.http.bodies import read_body
from nextrank.http.replies import PROBLEM_TYPE
from nextrank.live.doubts import Doubts, WriteWarning
from nextrank.live.intake import Intake, take_in
from nextrank.live.records import item_record, whole_microseconds
from nextrank.live.state import NO_STATE
from nextrank.live.stores.base import Record
from nextrank.schema.ids import is_visitor, visitor_key
from nextrank.schema.items import Value
from nextrank.schema.writes import Profile
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.metrics import Metrics

PROBLEMS = {
    403: "The key may rank, but is no write key.",
    404: "The service runs without --state.",
    413: "The body is too large.",
    422: "A bad request. Nothing was stored.",
    429: "Writes arrive too fast. Wait as long as Retry-After says.",
    503: "The store is down, or did not confirm the write. Wait as long as Retry-After says.",
}
EVENT = {"user_id": "u1", "item_id": "mug", "type": "purchase", "quantity": 2, "value": 16}
USER = {"id": "u1", "anonymous_id": "a7", "country": "DE"}
ITEM = {"id": "mug", "title": "Blue tea mug", "price": 8}
PROBLEM = {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
WRITES = {
    "/events": "POST",
    "/users": "POST",
    "/items": "POST",
    "/catalog": "PATCH",
    "/items/{id:any_id}": "DELETE",
    "/users/{id:any_id}": "DELETE",
}
TRIED = 20  # keys for each user wanted, since most may be visitors'
Route = TypeVar("Route", bound=Callable[..., Any])
# Format 1 logged rankings under ids of any length, and those users must stay erasable.
IdInPath = Annotated[str, Path(alias="id", min_length=1)]
IsAnonymous = Annotated[bool, Query(description="If true, the id is an `anonymous_id`.")]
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
    skipped: int = Field(0, description="Left out for a reason in `warnings`, if any were.")
    warnings: list[WriteWarning] = []


class ItemsStored(BaseModel):
    accepted: int
    warnings: list[WriteWarning] = []


class UsersStored(BaseModel):
    accepted: int
    erased: int = Field(0, description="Left out as older than their user's erasure, if any were.")
    warnings: list[WriteWarning] = []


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
    quantity: float | None = None
    value: float | None = None
    order_id: str | None = None
    query: str | None = None


class LoggedRanking(BaseModel):
    ranking_id: str
    time: float


class User(BaseModel):
    user_id: str = Field(description="For a visitor, the last user to log in as them, or empty.")
    anonymous_ids: list[str] = []
    attributes: dict[str, Value] = {}
    history: list[PastEvent] = Field(description="From the bundle and the store, oldest first.")
    stored_events: int
    rankings: list[LoggedRanking]


def live_routes(engine: Engine, settings: LiveSettings, metrics: Metrics) -> APIRouter:
    live, resources = engine.live, engine.resources
    problems: dict[int | str, dict[str, Any]] = {
        status: {"description": text, "content": PROBLEM} for status, text in PROBLEMS.items()
    }
    router = APIRouter(generate_unique_id_function=lambda route: route.name, responses=problems)
    events = Batch("events", PostedEvent, settings.max_batch)
    items = Batch("items", PostedItem, settings.max_batch)
    users = Batch("users", PostedUser, settings.max_batch)
    reading = asyncio.Semaphore(2)  # more large users at once would crowd rankings out of the GIL
    if not live.is_on:  # added first, so they match before the real routes
        for path, method in WRITES.items():
            router.add_api_route(path, _no_state, methods=[method], include_in_schema=False)

    def post(path: str, described: dict[str, Any]) -> Callable[[Route], Route]:
        return router.post(path, openapi_extra=described, response_model_exclude_defaults=True)

    def event_records(arrived: float, doubts: Doubts, body: bytes) -> tuple[Intake, int, int]:
        usable, sent = posted_events(events, body, arrived, resources.meanings, doubts)
        intake = take_in(usable, (), resources, doubts, whole_microseconds(arrived))
        return intake, len(usable), sent

    def user_records(doubts: Doubts, body: bytes) -> tuple[Intake, list[Profile]]:
        profiles = posted_profiles(users, body, now(), doubts)
        return take_in((), profiles, resources, doubts), profiles

    def item_records(doubts: Doubts, body: bytes) -> list[Record]:
        updates = ItemReader(items, rulebook(resources).index, doubts).read(body)
        return [item_record(item_id, update, now()) for item_id, update in updates]

    @post("/events", events.openapi(EVENT))
    async def post_events(request: Request, idempotency_key: RetryKey = None) -> EventsStored:
        """Stores all of the events or none. One user, item, type, time and order counts once."""
        body, doubts = await request.body(), Doubts()
        async with live.arrivals.dating(body, idempotency_key) as arrived:
            intake, usable, sent = await read_body(partial(event_records, arrived, doubts), body)
            written = await live.add(intake)
        return EventsStored(
            accepted=written.added,
            duplicates=usable - written.added - written.erased,
            erased=written.erased,
            skipped=sent - usable,
            warnings=doubts.publish(metrics),
        )

    @post("/users", users.openapi(USER))
    async def post_users(request: Request) -> UsersStored:
        """Stores users' attributes, and links visitors to users."""
        doubts = Doubts()
        intake, profiles = await read_body(partial(user_records, doubts), await request.body())
        await live.add(intake)
        erased = sum(each.time <= live.erased_at(each.key) for each in profiles)
        warnings = doubts.publish(metrics)
        return UsersStored(accepted=len(profiles) - erased, erased=erased, warnings=warnings)

    @post("/items", items.openapi(ITEM))
    async def post_items(request: Request) -> ItemsStored:
        """Adds items, changes the fields given, and removes those in `unset`."""
        doubts = Doubts()
        records = await read_body(partial(item_records, doubts), await request.body())
        await live.edit_items(records)
        return ItemsStored(accepted=len(records), warnings=doubts.publish(metrics))

    @router.delete("/items/{id:any_id}")
    async def delete_item(item_id: IdInPath) -> ItemDeleted:
        """The item is not offered from now on, until it is posted with a title."""
        await live.edit_items((), [resources.catalog.id_of(item_id)])
        return ItemDeleted(deleted=item_id)

    @router.get("/users")
    async def sample_users(limit: Annotated[int, Query(ge=1, le=200)] = 20) -> UserSample:
        """Some of the bundle's users, at random."""
        if live.users is None:
            return UserSample(users=[])
        chosen = random.sample(range(len(live.users)), min(limit * TRIED, len(live.users)))
        keys = (key for key in map(live.users.id, chosen) if not is_visitor(key))
        return UserSample(users=list(islice(filterfalse(live.is_erased, keys), limit)))

    @router.get("/users/{id:any_id}", response_model=User)
    async def get_user(user_id: IdInPath, anonymous: IsAnonymous = False) -> Response:
        """What is held on a user and their visitors. The lists are empty for an unknown one."""
        async with reading:
            held = await asyncio.to_thread(live.held_on, _key(user_id, anonymous))
        return Response(held, media_type="application/json")

    @router.delete("/users/{id:any_id}")
    async def erase_user(user_id: IdInPath, anonymous: IsAnonymous = False) -> UserErased:
        """Erases all that is held on a user and their visitors, and hides it in the bundle."""
        await live.erase(_key(user_id, anonymous))
        return UserErased(erased=user_id)

    catalog_routes(router, live, rulebook(resources), settings.max_batch)
    return router


def _key(sent: str, is_anonymous: bool) -> str:
    return visitor_key(sent.strip()) if is_anonymous else sent


async def _no_state() -> Response:
    raise NoStateError(NO_STATE)
