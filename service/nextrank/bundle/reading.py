"""Opens a bundle. Its arrays are memory-mapped, so workers share one copy."""

import gzip
import hashlib
import mmap
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import ValidationError

from nextrank.arrays import Arrays
from nextrank.bundle import upgrade
from nextrank.bundle.manifest import (
    ATTRIBUTE_HISTORY,
    FORMAT_VERSION,
    MANIFEST,
    FileRecord,
    Manifest,
)
from nextrank.bundle.users import OWN_CASES, USERS, read_users
from nextrank.catalog import StoredItems
from nextrank.errors import DataError
from nextrank.schema.attribute_history import FormerValues
from nextrank.schema.items import Attributes

_DTYPES = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "I64": "<i8",
    "I32": "<i4",
    "U32": "<u4",
    "BOOL": "?",
}


class Bundle:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = read_manifest(path)
        # All files are mapped now, so that replacing the folder later cannot mix two bundles.
        self._files = {name: self._map(name, file) for name, file in self.manifest.files.items()}
        self.users = read_users(path)
        with self._damage():
            index = self.arrays("catalog")
            lines = np.frombuffer(self._files["catalog.jsonl"], np.uint8)
            self.items = StoredItems(self.ids("items"), lines, index["offsets"], index["has_text"])
        if self.manifest.format_version == 1:
            upgrade.describe(self.manifest, reads_text=bool(self.items.has_text.any()))
        checksums = repr(sorted(self.manifest.model_dump()["files"].items()))
        self.version = f"{self.manifest.name}@{hashlib.sha256(checksums.encode()).hexdigest()[:7]}"

    def ids(self, name: str) -> list[str]:
        with self._damage():
            ids: list[str] = orjson.loads(memoryview(self._files[f"{name}.ids.json"]))
        return ids

    def attribute_history(self) -> list[FormerValues]:
        with self._damage(ATTRIBUTE_HISTORY):
            stored = self._files.get(ATTRIBUTE_HISTORY)
            periods = [] if stored is None else orjson.loads(memoryview(stored))
        return [
            FormerValues(until, {key: _with_tuples(values) for key, values in by_item.items()})
            for until, by_item in periods
        ]

    def own_cases(self) -> Iterator[dict[str, Any]]:
        """Yield the cases that the user gave to its training, as lines of a cases file."""
        if (path := self.path / USERS / OWN_CASES).is_file():
            with self._damage(f"{USERS}/{OWN_CASES}"), gzip.open(path) as lines:
                yield from map(orjson.loads, lines)

    def arrays(self, name: str) -> Arrays:
        arrays = self._stored_arrays(name)
        if self.manifest.format_version == 1:
            return upgrade.arrays(name, arrays, len(self._stored_arrays("catalog")["has_text"]))
        return arrays

    def _stored_arrays(self, name: str) -> Arrays:
        """Read-only views of a safetensors file; that library's numpy loader would copy them."""
        with self._damage():
            buffer = self._files[f"{name}.safetensors"]
            start = 8 + int.from_bytes(buffer[:8], "little")
            return {
                key: np.ndarray(
                    entry["shape"],
                    _DTYPES[entry["dtype"]],
                    buffer,
                    start + entry["data_offsets"][0],
                )
                for key, entry in orjson.loads(buffer[8:start]).items()
            }

    def _map(self, name: str, expected: FileRecord) -> mmap.mmap:
        with self._damage(name), (self.path / name).open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if FileRecord(size=len(mapped), crc32=zlib.crc32(mapped)) != expected:
                raise ValueError("its size or checksum is not the manifest's")
        return mapped

    @contextmanager
    def _damage(self, name: str = MANIFEST) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, KeyError, EOFError, zlib.error) as error:
            raise DataError(f"The bundle {self.path} is damaged: {name}: {error}") from error


def _with_tuples(values: dict[str, Any]) -> Attributes:
    return {name: tuple(each) if type(each) is list else each for name, each in values.items()}


def read_manifest(path: Path) -> Manifest:
    if not (path / MANIFEST).is_file():
        raise DataError(
            f"{path} is not a bundle: it has no {MANIFEST}. `nextrank train` makes one."
        )
    try:
        content = orjson.loads((path / MANIFEST).read_bytes())
        if "format_version" not in content:
            raise DataError(f"{path} is not a bundle: its {MANIFEST} has no format_version.")
        if content["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"The bundle {path} has format {content['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade nextrank."
            )
        return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise DataError(f"The bundle {path} is damaged: {MANIFEST}: {problem}") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"The bundle {path} is damaged: {MANIFEST}: {error}") from error
