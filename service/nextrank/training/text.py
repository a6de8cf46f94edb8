"""The catalog's words and embeddings, computed once and stored in the bundle."""

import numpy as np
from tqdm import tqdm

from nextrank.arrays import Arrays
from nextrank.catalog import StoredItems
from nextrank.schema.items import ItemText
from nextrank.text.encoder import Encoder
from nextrank.text.terms import blank_terms, terms_of

CHUNK = 512


def text_arrays(catalog: StoredItems, encoder: Encoder | None) -> Arrays:
    """Items without text keep zeros."""
    width = encoder.embed_items([ItemText("item")]).shape[1] if encoder else 0
    terms = blank_terms(len(catalog.ids))
    embeddings = np.zeros((len(catalog.ids), width), np.float32)
    rows = np.flatnonzero(catalog.has_text)
    with tqdm(total=len(rows), desc="item text", unit="item") as bar:
        for start in range(0, len(rows), CHUNK):
            chunk = rows[start : start + CHUNK]
            texts = [catalog.text(row) for row in chunk]
            terms[chunk] = terms_of(texts)
            if encoder:
                embeddings[chunk] = encoder.embed_items(texts)
            bar.update(len(chunk))
    return {"terms": terms, "embeddings": embeddings}
