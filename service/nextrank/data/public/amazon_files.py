"""Gets and verifies the official files of Amazon Reviews 2023."""

import re
from importlib.resources import files
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError

from nextrank.data.formats.unpacking import errors_naming
from nextrank.data.options import Report
from nextrank.data.public.download import OFFLINE_ADVICE, digest, download
from nextrank.errors import DataError

REPOSITORY = "McAuley-Lab/Amazon-Reviews-2023"
REVISION = "2b6d039ed471f2ba5fd2acb718bf33b0a7e5598e"
SPLITS = ("train", "valid", "test")

_EXAMPLES = "such as Video_Games, Movies_and_TV or Books"


def fetch(category: str, folder: Path) -> dict[str, Path]:
    """The three splits and `meta`, downloaded into `folder` unless they are there."""
    paths = {}
    for part, name in _names(category).items():
        remote = "raw/meta_categories" if part == "meta" else "benchmark/5core/last_out_w_his"
        url = hf_hub_url(REPOSITORY, f"{remote}/{name}", repo_type="dataset", revision=REVISION)
        expected = _pinned_checksums().get(name) or _hub_checksum(url, category)
        paths[part] = path = folder / name
        download(url, path)
        if digest(path, "sha256" if len(expected) == 64 else "git") != expected:
            path.unlink()
            raise DataError(f"{path} failed its checksum and was removed. Run the command again.")
    return paths


def find(category: str, folder: Path, report: Report) -> dict[str, Path]:
    """The same files anywhere under `folder`, gzipped or not. `meta` may be absent."""
    paths = {}
    for part, name in _names(category).items():
        found = [*folder.rglob(name), *folder.rglob(name + ".gz")]
        # A clone of the data set has other splits under the same names.
        found.sort(key=lambda path: (path.parts[-3:-1] != ("5core", "last_out_w_his"), path))
        if found:
            paths[part] = found[0]
            _compare(found[0], _pinned_checksums().get(name), report)
        elif part == "meta":
            report(f"{folder} has no {name}, so only the events are converted")
        else:
            raise DataError(f"{folder} has no {name} or {name}.gz.")
    return paths


def _compare(path: Path, expected: str | None, report: Report) -> None:
    with errors_naming(path):
        if expected is None:
            report(f"{path} is not verified: its checksum is not on record")
        elif digest(path, "sha256") != expected:
            report(f"{path} differs from the official file, so results may not be comparable")


def _names(category: str) -> dict[str, str]:
    if not re.fullmatch(r"\w+", category, re.ASCII):
        raise DataError(f"{category!r} is not a category, {_EXAMPLES}.")
    splits = {split: f"{category}.{split}.csv" for split in SPLITS}
    return {**splits, "meta": f"meta_{category}.jsonl"}


def _pinned_checksums() -> dict[str, str]:
    lines = files(__package__).joinpath("amazon.sha256").read_text().splitlines()
    return {name: checksum for checksum, name in map(str.split, lines)}


def _hub_checksum(url: str, category: str) -> str:
    try:
        checksum = get_hf_file_metadata(url).etag
    except EntryNotFoundError:
        raise DataError(
            f"{REPOSITORY} has no 5-core category {category!r}. Spell it as there, {_EXAMPLES}."
        ) from None
    except Exception as error:  # the hub's client raises its HTTP library's own classes
        raise DataError(f"cannot reach {url} ({error}). {OFFLINE_ADVICE}") from error
    if not checksum:
        raise DataError(f"{url} came without a checksum. {OFFLINE_ADVICE}")
    return checksum
