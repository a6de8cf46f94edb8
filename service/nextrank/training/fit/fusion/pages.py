"""Poses a log's baskets as carts and its queries as searches, to learn from and to be judged on."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nextrank.fusion.model import FusionModel
from nextrank.numeric.arrays import Ints, highest
from nextrank.retrieval.query import ChosenItems, MatchingItems
from nextrank.retrieval.search import NOTHING, Search, joined
from nextrank.retrieval.words import SharedWords
from nextrank.schema.choices import Choices
from nextrank.schema.subject import NO_SUBJECT, Subject
from nextrank.text.terms import blank_terms, words
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.split import Stage

RELATED_ITEMS = 200
SINGLE_CARTS, LARGEST_POSED = 0.35, 20
# The share of carts that come without a history. One item is mostly a product page's.
ANONYMOUS_SINGLES, ANONYMOUS_CARTS = 0.7, 0.15


class Posed(NamedTuple):
    subject: Subject
    targets: Ints
    related: Ints  # the items that the subject alone suggests, best first
    has_history: bool = True


def whole_baskets(stage: Stage) -> Iterator[Posed]:
    """Pose each basket with no subject, and with all of its targets."""
    return (Posed(NO_SUBJECT, stage.all_targets(at), NOTHING) for at in range(len(stage)))


def cart_stage(stage: Stage) -> Stage:
    """Return the hidden baskets with several targets, first baskets too."""
    if not stage.whole.timed:
        return stage.select(slice(0))
    every = stage.with_first_baskets()
    is_target = np.append(0, every.target_types[every.whole.types].cumsum())
    return every.select(np.flatnonzero(is_target[every.stops] - is_target[every.starts] > 1))


def search_stage(stage: Stage, corpus: Corpus) -> Stage:
    """Return a stage with an entry for each hidden event that followed a query."""
    whole = stage.whole
    if (codes := corpus.query_codes(whole)) is None:
        return stage.select(slice(0))
    is_wanted = (codes >= 0) & stage.is_hidden
    picks = np.flatnonzero(
        is_wanted if whole.is_negative is None else is_wanted & ~whole.is_negative
    )
    starts = whole.basket_offsets[whole.baskets[picks]]
    return replace(stage, users=whole.users[picks], starts=starts, stops=picks + 1, picks=picks)


def carts(
    stage: Stage, corpus: Corpus, model: FusionModel, rng: np.random.Generator, size: int = 0
) -> Iterator[Posed]:
    """Put a random part of each basket into the cart: `size` items, or else any number."""
    related, items = model.in_baskets, len(model.sasrec.items)
    for basket in range(len(stage)):
        targets = rng.permutation(stage.all_targets(basket))
        most = max(min(len(targets) - 1, LARGEST_POSED), 1)
        count = min(size, most) or (1 if rng.random() < SINGLE_CARTS else rng.integers(most) + 1)
        cart, rest = targets[:count], np.sort(targets[count:])
        votes = np.bincount(*related.votes(cart[cart < items]), minlength=items)
        best = highest(np.where(votes > 0, votes, -np.inf), RELATED_ITEMS)
        has_history = rng.random() >= (ANONYMOUS_SINGLES if count == 1 else ANONYMOUS_CARTS)
        yield Posed(Subject(cart=tuple(corpus.items(cart).ids)), rest, best, has_history)


def searches(stage: Stage, corpus: Corpus, choices: Choices) -> Iterator[Posed]:
    """Pose each event as its search, with what /recommend would have retrieved for anyone."""
    size, text = len(corpus.catalog.rows), corpus.text
    counts = np.bincount(stage.visible.positive.items, minlength=size)[:size].astype(np.float32)
    by_word = SharedWords(words(text.terms[:size]))
    matching = MatchingItems(text.matcher, text.catalog_letters, by_word, counts)
    sources = matching, ChosenItems(choices, {})
    anyone = Search(NOTHING, blank_terms(0), np.ones(size, np.bool_), RELATED_ITEMS)

    @lru_cache(20_000)
    def related(query: str) -> Ints:
        embedding = text.embedding_of(query)
        meanings = None if embedding is None else (text.embeddings, embedding)
        lists = [each.find(anyone._replace(query=query, meanings=meanings)) for each in sources]
        return joined(lists, [1, 1], anyone.allowed, RELATED_ITEMS)

    queries = corpus.queries_at(stage.whole, stage.picks)
    text.embed_queries(queries)
    for query, target in zip(queries, stage.targets[:, None], strict=True):
        yield Posed(Subject(query=query), target, related(query))
