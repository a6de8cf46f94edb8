"""Serves a random held-out case of the bundle to the playground."""

import random
from collections.abc import Callable
from functools import cache
from pathlib import Path

import orjson
from fastapi import APIRouter, Response

from nextrank.bundle import Bundle
from nextrank.errors import RequestError
from nextrank.schema.ids import key_of_ids

ATTEMPTS = 20


def case_routes(bundle: Bundle | None, is_erased: Callable[[str], bool]) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @cache
    def case_files() -> list[Path]:
        return sorted({*bundle.case_files(), *bundle.path.glob("cases/*.jsonl")}) if bundle else []

    @router.get("/cases/random")
    def random_case() -> Response:  # not async, so it runs off the event loop
        files = case_files()
        for file in random.choices(files, k=ATTEMPTS) if files else ():
            line = _random_line(file)
            case = orjson.loads(line) if line else {}
            if case and not is_erased(
                key_of_ids(case.get("user_id"), case.get("anonymous_id")) or ""
            ):
                return Response(line, media_type="application/json")
        raise RequestError(
            "This bundle has no held-out cases. `train` writes them unless `--holdout` is none.",
            code="no_cases",
        )

    return router


def _random_line(path: Path) -> bytes:
    """Return the line after a random byte, so a large file costs no more than a small one."""
    with path.open("rb") as file:
        file.seek(random.randint(0, path.stat().st_size))
        file.readline()
        if not file.peek():
            file.seek(0)
        return file.readline()
