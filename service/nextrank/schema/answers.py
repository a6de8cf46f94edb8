"""Defines the response. The engine builds its JSON by hand, and tests check it against these."""

from typing import Any, Literal

from pydantic import BaseModel, Field

ScoreType = Literal["probability", "choice_probability", "score", "rank"]
Reason = Literal["deadline", "overloaded", "circuit_open", "error", "no_history"]


class Result(BaseModel):
    id: str
    index: int = Field(description="The candidate's place in the request.")
    score: float | None = Field(description="Higher is better; null if it was not scored.")
    fields: dict[str, Any] | None = Field(None, description="Only with `fields`.")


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
    queue: float = Field(description="Waiting for admission, and behind others' new text.")
    backend: float = Field(description="The successful attempt.")
    retries: float = Field(description="Failed attempts and the waits between them.")


class Removed(BaseModel):
    id: str
    rule: Literal["filter", "exclude", "exclude_seen"]
    attribute: str | None = Field(None, description="With `filter`: the one that it failed on.")


class RerankResponse(BaseModel):
    ranking_id: str = Field(description="Send it with the events that follow from this ranking.")
    backend: str = Field(description="The backend that answered.")
    model: str
    bundle: str | None = Field(description="The version of the bundle behind that backend.")
    scenario: str | None
    arm: str | None = Field(description="The backend that the scenario's split chose.")
    score_type: ScoreType
    tied: int = Field(description="How many candidates share their score with another.")
    results: list[Result] = Field(description="Best first.")
    next: str | None = Field(None, description="Send it as `after`. It is null on the last page.")
    removed: list[Removed] | None = Field(None, description="Only with rules.")
    fallback: FallbackLabel | None
    warnings: list[ResponseWarning]
    usage: TokenUsage | None
    timing_ms: Timing
    explanation: dict[str, Any] | None = Field(None, description="Only with `explain`.")
