"""Names the files that `nextrank export` writes, and recognises them."""

import os
from contextlib import suppress
from pathlib import Path

import orjson

SUMMARY = "export.json"
KINDS = ("events", "items", "cases", "rankings")  # each is a JSON Lines file


def size_key(kind: str) -> str:
    """Return the summary's key for the size of that file."""
    return f"{kind}_bytes"


def is_exported(source: object, kind: str) -> bool:
    """Say whether `source` is an export's `kind` file, still of the size that was written."""
    if isinstance(source, str | os.PathLike) and Path(source).name == f"{kind}.jsonl":
        path = Path(source).expanduser()
        with suppress(OSError, ValueError, KeyError, TypeError):
            summary = orjson.loads(path.with_name(SUMMARY).read_bytes())
            return bool(summary[size_key(kind)] == path.stat().st_size)
    return False
