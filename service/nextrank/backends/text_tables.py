"""Builds the word and embedding tables that `lexical`, `semantic` and `fusion` share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from nextrank.backends.resources import Resources
from nextrank.schema.items import ItemText
from nextrank.telemetry.logs import logger
from nextrank.text.letters import letters_of
from nextrank.text.queries import QueryMatcher
from nextrank.text.table import Array, TextTable
from nextrank.text.terms import fit_idf, terms_of, words

if TYPE_CHECKING:
    from nextrank.text.encoder import Encoder

SAME_ENCODER = 0.95  # one model in 8 and in 32 bits agrees to about 0.99


def term_table(resources: Resources) -> TextTable:
    return resources.shared("terms", lambda: _table(resources, "terms", terms_of, stored=True))


def query_matcher(resources: Resources) -> QueryMatcher:
    return resources.shared("matcher", partial(_matcher, resources))


def _matcher(resources: Resources) -> QueryMatcher:
    bundle = resources.bundle
    stored = bundle.arrays("text").get("letters") if bundle else None
    if bundle and stored is None:  # an earlier release's bundle
        stored = letters_of([bundle.items.text(row) for row in range(len(bundle.items.ids))])
    pinned = _texts_to_compute(resources, stored)
    letters = TextTable(letters_of, stored, pinned, resources.embedding_cache_size, lambda *_: None)
    terms = bundle.arrays("text")["terms"] if bundle else terms_of(pinned)
    return QueryMatcher(letters, fit_idf(words(terms)))


def embedding_table(resources: Resources, name: str | None) -> tuple[str, TextTable]:
    """Return an encoder's name and table. No `name` means the bundle's, or else the default."""
    encoder = _encoder(resources, name)
    stored = _made_the_bundle(resources, encoder)
    load = partial(_table, resources, "embeddings", encoder.embed_items, stored)
    return encoder.name, resources.shared(("embeddings", encoder.name), load)


def trained_embedding_table(resources: Resources) -> TextTable:
    """Return the bundle's embeddings, using the `encoder` setting only if it is the same model."""
    is_copy = _made_the_bundle(resources, _encoder(resources, resources.encoder))
    return embedding_table(resources, resources.encoder if is_copy else None)[1]


def _encoder(resources: Resources, name: str | None) -> "Encoder":
    from nextrank.text.encoder import DEFAULT_ENCODER, load_encoder

    trained = resources.bundle.manifest.encoder if resources.bundle else None
    chosen = name or (trained.name if trained else DEFAULT_ENCODER)
    revision = trained.revision if trained and chosen == trained.name else None
    load = partial(load_encoder, chosen, revision, resources.device)
    return resources.shared(("encoder", chosen), load)


def _made_the_bundle(resources: Resources, encoder: "Encoder") -> bool:
    bundle = resources.bundle
    if bundle is None or bundle.manifest.encoder is None:
        return False
    if encoder.name == bundle.manifest.encoder.name:
        return True
    row = int(bundle.items.has_text.argmax())
    stored = bundle.arrays("text")["embeddings"][row]
    fresh = encoder.embed_items([bundle.items.text(row)])[0]
    return bool(stored.shape == fresh.shape and stored @ fresh > SAME_ENCODER)


def _table(
    resources: Resources, kind: str, compute: Callable[[Sequence[ItemText]], Array], stored: bool
) -> TextTable:
    bundle = resources.bundle
    array = bundle.arrays("text")[kind] if bundle and stored else None
    pinned = _texts_to_compute(resources, array)
    if len(pinned) > 1000:
        logger.info("Computing the %s of %d items.", kind, len(pinned))
    count = partial(resources.count_cache, kind)
    return TextTable(compute, array, pinned, resources.embedding_cache_size, count)


def _texts_to_compute(resources: Resources, stored: Array | None) -> list[ItemText]:
    """Return the changed items' texts, and all the others too if no array is stored for them."""
    catalog = resources.catalog
    texts = [change.text for change in catalog.layers[0].values() if change.text]
    if stored is None:
        texts += map(catalog.stored.text, catalog.stored.has_text.nonzero()[0].tolist())
    return texts
