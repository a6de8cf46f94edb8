"""Builds an engine from settings: reads the files and loads the backends."""

import gc
from collections.abc import Mapping
from pathlib import Path

from threadpoolctl import threadpool_limits

from nextrank.backends.base import Backend
from nextrank.backends.registry import backend_class
from nextrank.backends.resources import Resources
from nextrank.bundle import Bundle
from nextrank.engine.engine import Engine
from nextrank.engine.retrieving import retriever, rulebook
from nextrank.engine.selection import Selection, Spec, links, refuse_cycles, select
from nextrank.engine.served import ServedBackend
from nextrank.engine.warm_up import warm_up
from nextrank.errors import ConfigError, NextrankError, RequestError, naming_missing_packages
from nextrank.experiments.scenarios import Scenarios
from nextrank.live.catalog_file import describe_catalog, read_catalog
from nextrank.live.state import Live
from nextrank.schema.catalog import Catalog
from nextrank.schema.items import ItemData
from nextrank.settings import Settings
from nextrank.telemetry.logs import logger
from nextrank.telemetry.metrics import Metrics

DEFAULT_FALLBACKS = ("fusion", "semantic", "lexical")


def load_engine(
    settings: Settings,
    metrics: Metrics | None = None,
    ready: Mapping[str, Backend] | None = None,
    *,
    follow: bool = True,
) -> Engine:
    """Load and warm up an engine. Already made backends in `ready` replace any of the same name.

    Without `follow`, the live state is read once and never written.
    """
    metrics, ready = metrics or Metrics(), ready or {}
    loader = Loader(settings, metrics)
    selection = loader.select(ready)
    backends = {
        name: ready.get(name) or loader.backend(name, spec)
        for name, spec in selection.specs.items()
    }
    engine = loader.assemble(selection, backends)
    warm_up(engine)
    served = engine.all_resources()
    indexes = [retriever(resources).indexer for resources in served]
    engine.live = Live(settings, served, metrics, indexes, follow=follow)
    engine.scenarios.follow(engine.live.scenarios, list(engine.backends))
    return engine


def tune_process() -> None:
    """Suit a process that has loaded its engine, and does nothing else, to ranking."""
    threadpool_limits(1, user_api="blas")  # a request's matrices are small, so more would only spin
    gc.collect()
    gc.freeze()  # or each full collection would walk every loaded module and item
    gc.set_threshold(10_000)  # above what a request allocates and frees


class Loader:
    """Opens each bundle once, however many backends name it."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings = settings
        self._metrics = metrics
        self._catalog_file: Mapping[str, ItemData] | None = None
        self._resources: dict[Path | None, Resources] = {}

    def resources(self, bundle_path: Path | None = None) -> Resources:
        """Return the resources of the bundle at this path, by default the service's own."""
        settings = self._settings
        path = bundle_path or settings.bundle
        if (key := path and path.resolve()) not in self._resources:
            bundle = Bundle(path) if path else None
            if self._catalog_file is None:
                self._catalog_file = read_catalog(settings, bundle, logger.info)
            self._resources[key] = Resources(
                catalog=Catalog(bundle.items if bundle else None, self._catalog_file),
                bundle=bundle,
                catalog_file=describe_catalog(settings),
                catalog_changed_at=settings.catalog.stat().st_mtime if settings.catalog else 0,
                device=settings.device,
                encoder=settings.encoder,
                embedding_cache_size=settings.embedding_cache_size,
                count_cache=self._metrics.count_cache,
            )
        return self._resources[key]

    def select(self, ready: Mapping[str, Backend]) -> Selection:
        bundle = self.resources().bundle
        made = {
            name: Spec(type(each).__name__.lower(), each.settings) for name, each in ready.items()
        }
        return select(self._settings, bundle.manifest.models if bundle else [], made)

    def backend(self, name: str, spec: Spec) -> Backend:
        try:
            with naming_missing_packages(spec.type_name):
                resources = self.resources(spec.settings.bundle)
                backend = backend_class(spec.type_name)(spec.settings, resources)
        except (NextrankError, OSError) as error:
            raise ConfigError(f"Cannot load {name}: {error}") from error
        shortlist, limit = spec.settings.shortlist, backend.traits.max_candidates
        if shortlist and limit and shortlist.size > limit:
            raise ConfigError(f"`backends.{name}.shortlist.size` is above its limit of {limit}.")
        return backend

    def served(
        self, name: str, spec: Spec, backend: Backend, loaded: Mapping[str, Backend]
    ) -> ServedBackend:
        usual = "popularity" if "popularity" in loaded else "passthrough"
        return ServedBackend(
            name,
            spec.type_name,
            backend,
            self.resources(backend.settings.bundle),
            self._metrics,
            fallback=_fallback(backend, loaded),
            without_history=self._settings.without_history or usual,
            deadline_ms=backend.settings.deadline_ms or self._settings.deadline_ms,
        )

    def assemble(self, selection: Selection, backends: Mapping[str, Backend]) -> Engine:
        all_served = {
            name: self.served(name, selection.specs[name], backend, backends)
            for name, backend in backends.items()
        }
        # Only now are the default fallbacks known, and they can close a cycle too.
        refuse_cycles(
            {
                name: [*links(served.settings).values(), *filter(None, [served.fallback])]
                for name, served in all_served.items()
            }
        )
        stand_in = backends.get(self._settings.without_history or "")
        if stand_in and stand_in.traits.needs_history:
            raise ConfigError(
                "`without_history` must name a backend that needs no history, such as "
                "`passthrough`, which keeps the order sent, or `popularity`."
            )
        scenarios = Scenarios(self._settings.scenarios)
        for scenario in scenarios.by_name.values():
            try:
                rulebook(self.resources()).check(scenario.rules)
            except RequestError as error:
                raise ConfigError(str(error)) from None
        return Engine(all_served, selection.default, self.resources(), scenarios)


def _fallback(backend: Backend, loaded: Mapping[str, Backend]) -> str | None:
    if backend.settings.fallback is None and backend.traits.fallible:
        return next((name for name in DEFAULT_FALLBACKS if name in loaded), None)
    return backend.settings.fallback or None
