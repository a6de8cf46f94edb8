"""Builds the word and embedding tables that `lexical`, `semantic` and `fusion` share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from nextrank.backends.resources import Resources
from nextrank.schema.items import ItemText
from nextrank.telemetry.logs import logger
from nextrank.text.table import Array, TextTable
from nextrank.text.terms import terms_of

if TYPE_CHECKING:
    from nextrank.text.encoder import Encoder

SAME_ENCODER = 0.95  # one model in 8 and in 32 bits agrees to about 0.99


def term_table(resources: Resources) -> TextTable:
    return resources.shared("terms", lambda: _table(resources, "terms", terms_of, stored=True))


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
    bundle, catalog = resources.bundle, resources.catalog
    array = bundle.arrays("text")[kind] if bundle and stored else None
    pinned = [change.text for change in catalog.layers[0].values() if change.text]
    if array is None:
        pinned += map(catalog.stored.text, catalog.stored.has_text.nonzero()[0].tolist())
    if len(pinned) > 1000:
        logger.info("Computing the %s of %d items.", kind, len(pinned))
    count = partial(resources.count_cache, kind)
    return TextTable(compute, array, pinned, resources.embedding_cache_size, count)
