"""Turns items into sets of hashed words, and computes the TF-IDF similarity between them."""

import re
import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Floats, dot_products
from nextrank.schema.items import ItemText
from nextrank.schema.spelling import UNSPACED

Terms = NDArray[np.uint32]  # hashes, padded with zeros
MAX_WORDS = 32
EDGES = ("first", "first_two", "last_two")  # words of the title
IDF_BUCKETS = 2**18
_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")


def terms_of(texts: Sequence[ItemText]) -> Terms:
    """Return a row of hashes per item: its EDGES, then its distinct categories and words."""
    terms = blank_terms(len(texts))
    for row, text in zip(terms, texts, strict=True):
        label = (text.title.strip() or text.description.strip())[:500]
        found = split_words(label)
        tags = [f"#{tag[:100].casefold()}" for tag in (text.main_category, *text.categories) if tag]
        ends = [" ".join(part) for part in (found[:1], found[:2], found[-2:])]
        kept = ends + list(dict.fromkeys([*tags[-6:], *found]))[:MAX_WORDS]
        row[: len(kept)] = list(map(hashed, kept))
    return terms


def split_words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def hashed(term: str) -> int:
    return zlib.crc32(term.encode())


def blank_terms(items: int) -> Terms:
    return np.zeros((items, len(EDGES) + MAX_WORDS), np.uint32)


def words(terms: Terms) -> Terms:
    return np.ascontiguousarray(terms[:, len(EDGES) :])


def fit_idf(terms: Terms) -> Floats:
    """Return IDF weights indexed by a word's low bits. An unseen word counts as the rarest."""
    counts = np.bincount(terms[terms > 0] % IDF_BUCKETS, minlength=IDF_BUCKETS)
    table = _idf(len(terms), counts)
    table[0] = 0  # padding
    return table


def idf_among(terms: Terms) -> Floats:
    """Return the IDF weight of each entry of `terms`, counted among these items alone."""
    _, inverse, counts = np.unique(terms, return_inverse=True, return_counts=True)
    return np.where(terms > 0, _idf(len(terms), counts)[inverse], np.float32(0))


def _idf(items: int, counts: NDArray[np.int64]) -> Floats:
    return (np.log((1 + items) / (1 + counts)) + 1).astype(np.float32)


def cosine(terms: Terms, weights: Floats, history_size: int) -> Floats:
    """Return [history, candidates] cosines. The first `history_size` rows are the history."""
    norms = np.sqrt(np.vecdot(weights, weights)) + np.float32(1e-9)
    # Only the history's words can match, so the vectors are dense over those alone.
    history, flat = terms[:history_size], terms.ravel()
    vocabulary = np.sort(history[history > 0])
    # Their low bits rule out most other words before the search.
    possible = np.zeros(2**16, np.bool_)
    possible[vocabulary.astype(np.uint16)] = True
    places = possible.take(flat.astype(np.uint16)).nonzero()[0]
    columns = vocabulary.searchsorted(flat[places])
    matched = vocabulary.take(columns, mode="clip") == flat[places]
    places, columns = places[matched], columns[matched]
    rows = places // terms.shape[1]
    dense = np.zeros((len(terms), len(vocabulary)), np.float32)
    dense[rows, columns] = weights.ravel()[places] / norms[rows]
    return dot_products(dense, history_size)
