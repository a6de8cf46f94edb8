"""Makes a backend's query from a request's lists, and warns of what that backend cannot use."""

from itertools import compress

import numpy as np

from nextrank.backends.base import Notice, Query
from nextrank.backends.simple import moment_of
from nextrank.engine.request import Request
from nextrank.engine.resolve import Resolved, by_time
from nextrank.engine.served import ServedBackend
from nextrank.errors import NoHistoryError
from nextrank.numeric.arrays import Ints
from nextrank.schema.columns import Items
from nextrank.schema.typed_history import TypedHistory
from nextrank.text.messages import some_names

WHAT_TO_SEND = {
    "text": "Send each with a `title`, or add it to the catalog.",
    "id": "It knows only the ids it was trained on; a backend that reads text can rank new items.",
    "nothing": "A deleted item is ranked again once it is posted, or sent with a `title`.",
    "id_or_text": "Send an id it was trained on or a `title`, or add the item to the catalog.",
}
ROLES = {
    "history": ("unknown_history", "history items"),
    "candidate": ("unknown_items", "candidates"),
}


def make_query(
    served: ServedBackend,
    request: Request,
    lists: Resolved,
    typed: TypedHistory,
    warnings: list[Notice],
) -> Query:
    """Return a query with every candidate, and the history as this backend reads it."""
    backend, traits = served.backend, served.backend.traits
    history, times, types = lists.history, lists.events.times, typed.types
    amounts = lists.events.amounts
    if traits.needs_history or traits.reads_order:
        was_sent = request.history is not None or request.item_id is not None
        places = usable_places(served, history, "history", warnings, was_sent)
    else:
        places = backend.usable(history).nonzero()[0]
    if typed.is_read is not None:
        places = places[typed.is_read[places]]
    cart = lists.cart and lists.cart.take(backend.usable(lists.cart).nonzero()[0])
    if request.query and not backend.reads_search:
        message = f"{served.name} does not read `query`. Ask `fusion`, `semantic` or `lexical`."
        warnings.append(Notice("query_ignored", message))
    has_a_start = (
        cart
        or (request.query and backend.reads_search)
        or (len(places) if typed.is_liked is None else typed.is_liked[places].any())
        or (lists.user_id is not None and backend.knows_user(lists.user_id))
        or (
            request.item_id is None
            and any(map(request.context.__contains__, backend.user_attributes))
        )
    )
    if traits.needs_history and not has_a_start:
        if typed.is_liked is not None and not typed.is_liked.any():
            raise NoHistoryError(
                f"{served.name} needs a history with more than dislikes or returns."
            )
        if not history:
            raise NoHistoryError(f"{served.name} needs a history, and this one is empty.")
        advice = WHAT_TO_SEND[traits.needs]
        raise NoHistoryError(f"{served.name} can use no item of the history. {advice}")
    is_sorted = lists.is_oldest_first or not traits.reads_times
    if times is not None and not is_sorted:
        places = places[by_time(times[places])]
    if len(places) < len(history) or not is_sorted:
        history = history.take(places)
        times = None if times is None else times[places]
        amounts = None if amounts is None else amounts[places]
        types = types and list(map(types.__getitem__, places.tolist()))
    query = Query(
        history,
        lists.candidates,
        np.full(len(history), np.nan) if times is None else times,
        types,
        lists.time,
        request.context,
        lists.user_id,
        request.cache,
        request.explain,
        request.subject.kind(request.retriever),
        amounts,
        cart,
        request.query,
    )
    if cart and not backend.reads_cart:
        moment, query.cart = moment_of(query).with_cart_as_history(), None
        query.history, query.history_times = moment.history, moment.history_times
        query.history_types, query.history_amounts = moment.history_types, moment.history_amounts
    return query


def usable_places(
    served: ServedBackend, sent: Items, role: str, warnings: list[Notice], may_name: bool = True
) -> Ints:
    """Return the places of the items that the backend can use, and warn of the others.

    A stored history's items are not named, since a key that may rank may not read it.
    """
    usable = served.backend.usable(sent)
    if sent.deleted and served.type_name != "passthrough":
        usable = usable & (sent.has_text | [key not in sent.deleted for key in sent.ids])
    places = usable.nonzero()[0]
    served.metrics.items(served.name, role).inc(len(usable))
    if unusable := len(usable) - len(places):
        served.metrics.unknown_items(served.name, role).inc(unusable)
        code, noun = ROLES[role]
        names = f": {some_names(compress(sent.ids, (~usable).tolist()))}" if may_name else ""
        message = f"{served.name} cannot use {unusable} of {len(sent)} {noun}{names}."
        are_deleted = sent.deleted.issuperset(compress(sent.ids, (~usable).tolist()))
        advice = WHAT_TO_SEND["nothing" if are_deleted else served.backend.traits.needs]
        warnings.append(Notice(code, f"{message} {advice}"))
    return places
