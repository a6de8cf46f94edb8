"""Opens files, gzipped or not, and refuses archives that expand without measure."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from polars.exceptions import PanicException, PolarsError

from nextrank.errors import DataError

# Logs pack to between a third and a fortieth of their size.
MOST_EXPANSION = 200
ALWAYS_ALLOWED = 64 << 20


@contextmanager
def errors_naming(label: Path | str) -> Iterator[None]:
    """Whatever goes wrong with a file becomes a `DataError` that starts with its name."""
    try:
        yield
    except DataError as error:
        raise type(error)(f"{label}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise DataError(f"{label}: the packed data is damaged or cut short ({error}).") from error
    except OSError as error:
        raise DataError(f"{label}: {error.strerror or error}.") from error
    except (PolarsError, PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{label}: cannot be read ({cause}).") from error


def unpacked(file: IO[bytes]) -> IO[bytes]:
    """The content, checked against the limit, in a file that can be read again."""
    if not file.seekable():
        file = io.BytesIO(file.read())
    if not start_of(file).startswith(b"\x1f\x8b"):
        return file
    content = gzip.GzipFile(fileobj=file)
    while content.read(1 << 22):
        _check_expansion(file.tell(), content.tell())
    content.seek(0)
    return cast(IO[bytes], content)


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """`zipfile` reads no more of a member than its stated size."""
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise DataError("is locked by a password. Unpack it first.")
    _check_expansion(file.seek(0, io.SEEK_END), sum(member.file_size for member in members))
    return archive


def open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    try:
        member = archive.open(name)
    except NotImplementedError as error:
        raise DataError(f"cannot be unpacked here ({error}). Unpack it first.") from None
    if not start_of(member).startswith((b"PK\x03\x04", b"\x1f\x8b")):
        return member
    # Each layer could expand up to the limit. Packed data barely packs again, unless made to.
    entry = archive.getinfo(name)
    if entry.file_size > 5 * entry.compress_size:
        raise DataError("is packed twice, and may expand past the limit. Unpack it first.")
    return io.BytesIO(member.read())


def start_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(4096)
    file.seek(0)
    return start


@contextmanager
def as_text(file: IO[bytes], encoding: str, advice: str) -> Iterator[IO[str]]:
    """From its start, without a byte-order mark."""
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding)
    except LookupError:
        raise DataError(f"--encoding {encoding!r} is not a known text encoding.") from None
    try:
        start = text.read(4)
        if "\0" in start:
            raise DataError(f"is not {encoding} text (it starts with {start!r}). {advice}")
        text.seek(0)
        text.read(start.startswith("\ufeff"))
        yield text
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise DataError(f"is not {encoding} text (near {near!r}). {advice}") from None
    except UnicodeError as error:
        raise DataError(f"is not {encoding} text ({error}). {advice}") from None
    finally:
        text.detach()


def _check_expansion(packed: int, expanded: int) -> None:
    if expanded > max(ALWAYS_ALLOWED, MOST_EXPANSION * packed):
        raise DataError(
            f"expands to more than {MOST_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it first."
        )
