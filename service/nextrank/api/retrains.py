"""Defines the routes that list retraining runs, and go back to the previous bundle."""

from contextlib import suppress
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from nextrank.bundle import Bundle
from nextrank.bundle.reading import read_manifest, version_of
from nextrank.bundle.swapping import previous_of, roll_back
from nextrank.errors import DataError, RequestError
from nextrank.experiments.reloading import ask_for_reload
from nextrank.training.retraining.records import Run, read_runs


class RetrainList(BaseModel):
    retrains: list[Run]
    serving: str | None = Field(None, description="The version that this worker has loaded.")
    current: str | None = Field(None, description="The version in the bundle's folder.")
    previous: str | None = Field(None, description="The version that a rollback would bring.")


class BundleVersion(BaseModel):
    model_config = ConfigDict(extra="forbid")

    bundle: str = Field(examples=["shop@3f2a9c1"])


def retrain_routes(bundle: Bundle | None) -> APIRouter:
    # The routes are not async, as they read files.
    router = APIRouter(generate_unique_id_function=lambda route: route.name)

    @router.get("/retrains")
    def retrains() -> RetrainList:
        """The latest runs of `nextrank retrain` on this service's bundle, newest first."""
        if bundle is None:
            return RetrainList(retrains=[])
        return RetrainList(
            retrains=read_runs(bundle.path)[::-1],
            serving=bundle.version,
            current=_version_in(bundle.path),
            previous=_version_in(previous_of(bundle.path.resolve())),
        )

    @router.post("/rollback")
    def rollback(current: BundleVersion) -> BundleVersion:
        """Does what `nextrank rollback` does. Send the `current` of GET /retrains."""
        if bundle is None:
            raise RequestError("This service has no bundle.", code="cannot_roll_back")
        try:
            version = roll_back(bundle.path, current.bundle)
        except (DataError, OSError) as error:
            raise RequestError(str(error), code="cannot_roll_back") from error
        ask_for_reload(bundle.path)
        return BundleVersion(bundle=version)

    return router


def _version_in(folder: Path) -> str | None:
    with suppress(DataError, OSError):
        return version_of(read_manifest(folder))
    return None
