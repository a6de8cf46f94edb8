"""The sequence model's best items."""

from nextrank.arrays import Ints
from nextrank.models.sasrec.model import SASRecModel
from nextrank.retrieval.search import NOTHING, Search, best


class NextItems:
    weight = 1.0

    def __init__(self, model: SASRecModel) -> None:
        self._model = model

    def find(self, search: Search) -> Ints:
        items = self._model.items
        if not len(history := search.history[search.history < len(items)]):
            return NOTHING
        return best(items @ self._model.user(history), search.allowed, search.size)
