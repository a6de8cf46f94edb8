"""What a bundle says about itself."""

from typing import Any

from pydantic import BaseModel

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class EncoderRecord(BaseModel):
    name: str
    revision: str | None


class FileRecord(BaseModel):
    size: int
    crc32: int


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
    files: dict[str, FileRecord] = {}
    cases: list[str] = []  # not checked on opening, since serving does not need them
