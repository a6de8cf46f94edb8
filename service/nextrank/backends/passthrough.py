"""Keeps the candidates in the caller's order."""

import numpy as np

from nextrank.backends.base import Backend, Query, Scores, Traits


class Passthrough(Backend):
    # Not `order_sensitive`, or the engine would rearrange the very order that this returns.
    is_personal = False
    reads_search = True  # the order that it keeps is that of the search
    traits = Traits("rank", needs="nothing", needs_history=False)
    model = "passthrough"
    quick_candidates = 1000

    async def score(self, query: Query) -> Scores:
        return Scores(np.arange(len(query.candidates), 0, -1, dtype=np.float64))
