"""Reads a cases file."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import orjson

from nextrank.data.case_lines import case_records
from nextrank.errors import DataError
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
    cases, path = [], source.file
    if path.is_dir():
        inside = sorted(str(file) for file in path.rglob("*.jsonl") if file.parent.name == "cases")
        hint = f", such as {inside[0]}" if inside else "; a `--holdout none` bundle has none"
        raise BenchError(f"{path} is a folder; name a cases file{hint}")
    fields: set[str] = set()
    try:
        for place, record in case_records(path):
            try:
                cases.append(parse_case(record, int(place.split()[-1]), needs_lists))
            except (ValueError, RecursionError, orjson.JSONEncodeError) as error:
                raise BenchError(f"{place}: {error}") from None
            fields.update(record)
    except DataError as error:
        raise BenchError(str(error)) from None
    if not cases:
        raise BenchError(f"{path} holds no cases")
    if fields.isdisjoint({"target", "targets"}):
        raise BenchError(f"{path} has no targets; its fields are {sorted(fields)[:10]}")
    for same in grouped(cases, lambda case: case.key).values():
        if len(same) > 1:
            for number, case in enumerate(sorted(same, key=lambda c: (c.question, c.digest))):
                case.key += f"#{case.question[:6]}{number}"
    fingerprint = hashlib.sha256(b"".join(sorted(case.digest for case in cases))).hexdigest()[:16]
    return CaseFile(source, cases, fingerprint)
