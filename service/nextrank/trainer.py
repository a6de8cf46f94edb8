"""The public functions `train` and `retrain`."""

import inspect
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from nextrank.training.flags import LOG, Training, log_or_print
from nextrank.training.progress import shows_progress
from nextrank.training.retraining.options import Retraining, run_retraining
from nextrank.training.run import run

Keywords = ParamSpec("Keywords")
Options = TypeVar("Options")
Returned = TypeVar("Returned")


def with_keywords_of(
    options: Callable[Keywords, Options],
) -> Callable[[Callable[[Options], Returned]], Callable[Keywords, Returned]]:
    """Make a function of one options object take that object's fields as its own arguments."""

    def decorate(function: Callable[[Options], Returned]) -> Callable[Keywords, Returned]:
        @wraps(function)
        def call(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> Returned:
            quiet = copy_context()
            quiet.run(shows_progress.set, False)
            return quiet.run(function, options(*arguments, **keywords))

        returns = inspect.signature(function).return_annotation
        call.__signature__ = inspect.signature(options).replace(return_annotation=returns)  # type: ignore[attr-defined]
        return call

    return decorate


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


@with_keywords_of(Retraining)
def retrain(retraining: Retraining) -> dict[str, Any]:
    """Retrain `bundle` with what `state` has logged, and swap it in if the gate allows.

    The keywords are the flags of `nextrank retrain`; the bundle's own settings stand for the rest.
    It returns the run's record, whose "gate" holds the gate's figures. Progress goes to the logger
    `nextrank.train`, to standard error if logging is not set up, or to `report`.
    A refusal raises `nextrank.errors.GateError`, and leaves the bundle as it was.
    """
    return run_retraining(retraining, {}).model_dump()
