"""Loads the service's settings. Flags outrank NEXTRANK_* variables, which outrank the TOML file."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)
from pydantic_core import ErrorDetails

from nextrank.data.options import ItemOptions, names_in
from nextrank.errors import ConfigError
from nextrank.http.settings import HttpSettings
from nextrank.settings.live import LiveSettings
from nextrank.text.messages import suggestion

PREFIX = "NEXTRANK_"
API_KEYS = "NEXTRANK_API_KEYS"
WRITE_KEYS = "NEXTRANK_WRITE_KEYS"
TRACK_KEYS = "NEXTRANK_TRACK_KEYS"
KEYS = (API_KEYS, WRITE_KEYS, TRACK_KEYS)
CONFIG = "NEXTRANK_CONFIG"
SECRETS = {
    "api_keys": API_KEYS,
    "nextrank_api_keys": API_KEYS,
    "write_keys": WRITE_KEYS,
    "nextrank_write_keys": WRITE_KEYS,
    "track_keys": TRACK_KEYS,
    "nextrank_track_keys": TRACK_KEYS,
    "openai_api_key": "OPENAI_API_KEY",
    "typesafe_api_key": "TYPESAFE_API_KEY",
}
# Kubernetes gives every pod such variables for each Service whose name starts with "nextrank".
SERVICE_LINK = re.compile(r"\w+_(SERVICE_(HOST|PORT\w*)=|PORT_\d+_(TCP|UDP)\w*=|PORT=(tcp|udp)://)")
SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

Model = TypeVar("Model", bound=BaseModel)


class Settings(HttpSettings, LiveSettings):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    bundle: Path | None = None
    catalog: Path | None = None
    catalog_columns: ItemOptions = ItemOptions()
    llm: str | None = None
    enabled_backends: list[str] | None = None
    default_backend: str | None = None
    without_history: str | None = None  # None: popularity if it is on, or else passthrough
    backends: dict[str, dict[str, Any]] = Field({})  # each table is checked by its backend's type
    scenarios: dict[str, dict[str, Any]] = Field({})  # checked by `Scenarios`

    device: str = "auto"
    encoder: str | None = None
    embedding_cache_size: NonNegativeInt = 20_000

    notice: str | None = None  # a line at the top of the playground and the console
    allow_no_auth: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    deadline_ms: PositiveFloat | None = None
    max_candidates: PositiveInt = 5_000
    max_history: PositiveInt = 10_000

    retrain_every: PositiveFloat | None = None  # seconds

    stall_timeout_s: PositiveFloat = 30

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_any_case(cls, level: object) -> object:
        return level.lower() if isinstance(level, str) else level

    @field_validator("state", mode="before")
    @classmethod
    def _as_text(cls, state: object) -> object:
        return os.fspath(state) if isinstance(state, os.PathLike) else state

    @field_validator("retrain_every", mode="before")
    @classmethod
    def _in_seconds(cls, period: object) -> object:
        if period is None:
            return None
        if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", str(period).strip().lower())):
            raise ValueError("write a number and s, m, h or d, such as 24h")
        return float(found[1]) * SECONDS_IN[found[2]]

    @field_validator("encoder")
    @classmethod
    def _names_a_model(cls, name: str | None) -> str | None:
        if name == "none":  # `train` accepts "none", but here the hub would be asked for it
            raise ValueError("to serve without an encoder, leave `semantic` out of --backends")
        return name


def load_settings(
    flags: Mapping[str, Any], environment: Mapping[str, str] = os.environ
) -> Settings:
    """Merge and check the settings. In `flags`, `config` is the TOML file and None is unset."""
    given = {name: value for name, value in flags.items() if value is not None}
    config = given.pop("config", None) or environment.get(CONFIG)
    merged: dict[str, Any] = {}
    for layer in (
        _read_file(Path(config)) if config else {},
        _read_environment(environment),
        given,
    ):
        merged |= _with_backend_list(layer)
    return validated(Settings, merged)


def api_keys() -> list[str]:
    return list(names_in(os.environ.get(API_KEYS, "")))


def write_keys() -> list[str]:
    return list(names_in(os.environ.get(WRITE_KEYS, "")))


def track_keys() -> list[str]:
    return list(names_in(os.environ.get(TRACK_KEYS, "")))


def validated(model: type[Model], values: Mapping[str, Any], prefix: str = "") -> Model:
    """Return the checked model. Errors leave out values, which may be misplaced secrets."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = (_describe(problem, model, prefix) for problem in error.errors())
        raise ConfigError(" ".join(dict.fromkeys(problems))) from None


def _describe(problem: ErrorDetails, model: type[BaseModel], prefix: str) -> str:
    path = [str(part) for part in problem["loc"]]
    name = (prefix + ".".join(path)).rstrip(".")
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting `{name}`.{suggestion(path[-1], _keys_of(model, path[:-1]))}"
    if path[:1] == ["fallback"]:  # pydantic would give one message for each type that it takes
        return f"Bad setting `{prefix}fallback`: it takes a backend's name, or false."
    return f"Bad setting `{name}`: {problem['msg'].rstrip('.').removeprefix('Value error, ')}."


def _keys_of(model: type[BaseModel], table: list[str]) -> list[str]:
    if not table:
        return list(model.model_fields)
    annotation = model.model_fields[table[0]].annotation
    kinds = get_args(annotation) or [annotation]
    return [key for kind in kinds for key in getattr(kind, "model_fields", ())]


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"Cannot read the settings file {path} as UTF-8 TOML: {error}") from None
    for name in values:
        if variable := SECRETS.get(name.lower()):
            raise ConfigError(f"`{name}` is a secret: take it out of {path} and set {variable}.")
    if isinstance(tables := values.get("backends"), list) and dict in map(type, tables):
        raise ConfigError(f"In {path}, write `[backends.NAME]` for each, not `[[backends]]`.")
    for table in (values, *(tables.values() if isinstance(tables, dict) else ())):
        for name in ("bundle", "catalog"):
            if isinstance(table, dict) and isinstance(table.get(name), str):
                table[name] = path.parent / os.path.expanduser(table[name])
    if isinstance(state := values.get("state"), str) and "://" not in state:
        values["state"] = str(path.parent / os.path.expanduser(state))
    return values


def _read_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    known = {PREFIX + name.upper(): name for name in Settings.model_fields}
    values = {}
    for variable, value in environment.items():
        if not variable.startswith(PREFIX) or variable in (*KEYS, CONFIG):
            continue
        if SERVICE_LINK.match(f"{variable}={value}"):
            continue
        if variable not in known:
            hint = suggestion(variable, [*known, *KEYS, CONFIG])
            raise ConfigError(f"Unknown setting `{variable}`.{hint}")
        if value:  # compose passes an unset variable on as an empty one
            values[known[variable]] = value
    return values


def _with_backend_list(layer: dict[str, Any]) -> dict[str, Any]:
    """Read a `backends` that is not a table as the list to load, with the default first."""
    if isinstance(layer.get("backends"), str | list):
        layer["enabled_backends"] = layer.pop("backends")
    names = layer.get("enabled_backends")
    if isinstance(names, str):
        names = layer["enabled_backends"] = list(names_in(names))
    if names and isinstance(names, list):
        layer.setdefault("default_backend", names[0])
    return layer
