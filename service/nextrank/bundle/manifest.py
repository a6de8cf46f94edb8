"""Defines the manifest, in which a bundle describes itself."""

import zlib
from mmap import mmap
from pathlib import Path
from typing import Any, Literal, Self

import orjson
from pydantic import BaseModel

from nextrank.schema.event_types import TypeMeanings

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
ATTRIBUTE_HISTORY = "attribute_history.json"


class EncoderRecord(BaseModel):
    name: str
    revision: str | None


class FileRecord(BaseModel):
    size: int
    crc32: int

    @classmethod
    def of(cls, content: bytes | mmap) -> Self:
        return cls(size=len(content), crc32=zlib.crc32(content))

    @classmethod
    def of_file(cls, path: Path) -> Self:
        """Read the file in parts, as it can be as large as all else in memory."""
        size = crc32 = 0
        with path.open("rb") as file:
            while part := file.read(2**20):
                size, crc32 = size + len(part), zlib.crc32(part, crc32)
        return cls(size=size, crc32=crc32)


def checksum_of(manifest: dict[str, Any]) -> int:
    """Return the checksum of a decoded manifest, whatever its spacing and order of keys."""
    return zlib.crc32(orjson.dumps(manifest | {"checksum": None}, option=orjson.OPT_SORT_KEYS))


class DataRecord(BaseModel):
    """Of all the events that were read, held out or not."""

    events: int
    users: int
    items: int
    first_time: float | None
    last_time: float | None
    types: dict[str, int]


class EvaluationRecord(BaseModel):
    """The gate's figures on one set of cases."""

    kind: str  # of request
    judged_on: str
    cases: int
    ndcg_at_10: dict[str, float]  # of the new model, the old one and the simple rules
    lead: tuple[float, float, float] | None  # over the old one: its mean, and its 99% interval


class Verdict(BaseModel):
    """What the gate decided. `kept` means the old network, with everything else refreshed."""

    outcome: Literal["passed", "kept", "refused"] = "passed"
    reasons: list[str] = []
    evaluations: list[EvaluationRecord] = []
    overlap: dict[str, float] = {}  # by kind: the share of the old model's top ten that stay


class PageResult(BaseModel):
    """Holds one page's NDCG@10 or share of money, for `fusion` and for the simple rule."""

    page: str
    cases: int
    fusion: float
    rule_name: str
    rule: float
    error: float  # the standard error of their difference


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
    negative_types: list[str] | None = None  # None: returns and dislikes, by their names
    has_catalog: bool | None = None  # whether it was given items; earlier releases do not say
    only_these_types: bool = False  # events of other types were left out, and live ones are too
    fusion: dict[str, Any] | None = None  # its groups, windows and feature names
    shapes: dict[str, dict[str, int]] = {}  # by model
    trained_at: float | None = None
    learned_until: float | None = None  # the newest time that any part has learned from
    # These two are set if the tables are newer than the networks, and say what those learned from.
    network_until: float | None = None
    network_items: int | None = None  # these items are the first rows
    case_inputs: list[str] | None = None  # the attributes and context of the user's own cases
    gate: Verdict | None = None
    data: DataRecord | None = None
    missing_attributes: dict[str, float] = {}  # the share of training candidates without each
    pages: list[PageResult] = []
    new_item_share: float | None = None  # of the validation targets
    files: dict[str, FileRecord] = {}
    cases: list[str] = []
    # These are the files in `users/` and `cases/`, which may be absent. Each is checked when read.
    optional_files: dict[str, FileRecord] = {}
    checksum: int | None = None  # of all the other fields; the first releases wrote none

    def type_meanings(self) -> TypeMeanings:
        counts = self.data.types if self.data else {}
        commonest_first = sorted(self.event_types, key=lambda name: -counts.get(name, 0))
        return TypeMeanings(commonest_first, self.target_types, self.negative_types)

    def inputs_from_cases(self) -> list[str]:
        """Return `case_inputs`, or work them out for a bundle that did not record them."""
        if self.case_inputs is not None:
            return self.case_inputs
        columns = [(self.fusion or {}).get(part, {}) for part in ("attributes", "context")]
        names = {
            name
            for each in columns
            for part in ("numbers", "labels")
            for name in each.get(part, ())
        }
        return sorted(names.difference(self.settings.get("attributes", ())))
