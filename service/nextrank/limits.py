"""The settings that bound what callers can make a worker hold or wait for."""

from pydantic import BaseModel, PositiveFloat, PositiveInt


class Limits(BaseModel):
    """Each applies to one worker, on every route."""

    max_header_bytes: PositiveInt = 64 * 2**10
    max_body_bytes: PositiveInt = 8 * 2**20
    max_body_values: PositiveInt = 1_000_000
    max_held_bytes: PositiveInt = 64 * 2**20
    max_connections: PositiveInt = 4096
    header_timeout_s: PositiveFloat = 10
    body_timeout_s: PositiveFloat = 30
