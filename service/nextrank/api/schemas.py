"""Declares the bodies of problem documents and of the responses in `routes.py`."""

from typing import Any

from pydantic import BaseModel, Field

from nextrank.backends.base import Needs
from nextrank.backends.settings import Shortlist
from nextrank.schema.answers import ScoreType, TokenUsage


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable, so that clients can branch on it.")
    detail: str
    usage: TokenUsage | None = Field(None, description="Only if failed attempts were billed.")


class BackendInfo(BaseModel):
    name: str
    type: str
    model: str
    bundle: str | None
    score_type: ScoreType
    needs: Needs
    needs_history: bool
    reads_order: bool = Field(description="It reads the candidates' order as the retriever's.")
    reads_times: bool
    attributes: list[str] = Field(description="The item attributes that it reads.")
    event_types: list[str] = Field(description="Those that it was trained on.")
    order_sensitive: bool
    max_candidates: int | None = Field(description="The model's own limit, after any shortlist.")
    fallback: str | None
    shortlist: Shortlist | None
    tie_break: str | None
    permutations: int
    deadline_ms: float | None


class ScenarioInfo(BaseModel):
    name: str
    backend: str | None
    split: dict[str, float] | None
    shadow: dict[str, float]
    rules: dict[str, Any]
    objective: str | dict[str, str] | None = None
    top_n: int | None = None
    goal: str | None = None
    gain: float | None = None


class BundleInfo(BaseModel):
    version: str
    name: str
    recipe: str
    holdout: str
    repeats: str
    fingerprint: str
    last_event_time: float | None = Field(description="Of the newest event that training saw.")


class StateInfo(BaseModel):
    last_event_time: float | None = Field(description="Of the newest live event.")
    store_id: str | None = Field(None, description="Null until this worker has read the store.")
    generation: int | None = Field(None, description="Each `nextrank restore` adds one.")
    max_batch: int = Field(10_000, description="The most entries in one write.")
    hidden_catalog_items: int = Field(
        0, description="Items whose live changes hide newer values in the `catalog` file."
    )


class Limits(BaseModel):
    max_candidates: int
    max_history: int
    max_body_bytes: int


class BackendList(BaseModel):
    default: str
    backends: list[BackendInfo]
    bundle: BundleInfo | None
    scenarios: list[ScenarioInfo]
    state: StateInfo | None = Field(description="Null without --state.")
    notice: str | None = Field(None, description="The config's line for the top of the pages.")
    may_write: bool = Field(True, description="This key opens the write routes and the console.")
    catalog_size: int
    limits: Limits


class CatalogItem(BaseModel):
    id: str
    title: str
    main_category: str
    categories: list[str]
    description: str
    attributes: dict[str, bool | int | float | str | list[str]]


class ItemList(BaseModel):
    items: list[CatalogItem]


class Status(BaseModel):
    status: str
