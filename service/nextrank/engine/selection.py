"""Decides which backends are on, and with what settings, before any of them loads."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from nextrank.backends.registry import PRESETS, TYPES, backend_class
from nextrank.backends.settings import BackendSettings
from nextrank.errors import ConfigError, naming_missing_packages
from nextrank.experiments.scenarios import Scenarios
from nextrank.settings import Settings, validated
from nextrank.text.messages import suggestion

ALWAYS_ON = ("passthrough", "lexical")
LANGUAGE_MODELS = ("pointwise", "listwise")


@dataclass(frozen=True)
class Spec:
    type_name: str
    settings: BackendSettings


@dataclass(frozen=True)
class Selection:
    default: str
    specs: dict[str, Spec]


def select(settings: Settings, trained: Collection[str], ready: Mapping[str, Spec]) -> Selection:
    """Choose the backends. `trained` names the bundle's models; `ready` has those already made."""
    known = list(dict.fromkeys([*ready, *settings.backends, *TYPES, *PRESETS]))
    wanted = settings.enabled_backends or _on_by_default(settings, trained)
    default = settings.default_backend or wanted[0]
    # Check unused tables too, so that a mistake does not stay hidden until one is turned on.
    tables = {name: _spec(name, settings) for name in settings.backends if name not in ready}
    specs: dict[str, Spec] = {}
    queue = [(name, "the backends to load") for name in (*wanted, *ALWAYS_ON)]
    queue.insert(0, (default, "the backends to load" if default in wanted else "`default_backend`"))
    queue += [(name, f"`{key}`") for key, name in Scenarios(settings.scenarios).backends.items()]
    if settings.without_history:
        queue.append((settings.without_history, "`without_history`"))
    for name, named_in in queue:
        if name in specs:
            continue
        if name not in known:
            hint = suggestion(name, known) or f" Choose from: {', '.join(known)}."
            raise ConfigError(f"Unknown backend `{name}` in {named_in}.{hint}")
        specs[name] = spec = ready.get(name) or tables.get(name) or _spec(name, settings)
        _check_workers(name, spec, settings.workers)
        queue += [
            (other, f"`backends.{name}.{key}`") for key, other in links(spec.settings).items()
        ]
    refuse_cycles({name: links(spec.settings).values() for name, spec in specs.items()})
    return Selection(default, specs)


def links(settings: BackendSettings) -> dict[str, str]:
    """Return the other backends that these settings name, keyed by the setting."""
    named = {
        "fallback": settings.fallback,
        "shortlist": settings.shortlist.backend if settings.shortlist else None,
        "tie_break": settings.tie_break,
    }
    return {key: name for key, name in named.items() if isinstance(name, str)}


def refuse_cycles(graph: Mapping[str, Collection[str]]) -> None:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise ConfigError(
            f"`fallback`, `shortlist` and `tie_break` form a cycle: {cycle}."
        ) from None


def _on_by_default(settings: Settings, trained: Collection[str]) -> list[str]:
    best = "fusion" if "fusion" in trained else "semantic"
    language_models = LANGUAGE_MODELS if settings.llm else ()
    rules = ("buy-again", "recent", "trending") if trained else ()
    return [best, "semantic", *trained, *rules, *language_models, *settings.backends]


def _spec(name: str, settings: Settings) -> Spec:
    table: dict[str, Any] = {**PRESETS.get(name, {}), **settings.backends.get(name, {})}
    type_name = table.pop("type", name)
    if not isinstance(type_name, str) or type_name not in TYPES:
        raise ConfigError(
            f"`backends.{name}.type` must be one of: {', '.join(TYPES)}."
            + suggestion(str(type_name), [*TYPES, *PRESETS])
        )
    if type_name in LANGUAGE_MODELS:
        # `--llm` outranks the settings file for the two backends that it turns on.
        if settings.llm and (name in LANGUAGE_MODELS or "model" not in table):
            table["model"] = settings.llm
        if "model" not in table:
            raise ConfigError(f"{name} needs a model: pass --llm or set `backends.{name}.model`.")
    with naming_missing_packages(name):
        model = backend_class(type_name).Settings
    return Spec(type_name, validated(model, table, f"backends.{name}."))


def _check_workers(name: str, spec: Spec, workers: int) -> None:
    in_process = spec.type_name in LANGUAGE_MODELS and not getattr(spec.settings, "engine", None)
    if in_process and workers > 1:
        raise ConfigError(
            f"{name} runs its language model in this process, so it needs --workers 1. "
            f"To scale out, set `backends.{name}.engine`."
        )
