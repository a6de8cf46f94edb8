"""Keeps the offline and the online report, whose files have the same names, in separate folders."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

import orjson

from nextrank_bench.errors import BenchError

Kind = Literal["offline", "online"]


def kind_of(tables: Collection[str]) -> Kind:
    """Tell a report's kind by the names of its tables, which every release has written."""
    return "offline" if "quality" in tables else "online"


def refuse_other_kind(folder: Path, kind: Kind) -> None:
    try:
        earlier = orjson.loads((folder / "report.json").read_bytes())
    except (OSError, orjson.JSONDecodeError):
        return
    if isinstance(earlier, dict) and "format_version" in earlier and kind_of(earlier) != kind:
        raise BenchError(
            f"{folder} holds an {kind_of(earlier)} report, which this {kind} report would "
            f"overwrite; choose another --out, such as {folder.resolve().parent / kind}-report"
        )
