"""Looks up a request's history and candidates in the catalog, once, and drops repeat candidates."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from time import time as now

import numpy as np

from nextrank.backends.base import Notice, Traits
from nextrank.backends.resources import Resources
from nextrank.data.typed_values import as_its_column
from nextrank.engine.request import Request
from nextrank.numeric.arrays import Ints, Times
from nextrank.rules.index import CatalogIndex
from nextrank.rules.model import Rules
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries, Items
from nextrank.schema.event_types import BY_NAME
from nextrank.schema.items import MISSING, NO_ROW
from nextrank.text.messages import some_names


@dataclass(slots=True)
class Resolved:
    time: float  # the moment to rank for
    user_id: str | None
    events: Entries  # the history, with its times and types
    history: Items
    sent: Entries  # the candidates
    candidates: Items  # those that have not been removed
    indices: Ints  # the place of each in `sent`
    is_oldest_first: bool  # the history's times ascend, or it has none
    cart: Items | None = None

    def keep(self, places: Ints) -> None:
        if len(places) < len(self.indices):
            self.candidates, self.indices = self.candidates.take(places), self.indices[places]

    def against(self, catalog: Catalog) -> "Resolved":
        """Return the same lists looked up in `catalog`, for a backend with another bundle."""
        if catalog.stored is self.history.stored:
            return self
        candidates = catalog.items(self.sent).take(self.indices)
        history, cart = catalog.items(self.events, True), self.cart
        cart = cart and catalog.items(Entries(cart.ids), True)
        return replace(self, history=history, candidates=candidates, cart=cart)


def resolve(
    request: Request, events: Entries, catalog: Catalog, warnings: list[Notice]
) -> Resolved:
    sent = request.candidates
    time = now() if request.time is None else request.time
    user_id = request.user_id
    if stand_in := request.subject.stand_in:
        user_id, events = None, Entries(stand_in)
    history, candidates = catalog.items(events, is_history=True), catalog.items(sent)
    if stand_in and history.rows[0] == NO_ROW and not history.has_text[0]:
        message = (
            f"`item_id` is {some_names(stand_in)}, which is not in the catalog, so these items are "
            "not like it. Add it with POST /items."
        )
        warnings.append(Notice("unknown_history", message))
    ids = candidates.ids
    times, indices = events.times, np.arange(len(ids))
    ascend = times is None or not np.count_nonzero(times < np.fmax.accumulate(times))
    resolved = Resolved(time, user_id, events, history, sent, candidates, indices, ascend)
    if request.cart:
        resolved.cart = cart = catalog.items(Entries(list(request.cart)), is_history=True)
        if unknown := list(compress(cart.ids, ((cart.rows == NO_ROW) & ~cart.has_text).tolist())):
            message = (
                f"The catalog lacks {some_names(unknown)} of the `cart`, so nothing is known to go "
                "with it. Send the catalog's own ids, or add the item with POST /items."
            )
            warnings.append(Notice("unknown_cart", message))
    if len(set(ids)) < len(ids):
        first = dict(zip(reversed(ids), reversed(range(len(ids))), strict=True))
        resolved.keep(np.sort(list(first.values())))
        repeated = (item_id for item_id, count in Counter(ids).items() if count > 1)
        message = f"Repeated candidates count once, at their first index: {some_names(repeated)}."
        warnings.append(Notice("duplicate_candidates", message))
    if not ascend:
        message = (
            "The history's times are out of order. Send it oldest first: only a backend that "
            "`reads_times` sorts it."
        )
        warnings.append(Notice("history_order", message))
    return resolved


def respell_history(events: Entries, catalog: Catalog) -> None:
    """Put the ids that are meant into a history that was sent, for rules and retrieval to match."""
    joined = "\0".join(events.ids)
    if (
        joined.endswith(".0")
        or ".0\0" in joined
        or len(joined.split(None, 1)) > 1
        or joined != joined.strip()
    ):
        events.ids = list(map(catalog.id_of, events.ids))


def keep_amounts_as_attributes(
    events: Entries, learned: Sequence[str], resources: Resources
) -> None:
    """Let an earlier release's bundle read a history's `quantity` or `value` as the item's own."""
    if (
        events.amounts is None
        or not resources.bundle
        or resources.bundle.manifest.has_catalog is not None
    ):
        return
    for name, sizes in zip(("quantity", "value"), events.amounts.T, strict=True):
        for at in np.flatnonzero(~np.isnan(sizes)).tolist() if name in learned else ():
            events.attributes[at] = {**events.attributes.get(at, {}), name: float(sizes[at])}


def retype_attributes(entries: Entries, names: Iterable[str], index: CatalogIndex) -> None:
    """Read numbers and booleans that came in quotes, where the catalog has such in that column."""
    for name in names:
        if (types := index.types(name)).isdisjoint((int, float, bool)):
            continue
        for place, sent in entries.attributes.items():
            if type(value := sent.get(name)) is str:
                with suppress(ValueError):
                    typed = as_its_column(name, value, types)
                    entries.attributes[place] = {**sent, name: MISSING if typed is None else typed}


def ignored_keys(request: Request, rules: Rules, traits: Sequence[Traits]) -> list[Notice]:
    """Warn of keys on the items that neither a rule nor a backend with these traits has read."""
    has_types = request.history is not None and request.history.types
    read = rules.attributes.union(*(each.attributes for each in traits), request.fields)
    if request.query:
        read |= {"score"}
    if request.objective:
        read |= {request.objective.attribute or "price"}
    ignored = [key for key, readable in request.item_keys.items() if not (readable and key in read)]
    reads_types = isinstance(rules.exclude_seen, frozenset) or any(t.event_types for t in traits)
    if has_types and not (reads_types or any(BY_NAME.of(kind).negative for kind in set(has_types))):
        ignored.append("type")
    message = f"These item keys were ignored: {some_names(ignored)}."
    return [Notice("ignored_keys", message)] if ignored else []


def by_time(times: Times) -> Ints:
    """Return the places that sort events oldest first. An event without a time stays put."""
    places, timed = np.arange(len(times)), (~np.isnan(times)).nonzero()[0]
    places[timed] = timed[times[timed].argsort(kind="stable")]
    return places
