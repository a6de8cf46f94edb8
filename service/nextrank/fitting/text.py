"""The catalog's words and embeddings, computed once and stored in the bundle."""

import numpy as np

from nextrank.arrays import Ints
from nextrank.catalog import StoredItems
from nextrank.fitting.progress import progress
from nextrank.schema.items import ItemText
from nextrank.text.encoder import Encoder
from nextrank.text.table import TextTable
from nextrank.text.terms import blank_terms, terms_of
from nextrank.vectors import Rows

CHUNK = 512
INLINE_TEXTS_KEPT = 500_000


class CatalogText:
    """Items without text keep zeros."""

    def __init__(self, catalog: StoredItems, encoder: Encoder | None) -> None:
        embed = encoder.embed_items if encoder else lambda texts: np.empty((len(texts), 0), "f")
        self.terms = blank_terms(len(catalog.ids))
        width = embed([ItemText("item")]).shape[1]
        self.embeddings = np.zeros((len(catalog.ids), width), np.float32)
        rows = np.flatnonzero(catalog.has_text)
        with progress("item text", len(rows), "item") as bar:
            for start in range(0, len(rows), CHUNK):
                chunk = rows[start : start + CHUNK]
                texts = [catalog.text(row) for row in chunk]
                self.terms[chunk], self.embeddings[chunk] = terms_of(texts), embed(texts)
                bar.update(len(chunk))
        self._tables = [
            TextTable(compute, stored, (), INLINE_TEXTS_KEPT, lambda hits, misses: None)
            for compute, stored in ((embed, self.embeddings), (terms_of, self.terms))
        ]

    def rows(self, rows: Ints, texts: dict[int, ItemText]) -> tuple[Rows, Rows]:
        return self._tables[0].locate(rows, texts, {}), self._tables[1].locate(rows, texts, {})
