"""Defines the two routes with which `nextrank push` reads the catalog and sends its differences."""

import asyncio
from time import time as now
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from nextrank.api.batches import Batch, Name
from nextrank.api.schemas import CatalogItem
from nextrank.http.bodies import read_body
from nextrank.live.records import item_record
from nextrank.live.state import Live
from nextrank.live.stores.base import Record
from nextrank.rules.index import CatalogIndex
from nextrank.rules.rulebook import Rulebook
from nextrank.schema.columns import Entries
from nextrank.schema.items import LONGEST_ID, ItemText, ItemUpdate

SLOTS_A_PAGE = 500  # a page then holds up rankings for a few milliseconds


class CatalogPage(BaseModel):
    items: list[CatalogItem]
    next: int | None = Field(description="Send it as `start`. It is null on the last page.")
    size: int = Field(description="Of the whole catalog.")


class ExactItem(BaseModel):
    """Its values are stored as they are, and it is listed even if it was deleted."""

    model_config = ConfigDict(strict=True, extra="forbid")

    id: Annotated[str, Field(max_length=LONGEST_ID, pattern=r"\S")]
    title: str = ""
    main_category: str = ""
    categories: list[str] = []
    description: str = ""
    attributes: dict[str, Any] = {}
    unset: list[Name] = []
    deleted: bool = False


class CatalogChanged(BaseModel):
    accepted: int


def catalog_routes(router: APIRouter, live: Live, rulebook: Rulebook, most_items: int) -> None:
    items = Batch("items", ExactItem, most_items)

    @router.get("/catalog", response_model=CatalogPage)
    async def catalog(start: Annotated[int, Query(ge=0, le=2**53)] = 0) -> Response:
        """A page of the whole catalog, in an order that every worker shares."""
        await asyncio.sleep(0)  # rankings that are waiting go first
        return Response(_page(rulebook.index, start), media_type="application/json")

    def records(body: bytes) -> tuple[list[Record], list[str]]:
        updates, deleted = [], []
        for at, item in enumerate(items.read(body)):
            if item.deleted:
                deleted.append(item.id)
                continue
            sent = {name: items.attribute(at, name, v) for name, v in item.attributes.items()}
            attributes = {name: value for name, value in sent.items() if value is not None}
            text = ItemText(item.title, item.main_category, (*item.categories,), item.description)
            updates.append(
                item_record(item.id, ItemUpdate(text, attributes, (*item.unset,)), now())
            )
        return updates, deleted

    @router.patch(
        "/catalog", openapi_extra=items.openapi({"id": "mug", "attributes": {"price": 8}})
    )
    async def change_catalog(request: Request) -> CatalogChanged:
        """Changes and deletes items that have been read and typed already."""
        updates, deleted = await read_body(records, await request.body())
        await live.edit_items(updates, deleted)
        return CatalogChanged(accepted=len(updates) + len(deleted))


def _page(index: CatalogIndex, start: int) -> bytes:
    stop = start + SLOTS_A_PAGE
    ids = [index.ids[start + at] for at in index.known[start:stop].nonzero()[0].tolist()]
    items = index.catalog.items(Entries(ids))
    rows = [
        {"id": key, **items.text(at)._asdict(), "attributes": items.attributes(at)}
        for at, key in enumerate(ids)
    ]
    following = stop if stop < len(index.ids) else None
    return orjson.dumps({"items": rows, "next": following, "size": len(index.catalog)}, dict)
