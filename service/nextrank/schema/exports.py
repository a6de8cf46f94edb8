"""Names the files that `nextrank export` writes, and recognises them."""

import os
from contextlib import suppress
from pathlib import Path

import orjson

SUMMARY = "export.json"
KINDS = ("events", "users", "items", "cases", "rankings")  # each is a JSON Lines file
IS_CATALOG = "is_catalog"  # in the summary: whether an item that the items lack is discontinued
UNLISTED = "_unlisted"  # marks an item that is there only for its text and attributes


def size_key(kind: str) -> str:
    """Return the summary's key for the size of that file."""
    return f"{kind}_bytes"


def is_exported(source: object, kind: str) -> bool:
    """Say whether `source` is an export's `kind` file, still of the size that was written."""
    return bool(summary_of(source, kind))


def summary_of(source: object, kind: str) -> dict[str, int]:
    """Return the summary of the export that `source` is from, or nothing for any other file."""
    if isinstance(source, str | os.PathLike) and Path(source).name == f"{kind}.jsonl":
        path = Path(source).expanduser()
        with suppress(OSError, ValueError, KeyError, TypeError):
            summary: dict[str, int] = orjson.loads(path.with_name(SUMMARY).read_bytes())
            return summary if summary[size_key(kind)] == path.stat().st_size else {}
    return {}
