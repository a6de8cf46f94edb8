"""The schema of the bodies of POST /rerank and POST /recommend."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, field_validator, model_validator

from nextrank.engine.request import Order
from nextrank.rules.schema import RulesSchema
from nextrank.settings import Settings

LONGEST_DEADLINE_MS = 3_600_000
RETRIEVED = 200
TIME_FORMATS = "ISO 8601, or an epoch in s, ms, us or ns."


class Candidate(BaseModel):
    """Needs `id` or `title`. Any other key is an attribute. What is sent wins over the catalog."""

    model_config = ConfigDict(strict=True, extra="allow")

    id: str | int | None = Field(None, description="Without it, the title is the id.")
    title: str | None = None
    main_category: str | None = None
    categories: Annotated[list[str], Field(fail_fast=True)] | str | None = None
    description: str | None = None

    @model_validator(mode="after")
    def _is_identified(self) -> "Candidate":
        if self.id is None and not (self.title or "").strip():
            raise ValueError("needs an `id`, or a `title` that is not blank")
        return self


class HistoryItem(Candidate):
    """As a candidate, with the event's `time` and `type`."""

    time: float | str | None = Field(None, description=TIME_FORMATS)
    type: Any = Field(None, description="A string, such as `purchase`.")


class Options(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    user_id: str | int | None = None
    time: float | str | None = Field(None, description=f"Default: now. {TIME_FORMATS}")
    context: dict[str, Any] | None = Field(None, description="Attributes, such as the device.")
    backend: str | None = Field(None, description="One that GET /backends lists.")
    scenario: str | None = Field(None, description="One that GET /backends lists.")
    rules: SkipValidation[RulesSchema | None] = None  # `parse_rules` checks them
    top_n: int | None = Field(None, ge=1, description="Return only this many.")
    deadline_ms: float | None = Field(None, gt=0, le=LONGEST_DEADLINE_MS)
    fallback: bool = Field(True, description="If false, return the error instead.")
    order: Order = Field("canonical", description="How candidates are shown to a model.")
    cache: bool = Field(True, description="If false, reuse nothing from earlier requests.")
    explain: bool = False
    record: bool = Field(True, description="If false, it is neither logged nor counted as shown.")

    @field_validator("top_n", mode="before")
    @classmethod
    def _whole(cls, count: object) -> object:
        return int(count) if isinstance(count, float) and count.is_integer() else count


def request_models(settings: Settings) -> dict[str, type[Options]]:
    """By path. The limits are part of them, so that validation stops as soon as one is passed."""
    first_match = Field(union_mode="left_to_right")

    class WithHistory(Options):
        history: list[Annotated[str | int | HistoryItem, first_match]] | None = Field(
            None,
            max_length=settings.max_history,
            fail_fast=True,
            description="Oldest first. Without it, the one stored for `user_id` is used.",
        )

    class RerankRequest(WithHistory):
        candidates: list[Annotated[str | int | Candidate, first_match]] = Field(
            max_length=settings.max_candidates, fail_fast=True
        )

    class RecommendRequest(WithHistory):
        item_id: str | int | None = Field(None, description="Recommend items like this one.")
        retrieve: int = Field(
            min(RETRIEVED, settings.max_candidates),
            ge=1,
            le=settings.max_candidates,
            description="How many candidates to retrieve and rank; at least `top_n`.",
        )

    return {"/rerank": RerankRequest, "/recommend": RecommendRequest}
