"""This module defines `train`'s flags and merges in old settings. It imports nothing heavy."""

import logging
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import TypeAdapter

from nextrank.data.options import (
    Flag,
    FlagError,
    Inputs,
    Names,
    ReadOptions,
    Report,
    Text,
    names_in,
    to_stderr,
)
from nextrank.training.options import MODELS, Holdout, Recipe, Repeats, TrainOptions

if TYPE_CHECKING:
    from nextrank.bundle import Manifest

PerModel = int | str | Mapping[str, int] | None

_RECIPES = "the recipe's"
_USUAL = TrainOptions()
LOG = logging.getLogger("nextrank.train")


def log_or_print(message: str) -> None:
    """Report to the logger `nextrank.train`, or to standard error if logging is not set up."""
    (LOG.info if LOG.hasHandlers() else to_stderr)(message)


def _setting(help_text: str, default: object, takes: Any = None, least: int | None = None) -> Flag:
    return Flag(help_text, takes, str(default), least, panel="The model")


def _per_model(help_text: str) -> Flag:
    return _setting(f"{help_text}: N for all but fusion, or sasrec=N,fusion=N.", _RECIPES, Text)


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """A bundle remembers these settings. An omitted one is the old bundle's, or the default."""

    target_types: Annotated[Names, _setting("The types to predict.", "all but negative", Text)] = ()
    negative_types: Annotated[
        Names, _setting("The types that count against an item, or none.", "returns, dislikes", Text)
    ] = ()
    recipe: Annotated[Recipe | None, _setting("Ours, or the study's.", _USUAL.recipe)] = None
    models: Annotated[Names, _setting(", ".join(MODELS), _RECIPES, Text)] = ()
    repeats: Annotated[
        Repeats | None, _setting("Whether cases may offer items a user has.", "follows the log")
    ] = None
    reads_order: Annotated[
        bool | None,
        _setting("Read the order of /rerank's candidates as your retriever's.", "with cases"),
    ] = None
    encoder: Annotated[
        Text, _setting("A hub name, a folder, or none.", "all-MiniLM-L6-v2", Text)
    ] = None
    epochs: Annotated[PerModel, _per_model("The most epochs")] = None
    patience: Annotated[PerModel, _per_model("Epochs without progress before stopping")] = None
    max_steps: Annotated[PerModel, _per_model("The most steps in an epoch")] = None
    sasrec_width: Annotated[
        int | None, _setting("Its embeddings' size.", _USUAL.sasrec_width, least=4)
    ] = None
    sasrec_depth: Annotated[int | None, _setting("Its blocks.", _RECIPES, least=1)] = None
    sasrec_history: Annotated[
        int | None, _setting("The events it reads.", _USUAL.sasrec_history, least=2)
    ] = None


@dataclass(frozen=True)
class Training(ModelOptions, ReadOptions, Inputs):
    """Each field is a keyword of `train`, and one with a `Flag` is a flag of the command too."""

    _: KW_ONLY
    out: Annotated[
        str | os.PathLike[str],
        Flag("The bundle's folder. An older bundle there is kept as OUT.previous.", Path),
    ]
    holdout: Annotated[
        Holdout | None,
        Flag("What to keep out; none for production.", default="last, or none with cases"),
    ] = None
    gate: Annotated[
        bool, Flag("Take the settings of the bundle at --out, and replace it only by one as good.")
    ] = False
    device: Annotated[str, Flag("auto, cpu, cuda or cuda:N.")] = _USUAL.device
    case_users: Annotated[int, Flag("How many users get a case.", least=1)] = _USUAL.case_users
    report: Report = LOG.info


def given_options(training: Training) -> dict[str, Any]:
    """Return the fields of `TrainOptions` that were given, or raise FlagError for a bad one."""
    shared = {field.name for field in fields(TrainOptions)} & vars(training).keys()
    spelt_by_files = {"attributes", "user_attributes", "target_types"}
    values = {name: getattr(training, name) for name in shared - spelt_by_files}
    values["negative_types"] = names_in(training.negative_types)
    values["models"] = tuple(_model(name, "--models") for name in names_in(training.models))
    for name in ("epochs", "patience", "max_steps"):
        values[name] = _by_model(getattr(training, name), f"--{name.replace('_', '-')}")
    values["only_these_types"] = bool(names_in(training.event_types))
    values["ordered_ties"] = training.ties and training.ties == "file"
    return {name: value for name, value in values.items() if value not in (None, (), {})}


def settings_of(manifest: "Manifest") -> TrainOptions:
    """Return the settings that a bundle was trained with, and `reads_order` as it turned out."""
    names = {field.name for field in fields(TrainOptions)} - {"holdout"}
    stored = {name: value for name, value in manifest.settings.items() if name in names}
    options = TypeAdapter(TrainOptions).validate_python(stored)
    if options.reads_order is None and manifest.fusion:
        return replace(options, reads_order=bool(manifest.fusion.get("reads_order")))
    return options


def reading_as_before(training: Training, before: TrainOptions, manifest: "Manifest") -> Training:
    """Inherit the old reading flags that say what events mean, not how a file spells them."""
    types = manifest.event_types if before.only_these_types else ()
    reading = manifest.settings.get("reading", {})
    return replace(
        training,
        event_types=training.event_types or types,
        segment_events=training.segment_events or reading.get("segment_events", ()),
        segment_item_key=training.segment_item_key or reading.get("segment_item_key"),
        ties=training.ties or ("file" if before.ordered_ties else "hash"),
        seed=before.seed if training.seed is None else training.seed,
    )


def _model(name: str, flag: str) -> str:
    if name not in MODELS:
        raise FlagError(f"{flag}: {name!r} is not one of {', '.join(MODELS)}.")
    return name


def _by_model(value: PerModel, flag: str) -> dict[str, int]:
    if isinstance(value, Mapping):
        value = ",".join(f"{name}={number}" for name, number in value.items())
    numbers: dict[str, int] = {}
    for part in names_in("" if value is None else str(value)):
        name, _, number = part.rpartition("=")
        if not number.isdecimal() or int(number) < 1:
            raise FlagError(f"{flag}: {number!r} is not a whole number from 1 up.")
        # A number that suits the models beneath `fusion` would leave it half trained.
        models = [_model(name, flag)] if name else [each for each in MODELS if each != "fusion"]
        numbers |= dict.fromkeys(models, int(number))
    return numbers
