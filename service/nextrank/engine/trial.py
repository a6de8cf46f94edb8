"""Tries each selected backend with one small request, and says what became of it."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from itertools import compress

from nextrank.backends.base import Backend
from nextrank.engine.answer import Spent
from nextrank.engine.engine import Engine
from nextrank.engine.loading import Loader
from nextrank.engine.request import Request
from nextrank.engine.served import ServedBackend
from nextrank.engine.warm_up import warm_up
from nextrank.errors import NextrankError
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries
from nextrank.schema.items import ItemText, Mention
from nextrank.settings import Settings
from nextrank.telemetry.metrics import Metrics

TITLES = ("Camping tent", "Camping stove", "Printer ink", "Camping lantern", "Yoga mat")
HISTORY_ITEMS = 2
# These settings make a trial a single call, which no other backend helps with or covers for.
ALONE = {"shortlist": None, "tie_break": None, "permutations": 1, "max_attempts": 1}


@dataclass(frozen=True)
class BackendCheck:
    name: str
    works: bool
    detail: str


def failed(name: str, error: Exception) -> BackendCheck:
    kind = "" if isinstance(error, NextrankError) else f"{type(error).__name__}: "
    return BackendCheck(name, False, f"{kind}{error}")


async def try_backends(settings: Settings) -> AsyncIterator[BackendCheck]:
    loader = Loader(settings, Metrics())
    selection = loader.select({})
    loaded: dict[str, Backend] = {}
    try:
        for name, spec in selection.specs.items():
            try:
                loaded[name] = loader.backend(name, spec)
                yield BackendCheck(
                    name, True, await _try(loader.served(name, spec, loaded[name], {}))
                )
            except Exception as error:
                yield failed(name, error)
        if len(loaded) == len(selection.specs):
            loader.assemble(selection, loaded)  # for start-up's last checks
    finally:
        for backend in loaded.values():
            await backend.close()


async def _try(served: ServedBackend) -> str:
    served.settings, served.deadline_ms = served.settings.model_copy(update=ALONE), None
    items = _items(served.backend, served.resources.catalog)
    request = Request(Entries.of(items[:HISTORY_ITEMS]), Entries.of(items[-3:]), fallback=False)
    warm_up(engine := Engine({served.name: served}, served.name, served.resources))
    answer = await engine.rerank(request, spent := Spent())
    facts = [answer.model, f"{spent.backend_s * 1000:.1f} ms"]
    if usage := spent.usage:
        facts.append(f"{usage.input_tokens} tokens in, {usage.output_tokens} out")
        if usage.cost_usd is not None:
            facts.append(f"${usage.cost_usd:.6f}")
    return ", ".join(facts) + "".join(f" ({notice.message})" for notice in answer.warnings)


def _items(backend: Backend, catalog: Catalog) -> Sequence[str | Mention]:
    """Return trial items, made up unless the backend needs ids, so no vendor sees the catalog."""
    if backend.traits.needs != "id":
        return [Mention(title, ItemText(title)) for title in TITLES]
    ids = list(catalog.stored.ids)
    return list(compress(ids, backend.usable(catalog.items(Entries(ids)))))[: len(TITLES)]
