import re

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, field_validator

from nextrank.data.options import names_in

ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+")


class LiveSettings(BaseModel):
    state: str | None = Field(None, repr=False)  # a folder, or a URL that may hold a password
    max_batch: PositiveInt = 10_000

    # Records are deleted at either limit. Age counts from arrival, so an old log can be replayed.
    keep_events_days: PositiveFloat = 90
    keep_events_mb: PositiveFloat = 1024
    keep_rankings_days: PositiveFloat = 30
    keep_rankings_mb: PositiveFloat = 1024

    order_types: list[str] = []  # the event types that are lines of an order; by default, by name

    # These are for the tracking routes.
    cors_origins: list[str] = []
    track_rate: PositiveFloat = 1000  # events a second, for each public key and worker
    segment_events: dict[str, str] = {}
    segment_item_key: str | None = None

    @field_validator("order_types", mode="before")
    @classmethod
    def _as_a_list(cls, types: object) -> object:
        return list(names_in(types)) if isinstance(types, str) else types

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _as_browsers_send_them(cls, origins: object) -> object:
        if not (
            isinstance(origins, str)
            or (isinstance(origins, list) and all(isinstance(o, str) for o in origins))
        ):
            return origins
        found = [origin.lower().rstrip("/") for origin in names_in(origins)]
        if not all(map(ORIGIN.fullmatch, found)):
            raise ValueError(
                "write each as a scheme and a host, such as https://shop.example, or *"
            )
        return found
