"""This module defines `retrain`'s flags. It imports little, so the command starts quickly."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from nextrank.data.options import Flag, Names, Report, Source, Text, check_values
from nextrank.errors import ConfigError
from nextrank.training.flags import ModelOptions, Training, given_options, log_or_print

if TYPE_CHECKING:
    from nextrank.settings import Settings
    from nextrank.training.retraining.records import Run

Location = str | os.PathLike[str] | None


@dataclass(frozen=True, kw_only=True)
class Retraining(ModelOptions):
    """Each field is a keyword of `retrain`, and one with a `Flag` is a flag of the command too."""

    bundle: Annotated[Location, Flag("The bundle to retrain and replace.", Path | None)] = None
    state: Annotated[Any, Flag("What `serve --state` has.", Text)] = None
    config: Annotated[Location, Flag("The service's TOML file.", Path | None)] = None
    catalog: Annotated[
        Location, Flag("What `serve --catalog` has.", Path | None, "as the log names it")
    ] = None
    cases: Annotated[Source, Flag("More of your own cases, to keep from now on.", list[Path])] = ()
    attributes: Annotated[Names, Flag("The columns to learn from, or none.", Text)] = ()
    user_attributes: Annotated[Names, Flag("The users' attributes to learn, or none.", Text)] = ()
    seed: Annotated[
        int | None, Flag("Another seed.", default="the bundle's", least=0, most=2**32 - 1)
    ] = None
    device: Annotated[Text, Flag("auto, cpu, cuda or cuda:N.", default="auto")] = None
    gate: Annotated[bool, Flag("Replace the bundle only by one as good.")] = True
    report: Report = log_or_print

    def settings(self, environment: Mapping[str, str]) -> "Settings":
        from nextrank.settings import load_settings

        names = ("bundle", "state", "config", "catalog", "device")
        return load_settings({name: getattr(self, name) for name in names}, environment)

    def training(self, settings: "Settings") -> Training:
        """Return the `Training` that these flags describe, still without the export's files."""
        check_values(self)
        if settings.bundle is None or settings.state is None:
            raise ConfigError(
                "Retraining needs the service's --bundle and --state, or its --config."
            )
        shared = {field.name for field in fields(Training)} & vars(self).keys() - {"device"}
        given = {name: getattr(self, name) for name in shared}
        training = Training(
            (), out=settings.bundle, holdout="none", device=settings.device, **given
        )
        given_options(training)
        return training


def run_retraining(retraining: Retraining, environment: Mapping[str, str]) -> "Run":
    settings = retraining.settings(environment)
    training = retraining.training(settings)

    from nextrank.training.retraining.run import retrain_once

    done = retrain_once(settings, training)
    assert done is not None  # only a schedule skips a run
    return done
