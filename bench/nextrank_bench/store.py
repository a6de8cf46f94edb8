"""Reads and writes a results folder."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, BinaryIO, TypeVar

import orjson
from filelock import FileLock, Timeout
from pydantic import BeforeValidator, TypeAdapter, ValidationError

from nextrank_bench import upgrades
from nextrank_bench.errors import BenchError, first_problem
from nextrank_bench.results import FORMAT_VERSION, Record, Replayed, Row, Run, Summary

SUMMARY = "summary.json"
USERS = "users.jsonl"
REQUESTS = "requests.jsonl"
SCORES = "scores.jsonl"

T = TypeVar("T")
_REPLAYED: TypeAdapter[Replayed] = TypeAdapter(
    Annotated[Replayed, BeforeValidator(upgrades.replayed)]
)
_RECORD = TypeAdapter(Record)


def find_runs(folders: Sequence[Path]) -> list[Path]:
    """The results folders at or below these, each once."""
    found: dict[Path, Path] = {}
    for folder in folders:
        below = [
            path.parent for path in sorted(folder.rglob(SUMMARY)) if path.with_name(USERS).exists()
        ]
        if not below:
            raise BenchError(
                f"{folder} holds no results ({SUMMARY} and {USERS}); "
                "name a folder written by `nextrank-bench run --out`"
            )
        found |= {path.resolve(): path for path in below}
    return list(found.values())


def read_run(folder: Path) -> Run:
    run = Run(folder, read_summary(folder), list(_read_lines(folder / USERS, _REPLAYED)))
    for record in _read_lines(folder / REQUESTS, _RECORD):
        run.add(record)
    return run


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Two runs in one folder would each pay for the same requests."""
    with writing_to(folder):
        try:
            with FileLock(folder / ".lock", timeout=0):
                yield
        except Timeout:
            raise BenchError(f"another run is writing to {folder}") from None


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Makes the folder, and names it in errors: that of a full disk has no path of its own."""
    if folder.is_file():
        raise BenchError(f"{folder} is a file, and --out names a folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise BenchError(
            f"cannot write to {folder}: {error.strerror or error}; "
            "mend that and run the same command"
        ) from None


@contextmanager
def whole_files(folder: Path) -> Iterator[Path]:
    """Yields a draft folder, whose files move into `folder` once all of them are written."""
    with TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
        yield Path(draft)
        for path in list(Path(draft).iterdir()):
            path.replace(folder / path.name)


def begin(run: Run) -> None:
    """Writes all but the requests, which an earlier attempt may have left."""
    new = not (run.folder / SUMMARY).exists()
    for name in (USERS, REQUESTS, SCORES):
        if new and (run.folder / name).exists():
            raise BenchError(f"{run.folder} has {name} but no {SUMMARY}; choose another --out")
    lines = (_REPLAYED.dump_json(case, exclude_defaults=True) + b"\n" for case in run.replayed)
    with whole_files(run.folder) as draft:
        if new:
            (draft / REQUESTS).touch()
        (draft / USERS).write_bytes(b"".join(lines))
        _write_summary(run.summary, draft)


def finish(run: Run, scores: Iterable[Row]) -> None:
    with whole_files(run.folder) as draft:
        with (draft / SCORES).open("wb") as file:
            file.writelines(orjson.dumps(row) + b"\n" for row in scores)
        _write_summary(run.summary, draft)


def _write_summary(summary: Summary, folder: Path) -> None:
    (folder / SUMMARY).write_text(summary.model_dump_json(indent=1) + "\n", encoding="utf-8")


@contextmanager
def open_log(folder: Path) -> Iterator[BinaryIO]:
    """Opens the records for appending, less a last line that a crash cut short."""
    path = folder / REQUESTS
    whole_lines = path.read_bytes().rfind(b"\n") + 1
    with path.open("r+b") as log:
        log.truncate(whole_lines)
        log.seek(whole_lines)
        yield log


def append(log: BinaryIO, record: Record) -> None:
    log.write(_RECORD.dump_json(record, exclude_defaults=True) + b"\n")
    log.flush()


def read_summary(folder: Path) -> Summary:
    path = folder / SUMMARY
    try:
        fields = orjson.loads(path.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if version not in range(1, FORMAT_VERSION + 1):
            raise BenchError(
                f"{path} has format version {version}, and this nextrank-bench reads "
                f"versions 1 to {FORMAT_VERSION}"
            )
        return Summary.model_validate(upgrades.summary(fields))
    except orjson.JSONDecodeError as error:
        raise BenchError(f"{path} is damaged: {error}") from None
    except ValidationError as error:
        raise BenchError(f"{path} is damaged: {first_problem(error)}") from None


def _read_lines(path: Path, adapter: TypeAdapter[T]) -> Iterator[T]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n") or line.isspace():
                continue
            try:
                yield adapter.validate_json(line)
            except ValidationError as error:
                raise BenchError(f"{path}, line {number}: {first_problem(error)}") from None
