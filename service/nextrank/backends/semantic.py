"""Ranks by sentence embeddings plus word overlap. It needs no training."""

from nextrank.backends.base import Query
from nextrank.backends.lexical import Lexical
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.backends.text_tables import embedding_table
from nextrank.numeric.arrays import Floats, dot_products
from nextrank.schema.columns import Items
from nextrank.text.table import TextTable

MEANING_WEIGHT = 0.5


class SemanticSettings(BackendSettings):
    encoder: str | None = None


class Semantic(Lexical):
    Settings = SemanticSettings
    embeddings: TextTable

    def __init__(self, settings: SemanticSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        name = settings.encoder or resources.encoder
        self.model, self.embeddings = embedding_table(resources, name)
        self.slow_tables = [self._terms, self.embeddings]

    def similarities(self, history: Items, query: Query) -> dict[str, Floats]:
        items = history + query.candidates
        vectors = self.embeddings.rows(items, query.cache, query.abandoned)
        meaning = dot_products(vectors, len(history))
        return {**super().similarities(history, query), "meaning": MEANING_WEIGHT * meaning}
