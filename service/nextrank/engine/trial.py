"""Tries each selected backend with one small request, and says what became of it."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from itertools import compress
from time import perf_counter

from nextrank.backends.base import Backend
from nextrank.backends.resources import Resources
from nextrank.catalog import Catalog
from nextrank.engine.engine import Engine
from nextrank.engine.lane import Lane
from nextrank.engine.loading import assemble, load_backend, select_backends
from nextrank.engine.request import Entry, InlineItem, Request, Spent
from nextrank.errors import NextrankError
from nextrank.metrics import Metrics
from nextrank.schema.items import ItemText
from nextrank.settings import Settings

TITLES = ("Camping tent", "Camping stove", "Printer ink", "Camping lantern", "Yoga mat")
HISTORY_ITEMS = 2
# One call, which no other backend helps with or covers for.
ALONE = {
    "shortlist": None,
    "tie_break": None,
    "permutations": 1,
    "max_attempts": 1,
    "deadline_ms": None,
}


@dataclass(frozen=True)
class Trial:
    name: str
    works: bool
    detail: str


async def try_backends(
    settings: Settings, resources: Resources, metrics: Metrics
) -> AsyncIterator[Trial]:
    selection = select_backends(settings, resources, {})
    loaded: dict[str, Backend] = {}
    try:
        for name, spec in selection.specs.items():
            try:
                loaded[name] = load_backend(name, spec, resources)
                lane = Lane(name, spec.type_name, loaded[name], None, metrics)
                yield Trial(name, True, await _try(lane, resources.catalog))
            except NextrankError as error:
                yield Trial(name, False, str(error))
            except Exception as error:
                yield Trial(name, False, f"{type(error).__name__}: {error}")
        assemble(selection, loaded, settings, resources, metrics)  # for start-up's last checks
    finally:
        for backend in loaded.values():
            await backend.close()


async def _try(lane: Lane, catalog: Catalog) -> str:
    lane.settings = lane.settings.model_copy(update=ALONE)
    entries = _entries(lane.backend, catalog)
    request = Request(entries[:HISTORY_ITEMS], entries[-3:], fallback=False)
    spent = Spent(perf_counter())
    answer = await Engine({lane.name: lane}, lane.name, catalog, None).rerank(request, spent)
    facts = [answer.model, f"{spent.backend_s * 1000:.1f} ms"]
    if usage := spent.usage:
        facts.append(f"{usage.input_tokens} tokens in, {usage.output_tokens} out")
        if usage.cost_usd is not None:
            facts.append(f"${usage.cost_usd:.6f}")
    return ", ".join(facts) + "".join(f" ({notice.message})" for notice in answer.warnings)


def _entries(backend: Backend, catalog: Catalog) -> Sequence[Entry]:
    """Made-up items where they will do, so that no vendor is sent any of the catalog."""
    if backend.traits.needs != "id":
        return [InlineItem(title, ItemText(title)) for title in TITLES]
    ids = catalog.stored.ids
    return list(compress(ids, backend.usable(list(map(catalog.item, ids)))))[: len(TITLES)]
