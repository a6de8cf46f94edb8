"""Replaces one bundle by another, one command at a time, and keeps the one that it replaced."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nextrank.bundle.manifest import MANIFEST
from nextrank.bundle.reading import Bundle, read_manifest, version_of
from nextrank.bundle.users import USERS
from nextrank.errors import DataError, OutdatedError

BUSY = "bundle_busy"
WORK_FOLDERS = {"new", "old", "older", "export", "trial", "rival", "probe"}


def previous_of(destination: Path) -> Path:
    return destination.with_name(f"{destination.name}.previous")


@contextmanager
def claim(destination: Path) -> Iterator[Path]:
    """Lock other commands out of `destination`, and yield an empty work folder beside it."""
    if destination.is_mount() or destination == Path.cwd():
        raise DataError(f"{destination} cannot be replaced whole. Give --out a folder inside it.")
    destination.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(destination.parent, os.W_OK):
        raise DataError(
            f"{destination.parent} must be writable, as a bundle is made beside its place and then "
            "moved in."
        )
    if_taken = f"Another `nextrank train`, `retrain` or `rollback` is writing {destination}."
    with locked(destination.with_name(f".{destination.name}.lock"), if_taken):
        for abandoned in _work_folders(destination):
            _settle(abandoned, destination)
        _check(destination, "Choose another --out.")
        _check(previous_of(destination), "The replaced bundle is kept there, so move it away.")
        work = Path(tempfile.mkdtemp(prefix=f".{destination.name}.", dir=destination.parent))
        try:
            yield work
        finally:
            _settle(work, destination)


def swap_in(new: Path, destination: Path, work: Path) -> None:
    """Move `new` into place. When the `claim` ends, the old bundle is kept or put back."""
    _carry_over(destination, new)
    if destination.exists():
        destination.rename(work / "old")
    new.rename(destination)


def roll_back(destination: Path, current: str | None = None) -> str:
    """Exchange a bundle with the previous one, and return the version now in place.

    With `current`, the bundle must have that version, so that a repeated call undoes nothing.
    """
    destination = destination.resolve()
    previous = previous_of(destination)
    if not previous.exists():
        raise DataError(
            f"There is nothing to go back to: {previous} does not exist. `nextrank train` and "
            "`retrain` make it when they replace a bundle."
        )
    with claim(destination) as work:
        if current is not None and version_of(read_manifest(destination)) != current:
            raise OutdatedError("The bundle has changed meanwhile, so nothing was rolled back.")
        version = Bundle(previous).version  # a damaged one is refused here
        swap_in(previous, destination, work)
    return version


@contextmanager
def locked(path: Path, if_taken: str) -> Iterator[None]:
    """Hold a lock that ends with this process, or raise at once if another has it."""
    try:
        held = FileLock(path).acquire(timeout=0)
    except Timeout:
        raise DataError(f"{if_taken} Wait for it to end.", code=BUSY) from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file
                path.unlink()


def _work_folders(destination: Path) -> list[Path]:
    name = re.compile(rf"\.{re.escape(destination.name)}\.[a-z0-9_]{{8}}")  # as mkdtemp makes it
    return [
        path
        for path in destination.parent.iterdir()
        if name.fullmatch(path.name) and path.is_dir() and set(os.listdir(path)) <= WORK_FOLDERS
    ]


def _settle(work: Path, destination: Path) -> None:
    """Finish or undo a swap from whichever step it stopped at, and remove its work folder."""
    old, previous = work / "old", previous_of(destination)
    if old.exists() and not destination.exists():
        old.rename(destination)
    elif (old / MANIFEST).is_file():
        for path in _others_files(old):  # the new bundle has them now
            if not _is_folder(path):
                path.unlink()
        if previous.exists():
            previous.rename(work / "older")
        _carry_over(work / "older", old)
        old.rename(previous)
    shutil.rmtree(work, ignore_errors=True)


def _check(folder: Path, advice: str) -> None:
    if (folder / MANIFEST).is_file():
        try:
            read_manifest(folder)
        except DataError as error:
            raise DataError(f"{error}\nIt stays as it is. {advice}") from error
    elif folder.is_file() or any(folder.glob("*")):
        raise DataError(f"{folder} exists and is not a bundle. {advice}")


def _carry_over(old: Path, new: Path) -> None:
    """Link or copy the user's own files to `new`, including any added during training."""
    for path in _others_files(old):
        top, *rest = path.relative_to(old).parts
        kept = new.joinpath(f"{USERS}.kept" if top == USERS else top, *rest)
        if _is_folder(path):
            kept.mkdir(exist_ok=True)
            continue
        while kept.exists():
            kept = kept.with_name(f"{kept.name}.kept")
        try:
            os.link(path, kept, follow_symlinks=False)
        except OSError:  # SMB and blob volumes have no hard links
            shutil.copy2(path, kept, follow_symlinks=False)


def _others_files(folder: Path) -> list[Path]:
    ours = set()
    if (folder / MANIFEST).is_file():
        manifest = read_manifest(folder)
        ours = {folder / name for name in (MANIFEST, *manifest.files, *manifest.cases)}
        if manifest.format_version > 1:
            ours |= {folder / USERS, *(folder / USERS).rglob("*")}
    return sorted(set(folder.rglob("*")) - ours)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
