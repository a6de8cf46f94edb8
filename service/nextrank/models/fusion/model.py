"""`fusion`: the feature groups and the network, as one compiled call."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import literal_unroll

from nextrank.arrays import Arrays, Floats, Ints, softmax
from nextrank.compiled import compiled_with, read_only
from nextrank.features.assembly import Assembler
from nextrank.features.group import Group
from nextrank.features.layout import Layout
from nextrank.features.lineup import History, Lineup
from nextrank.features.signals import Signals, compute
from nextrank.models.fusion.network import Network, forward, logits_of
from nextrank.models.sasrec.model import SASRecModel


def rank_plainly(
    groups: Sequence[Group], starts: Ints, network: Network, lineup: Lineup
) -> tuple[Floats, Floats]:
    features = np.zeros((starts[-1], len(lineup.rows)), np.float32)
    number = 0
    for group in literal_unroll(groups):
        if starts[number + 1] > starts[number]:
            compute(group, lineup, features[starts[number] : starts[number + 1]])
        number += 1  # noqa: SIM113 (an unrolled loop cannot enumerate)
    return features, forward(network, features)


@cache
def _compiled_rank(kinds: tuple[type[Group], ...]) -> Any:
    return compiled_with(rank_plainly, [*kinds, Group, History, Signals, Network, SASRecModel])


class FusionModel:
    def __init__(
        self,
        layout: Layout,
        tables: Arrays,
        sasrec: SASRecModel,
        weights: Arrays,
        new_item_lift: float | None = None,
    ) -> None:
        self.layout, self.tables, self.sasrec, self.weights = layout, tables, sasrec, weights
        self.lineup = Assembler(layout, tables).lineup
        self.signals = signals = Signals(layout, tables, sasrec)
        self.row = {name: row for row, name in enumerate(signals.names)}
        inputs = layout.features
        lift = weights["new_item_lift"][0] if new_item_lift is None else new_item_lift
        direct = weights["direct"] + np.float32(lift) * (np.array(inputs) == "new.flag")
        fields = {name.replace(".", "_"): value for name, value in weights.items()}
        fields |= {"direct": direct, "inputs": np.array([self.row[name] for name in inputs])}
        self._network = Network._make(read_only(fields[name]) for name in Network._fields)
        self._rank = _compiled_rank(tuple(signals.kinds))

    def with_network(self, inputs: list[str], weights: Arrays) -> "FusionModel":
        layout = self.layout.model_copy(update={"features": inputs})
        return FusionModel(layout, self.tables, self.sasrec, weights)

    def rank(self, lineup: Lineup) -> tuple[Floats, Floats]:
        """The features as [names, candidates], and the logits, both in the lineup's order."""
        signals = self.signals
        features, logits = self._rank(signals.groups, signals.starts, self._network, lineup)
        return features, self._with_repeats_priced(logits, features)

    def logits(self, lineup: Lineup) -> Floats:
        """In the retriever's order."""
        logits = np.empty(len(lineup.places), np.float32)
        logits[lineup.places] = self.rank(lineup)[1]
        return logits

    def logits_from(self, features: Floats) -> Floats:
        return self._with_repeats_priced(logits_of(self._network, features), features)

    def _with_repeats_priced(self, logits: Floats, features: Floats) -> Floats:
        """A network that never met items that a user already has would take them for perfect
        matches. They get the chance that the log gives a repeat instead."""
        if "repeat_chance" in self.weights:
            seen = features[self.row["repeat.count"]] > 0
            if seen.any() and not seen.all():
                others = np.logaddexp.reduce(logits[~seen])
                shares = np.log(softmax(logits[seen]) * seen.sum() + 1e-30)
                logits[seen] = others + np.log(self.weights["repeat_chance"][0]) + shares
        return logits
