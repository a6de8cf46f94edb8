from pydantic import BaseModel, Field, PositiveFloat, PositiveInt


class LiveSettings(BaseModel):
    state: str | None = Field(None, repr=False)  # a folder, or a URL that may hold a password
    max_batch: PositiveInt = 10_000

    # Records are deleted at either limit. Age counts from arrival, so an old log can be replayed.
    keep_events_days: PositiveFloat = 90
    keep_events_mb: PositiveFloat = 1024
    keep_rankings_days: PositiveFloat = 30
    keep_rankings_mb: PositiveFloat = 1024
