from typing import Annotated

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt


class HttpSettings(BaseModel):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    workers: PositiveInt = 1
    startup_timeout_s: PositiveInt = 900
    drain_s: PositiveInt = 1
    shutdown_timeout_s: PositiveInt = 25

    # These bound what callers can make one worker hold or wait for, on every route.
    max_header_bytes: PositiveInt = 64 * 2**10
    max_body_bytes: PositiveInt = 8 * 2**20
    max_body_values: PositiveInt = 1_000_000
    max_held_bytes: PositiveInt = 64 * 2**20
    max_connections: PositiveInt = 4096
    header_timeout_s: PositiveFloat = 10
    body_timeout_s: PositiveFloat = 30
