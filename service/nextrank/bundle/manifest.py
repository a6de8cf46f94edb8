"""What a bundle says about itself."""

from typing import Any

from pydantic import BaseModel

FORMAT_VERSION = 2
MANIFEST = "manifest.json"


class EncoderRecord(BaseModel):
    name: str
    revision: str | None


class FileRecord(BaseModel):
    size: int
    crc32: int


class DataRecord(BaseModel):
    """Of all the events that were read, held out or not."""

    events: int
    users: int
    items: int
    first_time: float | None
    last_time: float | None
    types: dict[str, int]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    recipe: str
    holdout: str
    repeats: str
    fingerprint: str  # of the events and items
    models: list[str]
    encoder: EncoderRecord | None
    settings: dict[str, Any]
    metrics: dict[str, Any]
    event_types: list[str] = []  # those that training saw
    target_types: list[str] = []  # empty where all of them are targets
    only_these_types: bool = False  # events of other types were left out, and live ones are too
    fusion: dict[str, Any] | None = None  # its groups, windows and feature names
    shapes: dict[str, dict[str, int]] = {}  # by model
    trained_at: float | None = None
    learned_until: float | None = None  # the newest time that any part has learned from
    data: DataRecord | None = None
    missing_attributes: dict[str, float] = {}  # the share of training candidates without each
    new_item_share: float | None = None  # of the validation targets
    files: dict[str, FileRecord] = {}
    cases: list[str] = []  # not checked on opening, since serving does not need them
