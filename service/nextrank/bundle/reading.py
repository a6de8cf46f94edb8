"""Opens a bundle. Its arrays are memory-mapped, so workers share one copy."""

import gzip
import hashlib
import mmap
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from posixpath import dirname
from tokenize import TokenError
from typing import Any

import numpy as np
import orjson
from pydantic import ValidationError

from nextrank.bundle import upgrade
from nextrank.bundle.manifest import (
    ATTRIBUTE_HISTORY,
    FORMAT_VERSION,
    MANIFEST,
    FileRecord,
    Manifest,
    checksum_of,
)
from nextrank.bundle.users import NAMES, OWN_CASES, USERS, Users
from nextrank.errors import DataError
from nextrank.numeric.arrays import Arrays
from nextrank.schema.attribute_history import FormerValues
from nextrank.schema.items import Attributes
from nextrank.schema.stored_items import StoredItems

CHANGED = "its size or checksum is not the manifest's"
_BAD_BYTES = EOFError, zlib.error, SyntaxError, TokenError  # numpy reads a header as Python code
_SIGNS_OF_DAMAGE = OSError, ValueError, LookupError, TypeError, *_BAD_BYTES
_DTYPES = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "I64": "<i8",
    "I32": "<i4",
    "U32": "<u4",
    "U16": "<u2",
    "U8": "u1",
    "BOOL": "?",
}


class Bundle:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = read_manifest(path)
        # All files are mapped now, so that replacing the folder later cannot mix two bundles.
        self._files = {name: self._map(name, file) for name, file in self.manifest.files.items()}
        self.users = self.read_users()
        with self.blamed():
            if self.manifest.checksum is None and self.manifest.format_version == 2:
                upgrade.check_constants(self.manifest)
            index = self.arrays("catalog")
            lines = np.frombuffer(self._files["catalog.jsonl"], np.uint8)
            listed = index.get("is_listed", np.ones(len(index["has_text"]), np.bool_))
            self.items = StoredItems(
                self.ids("items"), lines, index["offsets"], index["has_text"], listed
            )
        if self.manifest.format_version == 1:
            upgrade.describe(self.manifest, reads_text=bool(self.items.has_text.any()))
        self.version = version_of(self.manifest)

    def ids(self, name: str) -> list[str]:
        with self.blamed():
            ids: list[str] = orjson.loads(memoryview(self._files[f"{name}.ids.json"]))
        return ids

    def checked(self, name: str) -> Path:
        """Return the path of an optional file, once it has matched its checksum, if it has one."""
        if expected := self.manifest.optional_files.get(name):
            with self.blamed(name):
                if FileRecord.of_file(self.path / name) != expected:
                    raise ValueError(CHANGED)
        return self.path / name

    def read_users(self, folder: str = USERS) -> Users | None:
        """Open a folder of histories, or return None if the bundle comes without it."""
        listed = [name for name in self.manifest.optional_files if dirname(name) == folder]
        if not (self.path / folder / NAMES).is_file() and not any(
            (self.path / name).exists() for name in listed
        ):
            return None
        for name in listed:
            self.checked(name)
        with self.blamed(f"{folder}/"):
            users = Users(self.path / folder)
            if not listed:
                users.check()
        return users

    def case_files(self) -> list[Path]:
        """Return the files of held-out cases that are still there, each checked."""
        return [self.checked(name) for name in self.manifest.cases if (self.path / name).is_file()]

    def attribute_history(self) -> list[FormerValues]:
        with self.blamed(ATTRIBUTE_HISTORY):
            stored = self._files.get(ATTRIBUTE_HISTORY)
            periods = [] if stored is None else orjson.loads(memoryview(stored))
        return [
            FormerValues(until, {key: _with_tuples(values) for key, values in by_item.items()})
            for until, by_item in periods
        ]

    def own_cases(self) -> Iterator[dict[str, Any]]:
        """Yield the cases that the user gave to its training, as lines of a cases file."""
        if f"{USERS}/{OWN_CASES}" in self.manifest.optional_files and self.users:
            with gzip.open(self.checked(f"{USERS}/{OWN_CASES}")) as lines:
                yield from map(orjson.loads, lines)

    def arrays(self, name: str) -> Arrays:
        arrays = self._stored_arrays(name)
        if self.manifest.format_version == 1:
            return upgrade.arrays(name, arrays, len(self._stored_arrays("catalog")["has_text"]))
        return arrays

    def _stored_arrays(self, name: str) -> Arrays:
        """Return read-only views of a safetensors file, whose own numpy loader would copy them."""
        with self.blamed():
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
        with self.blamed(name), (self.path / name).open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if FileRecord.of(mapped) != expected:
                raise ValueError(CHANGED)
        return mapped

    @contextmanager
    def blamed(self, name: str = MANIFEST) -> Iterator[None]:
        """Report any failure to read or use the bundle as damage to this file."""
        try:
            yield
        except _SIGNS_OF_DAMAGE as error:
            hint = " It also serves without that folder." if "/" in name else ""
            raise DataError(f"The bundle {self.path} is damaged: {name}: {error}.{hint}") from error


def _with_tuples(values: dict[str, Any]) -> Attributes:
    return {name: tuple(each) if type(each) is list else each for name, each in values.items()}


def version_of(manifest: Manifest) -> str:
    checksums = repr(sorted(manifest.model_dump()["files"].items()))
    return f"{manifest.name}@{hashlib.sha256(checksums.encode()).hexdigest()[:7]}"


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
        if content.get("checksum", checksum := checksum_of(content)) not in (checksum, None):
            raise ValueError("it was changed. If that was on purpose, delete its `checksum`.")
        return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise DataError(f"The bundle {path} is damaged: {MANIFEST}: {problem}") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"The bundle {path} is damaged: {MANIFEST}: {error}") from error
