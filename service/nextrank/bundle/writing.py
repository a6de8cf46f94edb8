"""Writes a bundle beside its destination and moves it in: it appears whole or not at all."""

import gzip
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from safetensors import SafetensorError
from safetensors.numpy import save_file

from nextrank.bundle.manifest import ATTRIBUTE_HISTORY, MANIFEST, FileRecord, Manifest, checksum_of
from nextrank.bundle.swapping import claim, swap_in
from nextrank.bundle.users import OWN_CASES, USERS
from nextrank.errors import DataError
from nextrank.numeric.arrays import Arrays
from nextrank.schema.attribute_history import AttributeHistory
from nextrank.schema.stored_items import StoredItems


class BundleWriter:
    def __init__(self, folder: Path, destination: Path) -> None:
        self.folder = folder
        self.destination = destination
        self.name = destination.name

    def arrays(self, name: str, arrays: Arrays) -> None:
        path = self.folder / f"{name}.safetensors"
        save_file({key: np.ascontiguousarray(value) for key, value in arrays.items()}, path)
        path.chmod(self.folder.stat().st_mode & 0o666)  # safetensors makes it the owner's alone

    def ids(self, name: str, ids: Sequence[str]) -> None:
        (self.folder / f"{name}.ids.json").write_bytes(orjson.dumps(ids))

    def items(self, items: StoredItems) -> None:
        (self.folder / "catalog.jsonl").write_bytes(items.lines.data)
        flags = {"has_text": items.has_text, "is_listed": items.is_listed}
        self.arrays("catalog", {"offsets": items.offsets, **flags})
        self.ids("items", items.ids)

    def cases(self, retriever: str, cases: Iterable[dict[str, Any]]) -> None:
        (self.folder / "cases").mkdir(exist_ok=True)
        with (self.folder / "cases" / f"{retriever}.jsonl").open("wb") as file:
            file.writelines(orjson.dumps(case) + b"\n" for case in cases)

    def own_cases(self, cases: Iterable[dict[str, Any]]) -> None:
        with gzip.GzipFile(self.folder / USERS / OWN_CASES, "wb", compresslevel=1, mtime=0) as file:
            file.writelines(orjson.dumps(case) + b"\n" for case in cases)

    def attribute_history(self, history: AttributeHistory) -> None:
        (self.folder / ATTRIBUTE_HISTORY).write_bytes(orjson.dumps(list(map(tuple, history))))

    def beside(self, name: str) -> "BundleWriter":
        """Return a writer for a bundle that is needed only while this one is being made."""
        (folder := self.folder.with_name(name)).mkdir()
        return BundleWriter(folder, self.destination)

    def finish(self, manifest: Manifest) -> None:
        """Write the manifest, with a checksum of every file and of itself."""
        (self.folder / MANIFEST).unlink(missing_ok=True)
        manifest.files, manifest.optional_files = {}, {}
        for path in filter(Path.is_file, sorted(self.folder.rglob("*"))):
            records = manifest.files if path.parent == self.folder else manifest.optional_files
            records[path.relative_to(self.folder).as_posix()] = FileRecord.of_file(path)
        manifest.cases = [name for name in manifest.optional_files if name.startswith("cases/")]
        manifest.checksum = checksum_of(orjson.loads(manifest.model_dump_json()))
        (self.folder / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")


@contextmanager
def new_bundle(destination: Path) -> Iterator[BundleWriter]:
    """Yield a bundle's writer. The destination is checked first, so no training is wasted."""
    destination = destination.resolve()
    with claim(destination) as work, bundle_in(work, destination) as bundle:
        yield bundle


@contextmanager
def bundle_in(work: Path, destination: Path) -> Iterator[BundleWriter]:
    """Yield a writer in the folder of a `claim`, and move its bundle in when the block ends."""
    new = work / "new"
    new.mkdir()
    try:
        yield BundleWriter(new, destination)
        _flush(new)
        swap_in(new, destination, work)
    except (OSError, SafetensorError) as error:
        raise DataError(f"{destination} was not written, and is as it was: {error}") from error


def _flush(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
