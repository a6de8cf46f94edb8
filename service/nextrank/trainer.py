"""`nextrank.train`. Importing this stays light, for the command line's sake."""

import inspect
import logging
import os
from collections.abc import Callable, Mapping
from contextvars import copy_context
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ParamSpec

from nextrank.data.options import (
    Flag,
    FlagError,
    Inputs,
    Names,
    ReadOptions,
    Report,
    Text,
    check_values,
    names_in,
)
from nextrank.fitting.options import MODELS, Holdout, Recipe, Repeats, TrainOptions

if TYPE_CHECKING:
    from nextrank.bundle import Manifest

PerModel = int | str | Mapping[str, int] | None
Keywords = ParamSpec("Keywords")

_RECIPES = "the recipe's"
_USUAL = TrainOptions()


def _per_model(help_text: str) -> Flag:
    return Flag(f"{help_text}: N for all but fusion, or sasrec=N,fusion=N.", Text, _RECIPES)


@dataclass(frozen=True)
class Training(ReadOptions, Inputs):
    """Each field is a keyword of `train`, and one with a `Flag` is a flag of the command too."""

    _: KW_ONLY
    out: Annotated[
        str | os.PathLike[str],
        Flag("The bundle's folder. An older bundle there is kept as OUT.previous.", Path),
    ]
    target_types: Annotated[Names, Flag("The types to predict.", Text, "all but returns")] = ()
    holdout: Annotated[
        Holdout | None,
        Flag("What to keep out; none for production.", default="last, or none with cases"),
    ] = None
    gate: Annotated[
        bool, Flag("Keep the bundle at --out unless the new data and model hold up against it.")
    ] = False
    recipe: Annotated[Recipe, Flag("Our settings, or the study's.")] = _USUAL.recipe
    models: Annotated[Names, Flag(", ".join(MODELS), Text, _RECIPES)] = ()
    repeats: Annotated[
        Repeats | None, Flag("Whether cases may offer items a user has.", default="follows the log")
    ] = None
    encoder: Annotated[Text, Flag("A hub name, a folder, or none.", Text, "all-MiniLM-L6-v2")] = (
        None
    )
    device: Annotated[str, Flag("auto, cpu, cuda or cuda:N.")] = _USUAL.device
    case_users: Annotated[int, Flag("How many users get a case.", least=1)] = _USUAL.case_users
    epochs: Annotated[PerModel, _per_model("The most epochs")] = None
    patience: Annotated[PerModel, _per_model("Epochs without progress before stopping")] = None
    max_steps: Annotated[PerModel, _per_model("The most steps in an epoch")] = None
    sasrec_width: Annotated[int, Flag("Its embeddings' size.", least=4)] = _USUAL.sasrec_width
    sasrec_depth: Annotated[int | None, Flag("Its blocks.", default=_RECIPES, least=1)] = None
    sasrec_history: Annotated[int, Flag("The events it reads.", least=2)] = _USUAL.sasrec_history
    report: Report = logging.getLogger("nextrank.train").info


def run(training: Training) -> "Manifest":
    check_values(training)
    options = _train_options(training)

    from nextrank.bundle.writing import new_bundle
    from nextrank.data.sources import attributes_named, read_sources, target_types_named

    with new_bundle(Path(training.out)) as bundle:
        report = training.report
        sources = read_sources(training.events, training.items, training.cases, training, report)
        options = replace(
            options,
            attributes=attributes_named(training.attributes, sources.items),
            target_types=target_types_named(training.target_types, sources.log),
        )
        # Imported late, so that a fault in a file is reported without waiting for torch.
        if training.gate:
            from nextrank.gate.training import train_gated as train
        else:
            from nextrank.training.pipeline import train

        manifest = train(sources, options, bundle, report)
        reading = {field.name: getattr(training, field.name) for field in fields(ReadOptions)}
        manifest.settings |= {"reading": reading}
        bundle.finish(manifest)
    return manifest


def _train_options(training: Training) -> TrainOptions:
    shared = {field.name for field in fields(TrainOptions)} & vars(training).keys()
    values = {name: value for name in shared if (value := getattr(training, name)) is not None}
    values["models"] = tuple(_model(name, "--models") for name in names_in(training.models))
    for name in ("epochs", "patience", "max_steps"):
        values[name] = _by_model(getattr(training, name), f"--{name.replace('_', '-')}")
    values["only_these_types"] = bool(names_in(training.event_types))
    return TrainOptions(**values, ordered_ties=training.ties == "file")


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


def _with_keywords_of(
    options: Callable[Keywords, Training],
) -> Callable[Keywords, dict[str, Any]]:
    def train(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> dict[str, Any]:
        """Learn from events, write a bundle to `out`, and return its held-out figures.

        The keywords are the flags of `nextrank train`, such as `target_types=["purchase"]`.
        `events`, `items` and `cases` are paths, or pandas or polars frames; events and cases may
        be lists of those. Progress goes to the logger `nextrank.train`, or to `report=print`.
        A bad file or value raises `nextrank.errors.NextrankError`, and leaves `out` as it was.
        """
        from nextrank.fitting.progress import shows_progress

        quiet = copy_context()
        quiet.run(shows_progress.set, False)
        return quiet.run(run, options(*arguments, **keywords)).metrics

    train.__qualname__ = "train"
    signature = inspect.signature(options).replace(return_annotation=dict[str, Any])
    train.__signature__ = signature  # type: ignore[attr-defined]
    return train


train = _with_keywords_of(Training)
