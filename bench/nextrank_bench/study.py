"""Runs the experiment that a study file describes."""

import tomllib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from os.path import expanduser, normpath
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from nextrank_bench import store
from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.cases import read_cases
from nextrank_bench.cautions import cautions
from nextrank_bench.client import Client
from nextrank_bench.errors import BenchError, first_problem
from nextrank_bench.results import Run, Status
from nextrank_bench.runner import execute
from nextrank_bench.settings import USUAL_K, CasesSource, Distinct, Order, Protocol, RunSettings

Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]  # it becomes a folder's name


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Domain(Strict):
    url: str
    cases: dict[str, Path] = Field(min_length=1)  # by retriever


class Part(Strict):
    backends: Distinct[Name]
    retrievers: Distinct[str]
    domains: Distinct[str] | None = None
    protocol: Protocol = "natural"
    k: Distinct[PositiveInt] = USUAL_K
    users: PositiveInt | None = None
    shuffles: int = 0
    order: Order | None = None
    seed: int = 0
    concurrency: int = 1


class Study(Strict):
    format_version: Literal[1]
    reference: str = "retriever"
    budget_ms: float = Field(100, gt=0, allow_inf_nan=False)
    published: bool = False
    domains: dict[Name, Domain] = Field(min_length=1)
    parts: dict[Name, Part] = Field(min_length=1)


@dataclass
class Progress:
    status: Status = "complete"
    skipped: list[str] = field(default_factory=list)


def read_study(path: Path) -> Study:
    try:
        study = Study.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        for name, part in study.parts.items():
            _check_names(study, name, part)
        for domain in study.domains:
            list(_runs(study, domain))  # checks each run's settings before any is paid for
    except ValidationError as error:
        raise BenchError(f"{path}: {first_problem(error)}") from None
    except ValueError as error:
        raise BenchError(f"{path}: {error}") from None
    for described in study.domains.values():
        described.cases = {
            retriever: Path(normpath(path.parent / expanduser(file)))
            for retriever, file in described.cases.items()
        }
    return study


def run_study(study: Study, out: Path, max_cost: float | None) -> Progress:
    """Each backend gets a folder of its own, so that one turned on later joins the same study."""
    progress = Progress()
    costs = {
        path.parent: store.read_run(path.parent).cost_usd
        for path in (out / "runs").rglob(store.SUMMARY)
    }
    for domain in study.domains:
        read = cache(read_cases)
        for name, settings in _available(study, domain, progress.skipped):
            folder = out / "runs" / name
            if max_cost is not None:
                elsewhere = sum(costs.values()) - costs.get(folder, 0)
                settings.max_cost = max(max_cost - elsewhere, 0)
            if progress.status == "max_cost":
                settings.max_cost = 0  # only free backends go on
            print(name, flush=True)
            run = execute(settings, folder, read)
            for caution in cautions(run):
                print(f"  {caution}")
            costs[folder] = run.cost_usd
            if run.summary.status != "complete":
                progress.status = run.summary.status
            if progress.status == "interrupted":
                return progress
    return progress


def missing_from(study: Study, runs: Sequence[Run]) -> list[str]:
    """What a study's report lacks, whichever session ran the rest."""
    present = {run.folder.parts[-3:] for run in runs}
    notes = []
    for domain in study.domains:
        missing = [name for name, _ in _runs(study, domain) if name.parts not in present]
        if by_part := grouped(missing, lambda name: name.parent.name):
            lists = (f"{', '.join(n.name for n in names)} ({p})" for p, names in by_part.items())
            notes.append(f"Not run on {domain}: {'; '.join(lists)}.")
    return notes


def _check_names(study: Study, name: str, part: Part) -> None:
    for domain in part.domains or study.domains:
        if domain not in study.domains:
            raise ValueError(f"parts.{name}: there is no [domains.{domain}]")
        for retriever in part.retrievers:
            if retriever not in study.domains[domain].cases:
                raise ValueError(f"parts.{name}: domains.{domain} has no cases for {retriever}")


def _runs(study: Study, name: str) -> Iterator[tuple[Path, RunSettings]]:
    domain = study.domains[name]
    for part_name, part in study.parts.items():
        if name not in (part.domains or study.domains):
            continue
        cases = [CasesSource.named(domain.cases[r], name, r) for r in part.retrievers]
        shared = part.model_dump(exclude={"backends", "retrievers", "domains"})
        for backend in part.backends:
            settings = RunSettings(url=domain.url, cases=cases, backends=[backend], **shared)
            yield Path(name, part_name, backend), settings


def _available(study: Study, domain: str, skipped: list[str]) -> list[tuple[Path, RunSettings]]:
    runs = list(_runs(study, domain))
    try:
        with closing(Client(study.domains[domain].url)) as client:
            on = client.service.names
    except BenchError as error:
        skipped.append(f"Skipped {domain}: {error}")
        return []
    off = dict.fromkeys(s.backends[0] for _, s in runs if s.backends[0] not in on)
    absent = dict.fromkeys(c.file for _, s in runs for c in s.cases if not c.file.exists())
    if off:
        skipped.append(f"Skipped on {domain}, as they are not on: {', '.join(off)}.")
    skipped += [f"Skipped on {domain}: the parts that need {file}, not found." for file in absent]
    return [
        (name, settings)
        for name, settings in runs
        if settings.backends[0] in on and all(c.file.exists() for c in settings.cases)
    ]
