"""Holds what the backends of one process share."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from nextrank.bundle import Bundle
from nextrank.numeric.arrays import Times
from nextrank.schema.activity import Activity
from nextrank.schema.catalog import Catalog
from nextrank.schema.event_types import BY_NAME, TypeMeanings

T = TypeVar("T")


@dataclass
class Resources:
    catalog: Catalog = field(default_factory=Catalog)
    bundle: Bundle | None = None
    catalog_file: Mapping[str, Any] | None = None  # its path and its columns, as settings
    catalog_changed_at: float = 0
    device: str = "auto"
    encoder: str | None = None  # None: the bundle's, or else the default
    embedding_cache_size: int = 20_000
    # Called with a cache's name, its hits and its misses, from any thread.
    count_cache: Callable[[str, int, int], None] = lambda cache, hits, misses: None
    _loaded: dict[Hashable, object] = field(default_factory=dict)

    def shared(self, key: Hashable, load: Callable[[], T]) -> T:
        """Call `load` once per key and return its result, so backends share one copy of a model."""
        if key not in self._loaded:
            self._loaded[key] = load()
        return cast(T, self._loaded[key])

    def loaded(self, kind: type[T]) -> list[T]:
        return [each for each in self._loaded.values() if isinstance(each, kind)]

    @cached_property
    def meanings(self) -> TypeMeanings:
        return self.bundle.manifest.type_meanings() if self.bundle else BY_NAME

    @cached_property
    def usual_lines(self) -> Times:
        """Return the mean money of each item's lines, by row, and then NaN for any other."""
        if self.bundle is None or "money.safetensors" not in self.bundle.manifest.files:
            return np.full(1, np.nan)
        return self.bundle.arrays("money")["usual_lines"]

    @cached_property
    def activity(self) -> Activity:
        """Return the bundle's counters, which live state adds to and replaces."""
        if self.bundle is None:
            return Activity({}, (), ())
        manifest = self.bundle.manifest
        stored = self.bundle.arrays("activity") if "activity.safetensors" in manifest.files else {}
        return Activity(stored, self.bundle.items.ids, manifest.target_types, self.meanings)
