"""Fills in the candidates of a request to /recommend."""

from nextrank.backends.resources import Resources
from nextrank.engine.answer import Spent
from nextrank.engine.event_types import read_types
from nextrank.engine.new_text import NewText
from nextrank.engine.paging import Cursor
from nextrank.engine.request import Request
from nextrank.engine.served import ServedBackend
from nextrank.retrieval.retriever import Retriever
from nextrank.rules.model import Rules
from nextrank.rules.rulebook import Rulebook
from nextrank.schema.columns import Entries
from nextrank.schema.typed_history import UNTYPED


def rulebook(resources: Resources) -> Rulebook:
    return resources.shared("rulebook", lambda: Rulebook(resources))


def retriever(resources: Resources) -> Retriever:
    return resources.shared("retriever", lambda: Retriever(resources, rulebook(resources)))


def retrieval_size(retrieve: int, top_n: int | None, cursor: Cursor, served: ServedBackend) -> int:
    """Return how many candidates to retrieve. A page by id shows all of its own."""
    limit = None if served.settings.shortlist else served.backend.traits.max_candidates
    size = retrieve if cursor.last_id is None else min(top_n or retrieve, retrieve)
    return min(size, limit or size)


async def retrieved(
    new_text: NewText,
    request: Request,
    events: Entries,
    rules: Rules,
    size: int,
    cursor: Cursor,
    served: ServedBackend,
    spent: Spent,
) -> Entries:
    typed = UNTYPED if request.item_id else read_types(served, events.ids, events, [])
    if cursor.ids:
        rules += Rules(exclude=frozenset(cursor.ids))
    table, meanings = served.backend.embeddings, None
    if request.query and table and table.stored is not None:
        embedding = await new_text.embedded(served, request.query, request.cache, spent)
        meanings = None if embedding is None else (table.stored, embedding)
    known = request.subject, request.time, request.context, typed, meanings, cursor.last_id
    return await retriever(served.resources).retrieve(events, rules, size, *known)
