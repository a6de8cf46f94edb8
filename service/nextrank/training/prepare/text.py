"""Computes the catalog's words and embeddings once, to be stored in the bundle."""

from collections import ChainMap
from collections.abc import Iterable

import numpy as np

from nextrank.bundle import Bundle
from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.vectors import Rows
from nextrank.schema.items import ItemText
from nextrank.schema.stored_items import StoredItems
from nextrank.text.encoder import Encoder
from nextrank.text.letters import ITEM_LETTERS, letters_of
from nextrank.text.queries import QueryMatcher, as_texts, mean_direction
from nextrank.text.table import TextTable
from nextrank.text.terms import blank_terms, fit_idf, terms_of, words
from nextrank.training.progress import progress

CHUNK = 512
INLINE_TEXTS_KEPT = 500_000


class CatalogText:
    """Holds the terms and the embedding of every item. Items without text keep zeros."""

    def __init__(
        self, catalog: StoredItems, encoder: Encoder | None, earlier: Bundle | None = None
    ) -> None:
        """Embed the catalog, reusing `earlier`'s unchanged items if it has the same encoder."""
        embed = encoder.embed_items if encoder else lambda texts: np.empty((len(texts), 0), "f")
        self.terms = blank_terms(len(catalog.ids))
        self.letters = np.zeros((len(catalog.ids), ITEM_LETTERS), np.uint16)
        width = embed([ItemText("item")]).shape[1]
        self.embeddings = np.zeros((len(catalog.ids), width), np.float32)
        rows = np.flatnonzero(catalog.has_text)
        known = _embedded_in(earlier, encoder)
        with progress("item text", len(rows), "item") as bar:
            for start in range(0, len(rows), CHUNK):
                chunk = rows[start : start + CHUNK]
                texts = [catalog.text(row) for row in chunk]
                new = [text for text in texts if text not in known]
                found = ChainMap(dict(zip(new, embed(new) if new else (), strict=True)), known)
                self.terms[chunk], self.letters[chunk] = terms_of(texts), letters_of(texts)
                self.embeddings[chunk] = [found[text] for text in texts]
                bar.update(len(chunk))
        self._tables = [
            TextTable(compute, stored, (), INLINE_TEXTS_KEPT, lambda hits, misses: None)
            for compute, stored in (
                (embed, self.embeddings),
                (terms_of, self.terms),
                (letters_of, self.letters),
            )
        ]
        self.matcher = QueryMatcher(self._tables[2], fit_idf(words(self.terms)))
        self.catalog_letters = self._tables[2].locate(np.arange(len(catalog.ids)), {}, {})
        self._has_encoder = encoder is not None

    def embed_queries(self, queries: Iterable[str]) -> None:
        """Embed these ahead of `embedding_of`, as a batch takes a fraction of the time."""
        texts = sorted(
            {text for query in set(queries) for text in as_texts(query)},
            key=lambda text: (len(text.title), text.title),
        )
        for start in range(0, len(texts) * self._has_encoder, CHUNK):
            self._tables[0].computed(texts[start : start + CHUNK], use_cache=True)

    def embedding_of(self, query: str) -> Floats | None:
        if not self._has_encoder:
            return None
        rows = self._tables[0].computed(texts := as_texts(query), use_cache=True)
        return mean_direction([rows[text] for text in texts])

    def rows(self, rows: Ints, texts: dict[int, ItemText]) -> tuple[Rows, Rows]:
        return self._tables[0].locate(rows, texts, {}), self._tables[1].locate(rows, texts, {})


def _embedded_in(bundle: Bundle | None, encoder: Encoder | None) -> dict[ItemText, Floats]:
    record = bundle.manifest.encoder if bundle else None
    if not (bundle and record and encoder):
        return {}
    if (record.name, record.revision) != (encoder.name, encoder.revision):
        return {}
    stored, embeddings = bundle.items, bundle.arrays("text")["embeddings"]
    return {stored.text(row): embeddings[row] for row in np.flatnonzero(stored.has_text).tolist()}
