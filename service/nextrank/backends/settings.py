"""Defines the settings of every `[backends.NAME]` table. A type adds its own in a subclass."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt


class SettingsModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Shortlist(SettingsModel):
    backend: str
    size: PositiveInt


class BackendSettings(SettingsModel):
    bundle: Path | None = None  # in place of the service's
    fallback: str | Literal[False] | None = None
    shortlist: Shortlist | None = None
    tie_break: str | None = None
    permutations: PositiveInt = 1
    deadline_ms: PositiveFloat | None = None
    concurrency: PositiveInt = 2
    queue_size: NonNegativeInt = 256
    max_attempts: PositiveInt = 6
    retry_wait_s: PositiveFloat = 0.5  # before the second attempt; it doubles from there
    breaker_failures: NonNegativeInt | None = None  # 0: no breaker; None: as `Traits.fallible` says
    breaker_cooldown_s: PositiveFloat = 10
