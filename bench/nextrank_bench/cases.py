"""Reads a cases file."""

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import orjson

from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.case_line import Case, parse_case
from nextrank_bench.errors import BenchError
from nextrank_bench.settings import CasesSource


@dataclass(frozen=True)
class CaseFile:
    source: CasesSource
    cases: list[Case]
    fingerprint: str  # ignores line order, compression and spelling

    @cached_property
    def start(self) -> float | None:
        """The time of its first case."""
        return min((case.time for case in self.cases if case.time is not None), default=None)


def read_cases(source: CasesSource, needs_lists: bool = True) -> CaseFile:
    cases: list[Case] = []
    for number, line in _lines(source.file):
        try:
            cases.append(parse_case(line, number, needs_lists))
        except (ValueError, RecursionError, orjson.JSONEncodeError) as error:
            raise BenchError(f"{source.file}, line {number}: {error}") from None
    if not cases:
        raise BenchError(f"{source.file} holds no cases")
    for same in grouped(cases, lambda case: case.key).values():
        if len(same) > 1:
            for place, case in enumerate(sorted(same, key=lambda c: (c.question, c.digest))):
                case.key += f"#{case.question[:6]}{place}"
    fingerprint = hashlib.sha256(b"".join(sorted(case.digest for case in cases))).hexdigest()[:16]
    return CaseFile(source, cases, fingerprint)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())
    except UnicodeDecodeError:
        raise BenchError(
            f"{path} is not UTF-8 text; save it as UTF-8, or name it .gz if it is gzipped"
        ) from None
    except IsADirectoryError:
        inside = sorted(str(file) for file in path.rglob("*.jsonl") if file.parent.name == "cases")
        hint = f", such as {inside[0]}" if inside else "; a `--holdout none` bundle has none"
        raise BenchError(f"{path} is a folder; name a cases file{hint}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None
