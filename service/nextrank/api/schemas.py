"""The responses' shapes. /rerank builds its JSON by hand, and tests hold it to these."""

from typing import Any

from pydantic import BaseModel, Field

from nextrank.backends.base import Needs, ScoreType
from nextrank.backends.settings import Shortlist
from nextrank.engine.request import Reason


class Result(BaseModel):
    id: str
    index: int = Field(description="The candidate's place in the request.")
    score: float | None = Field(description="Higher is better; null if it was not scored.")


class FallbackLabel(BaseModel):
    source: str = Field(alias="from", description="The backend that was asked.")
    reason: Reason


class ResponseWarning(BaseModel):
    code: str
    message: str


class TokenUsage(BaseModel):
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


class Timing(BaseModel):
    total: float
    queue: float = Field(description="Waiting for admission.")
    backend: float = Field(description="The successful attempt.")
    retries: float = Field(description="Failed attempts and the waits between them.")


class RerankResponse(BaseModel):
    backend: str = Field(description="The backend that answered.")
    model: str
    bundle: str | None = Field(description="The version of the bundle behind that backend.")
    score_type: ScoreType
    tied: int = Field(description="How many candidates share their score with another.")
    results: list[Result] = Field(description="Best first.")
    fallback: FallbackLabel | None
    warnings: list[ResponseWarning]
    usage: TokenUsage | None
    timing_ms: Timing
    explanation: dict[str, Any] | None = Field(None, description="Only with `explain`.")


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


class BundleInfo(BaseModel):
    version: str
    name: str
    recipe: str
    holdout: str
    repeats: str
    fingerprint: str
    last_event_time: float | None = Field(description="Of the newest event that training saw.")


class Limits(BaseModel):
    max_candidates: int
    max_history: int
    max_body_bytes: int


class BackendList(BaseModel):
    default: str
    backends: list[BackendInfo]
    bundle: BundleInfo | None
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
