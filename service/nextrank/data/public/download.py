"""A download that a later run resumes, which the hub's own client does not do."""

import gzip
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Never

import httpx
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential
from tqdm import tqdm

from nextrank.errors import DataError

OFFLINE_ADVICE = "Run the command again to resume, or fetch the files yourself and use --from DIR."
_CERTIFICATE_ADVICE = (
    "the site's certificate is expired or not trusted, so trying again will not help. Get a copy "
    "of the file elsewhere, unpack it and pass its folder with --from DIR (for the demo: make "
    "demo MOVIELENS=DIR). Behind a proxy with its own certificate, set SSL_CERT_FILE."
)


def download(url: str, path: Path) -> None:
    """`path` appears once it is complete. The caller verifies it."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".part")
    try:
        _append(url, partial)
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        raise DataError(f"{url} answered with status {status}. {OFFLINE_ADVICE}") from None
    except httpx.HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise DataError(f"cannot download {url}: {_CERTIFICATE_ADVICE}") from None
        raise DataError(f"cannot download {url} ({error}). {OFFLINE_ADVICE}") from None
    partial.replace(path)


@retry(
    retry=retry_if_exception_type((httpx.ReadError, httpx.ReadTimeout, httpx.RemoteProtocolError)),
    stop=stop_after_attempt(5),
    wait=wait_exponential(),
    reraise=True,
)
def _append(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    # Ranges count bytes as sent, so they must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"}
    if have:
        headers["Range"] = f"bytes={have}-"
    with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as response:
        if have and response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        response.raise_for_status()
        if response.status_code != httpx.codes.PARTIAL_CONTENT:
            have = 0
        left = int(response.headers.get("Content-Length", 0))
        with (
            partial.open("ab" if have else "wb") as file,
            _bar(f"Downloading {partial.stem}", have + left if left else None, have) as bar,
        ):
            for chunk in response.iter_bytes():
                bar.update(file.write(chunk))


def digest(path: Path, algorithm: Literal["sha256", "git"]) -> str:
    """Of the unpacked content. The hub knows its small files by their Git object id."""
    hasher = hashlib.sha256()
    if algorithm == "git":
        hasher = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    for chunk in chunks(path, "Checking"):
        hasher.update(b"".join(chunk))
    return hasher.hexdigest()


def chunks(path: Path, doing: str) -> Iterator[list[bytes]]:
    """A file's lines, a few megabytes at a time, with progress."""
    size = None if path.suffix == ".gz" else path.stat().st_size
    with path.open("rb") as stored, _bar(f"{doing} {path.name}", size) as bar:
        file = gzip.GzipFile(fileobj=stored) if stored.peek(2).startswith(b"\x1f\x8b") else stored
        while lines := file.readlines(1 << 22):
            bar.update(sum(map(len, lines)))
            yield lines


def _bar(label: str, total: int | None, done: int = 0) -> "tqdm[Never]":
    return tqdm(
        desc=label, total=total, initial=done, unit="B", unit_scale=True, delay=1, mininterval=1
    )
