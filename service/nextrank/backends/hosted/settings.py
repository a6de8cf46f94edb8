"""What every hosted backend can be told, and what it reads from the environment."""

import os
import re
from dataclasses import dataclass

from pydantic import Field, HttpUrl, PositiveInt, ValidationError

from nextrank.backends.item_text import LanguageSettings
from nextrank.backends.limited_http import MAX_REPLY_BYTES
from nextrank.backends.settings import SettingsModel
from nextrank.errors import ConfigError


class Prices(SettingsModel):
    """US dollars per million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(default=0.0, ge=0, allow_inf_nan=False)

    def cost_usd(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class HostedSettings(LanguageSettings):
    model: str = Field(min_length=1)
    base_url: str | None = None
    # The pattern turns away a key pasted here in place of its variable's name.
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    timeout_s: float = Field(default=120.0, gt=0, allow_inf_nan=False)
    max_reply_bytes: PositiveInt = MAX_REPLY_BYTES
    concurrency: PositiveInt = 64
    prices: Prices | None = None
    max_prompt_tokens: PositiveInt = 900_000
    max_candidates: PositiveInt | None = None


@dataclass(frozen=True)
class Vendor:
    name: str
    key_variable: str
    url_variable: str
    default_url: str


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise ConfigError(
            f"{variable} is not set. Set it to your API key, or to any word for a server "
            "that checks none."
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise ConfigError(f"{variable} holds a space or a character that no API key has.")
    return key


def read_base_url(settings: HostedSettings, vendor: Vendor) -> str:
    source = "`base_url`" if settings.base_url else vendor.url_variable
    written = settings.base_url or os.environ.get(vendor.url_variable, "").strip()
    try:
        return str(HttpUrl(written or vendor.default_url)).rstrip("/")
    except ValidationError:
        # The value is not repeated, as a URL can hold a password.
        raise ConfigError(f"{source} must be a URL such as {vendor.default_url}") from None
