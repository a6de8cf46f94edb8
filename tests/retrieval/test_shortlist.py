"""A large catalog's shortlist for a query, against the scan of every item."""

import numpy as np
import pytest

from nextrank.numeric.compiled import read_only
from nextrank.numeric.vectors import Rows
from nextrank.retrieval import query
from nextrank.retrieval.search import Search
from nextrank.retrieval.words import SharedWords
from nextrank.schema.items import ItemText
from nextrank.text.letters import letters_of
from nextrank.text.matching import matches
from nextrank.text.queries import QueryMatcher
from nextrank.text.terms import fit_idf, terms_of, words

COLOURS = ("red", "blue", "green", "white", "black", "yellow")
THINGS = ("lantern", "lanterns", "teapot", "saucer", "candle", "purse", "kettle", "jug")
TRAINED, SIZE = 2900, 25
RNG = np.random.default_rng(0)
TEXTS = [ItemText(f"{RNG.choice(COLOURS)} {RNG.choice(THINGS)}") for _ in range(3000)]
TEXTS[7] = ItemText("Brass lantern")
VECTORS = RNG.standard_normal((TRAINED + 1, 8), np.float32) / 20
COUNTS = RNG.integers(1000, size=TRAINED).astype(np.float32)


@pytest.fixture(scope="module")
def source():
    """Its last hundred items were added after training."""
    terms, letters = words(terms_of(TEXTS)), read_only(letters_of(TEXTS))
    rows = Rows(letters[:TRAINED], read_only(letters_of([ItemText()])), np.arange(TRAINED))
    by_word, added = SharedWords(terms[:TRAINED]), np.arange(TRAINED, len(TEXTS))
    trained = query.MatchingItems(QueryMatcher(None, fit_idf(terms)), rows, by_word, COUNTS)
    return trained.with_letters(added, letters[added], by_word.with_words(added, terms[added]))


@pytest.fixture
def both_ways(source, monkeypatch):
    """Return `find(text, allowed)`, which gives both lists and the rows read for the second."""

    def find(text, allowed, history=(5, 40, 2950)):
        meanings, read = (VECTORS[:TRAINED], VECTORS[-1]), []
        search = Search(np.array(history), None, allowed, SIZE, query=text, meanings=meanings)
        scanned = source.find(search).tolist()
        source._scores.clear()
        with monkeypatch.context() as patched:
            patched.setattr(query, "ALWAYS_SCANNED", 0)
            patched.setattr(query, "matches", lambda p, r: read.append(r.places) or matches(p, r))
            return scanned, source.find(search).tolist(), len(read[0])

    return find


@pytest.mark.parametrize("share", [1, 0.3])
@pytest.mark.parametrize("text", ["teapot", "Red JUG", "kettles", "blue lantern", "brass lantern"])
def test_a_shortlist_finds_nearly_what_the_scan_does(both_ways, text, share):
    allowed = np.random.default_rng(1).random(len(TEXTS)) < share
    scanned, found, read = both_ways(text, allowed)
    assert found[:3] == scanned[:3]
    assert len(set(found[:10]) & set(scanned[:10])) >= 9
    assert len(found) == SIZE
    assert allowed[found].all()
    assert read <= query.SHORTLIST_TIMES * SIZE


def test_it_finds_items_that_were_added_later(both_ways):
    scanned, found, read = both_ways("red lantern", np.arange(len(TEXTS)) >= TRAINED)
    assert found[:10] == scanned[:10]
    assert read < 100


@pytest.mark.parametrize("text", ["red lantren", "teap", "brass", "?!", "s"])
def test_every_item_is_read_if_the_exact_words_find_too_few(both_ways, text):
    scanned, found, read = both_ways(text, np.ones(len(TEXTS), np.bool_))
    assert found == scanned
    assert read == len(TEXTS)
