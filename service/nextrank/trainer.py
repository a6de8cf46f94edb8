"""`nextrank.train`. Importing this stays light, for the command line's sake."""

import inspect
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from nextrank.data.options import (
    ReadOptions,
    check_values,
    names_in,
    to_stderr,
)
from nextrank.fitting.options import TrainOptions
from nextrank.training.flags import LOG, Training, given_options, reading_as_before, settings_of

if TYPE_CHECKING:
    from nextrank.bundle import Bundle, Manifest
    from nextrank.bundle.writing import BundleWriter

Keywords = ParamSpec("Keywords")
Options = TypeVar("Options")
Returned = TypeVar("Returned")


def run(training: Training) -> "Manifest":
    check_values(training)
    given_options(training)

    from nextrank.bundle import Bundle
    from nextrank.bundle.manifest import MANIFEST
    from nextrank.bundle.writing import new_bundle

    with new_bundle(Path(training.out)) as bundle:
        follows = training.gate and (bundle.destination / MANIFEST).is_file()
        return fill(bundle, training, Bundle(bundle.destination) if follows else None)


def fill(
    bundle: "BundleWriter", training: Training, old: "Bundle | None", is_own_export: bool = False
) -> "Manifest":
    """Read the files and train. The settings of `old` stand wherever none is given."""
    from nextrank.data.sources import attributes_named, read_sources, target_types_named

    options, report = TrainOptions() if old is None else settings_of(old.manifest), training.report
    if old:
        training = reading_as_before(training, options, old.manifest)
    files = training.events, training.items, training.cases
    sources = read_sources(*files, training, report, also_keep=options.attributes)
    options = replace(options, **given_options(training))
    if names_in(training.attributes):
        options = replace(options, attributes=attributes_named(training.attributes, sources.items))
    if names_in(training.target_types):
        options = replace(
            options, target_types=target_types_named(training.target_types, sources.log)
        )

    # Imported late, so that a fault in a file is reported without waiting for torch.
    from nextrank.gate.training import GatedTraining
    from nextrank.training.changes import with_attribute_history
    from nextrank.training.pipeline import train

    if old:
        learned = {*options.attributes, *old.manifest.missing_attributes}
        sources = with_attribute_history(sources, old, learned)
    if training.gate:
        manifest = GatedTraining(sources, options, bundle, old, report, is_own_export).run()
    else:
        manifest = train(sources, options, bundle, report, old)
    reading = {field.name: getattr(training, field.name) for field in fields(ReadOptions)}
    manifest.settings |= {"reading": reading}
    bundle.finish(manifest)
    return manifest


def with_keywords_of(
    options: Callable[Keywords, Options],
) -> Callable[[Callable[[Options], Returned]], Callable[Keywords, Returned]]:
    """Make a function of one options object take that object's fields as its own arguments."""

    def decorate(function: Callable[[Options], Returned]) -> Callable[Keywords, Returned]:
        @wraps(function)
        def call(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> Returned:
            from nextrank.fitting.progress import shows_progress

            quiet = copy_context()
            quiet.run(shows_progress.set, False)
            return quiet.run(function, options(*arguments, **keywords))

        returns = inspect.signature(function).return_annotation
        call.__signature__ = inspect.signature(options).replace(return_annotation=returns)  # type: ignore[attr-defined]
        return call

    return decorate


def log_or_print(message: str) -> None:
    """Report to the logger `nextrank.train`, or to standard error if logging is not set up."""
    (LOG.info if LOG.hasHandlers() else to_stderr)(message)


@with_keywords_of(Training)
def train(training: Training) -> dict[str, Any]:
    """Learn from events, write a bundle to `out`, and return its held-out figures.

    The keywords are the flags of `nextrank train`, such as `target_types=["purchase"]`.
    `events`, `items` and `cases` are paths, or pandas or polars frames; events and cases may
    be lists of those. Progress goes to the logger `nextrank.train`, or to `report=print`.
    With `gate=True`, the gate's verdict is returned too, under "gate".
    A bad file or value raises `nextrank.errors.NextrankError`, and leaves `out` as it was.
    """
    if training.gate and training.report == LOG.info:
        training = replace(training, report=log_or_print)
    manifest = run(training)
    if manifest.gate is None:
        return manifest.metrics
    # Callers may loop over the figures, so this entry has the keys that the others have.
    return manifest.metrics | {"gate": {"users": 0, "models": {}, **manifest.gate.model_dump()}}
