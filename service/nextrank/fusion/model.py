"""Runs `fusion`'s feature groups and network as one compiled call."""

import math
import zlib
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import literal_unroll
from numpy.typing import NDArray

from nextrank.features.assembly import Assembler
from nextrank.features.group import Group
from nextrank.features.groups.query import relevance_prior
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.features.signals import Signals, compute
from nextrank.fusion.network import Network, forward, logits_of
from nextrank.models.related import Related
from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Arrays, Floats, Ints
from nextrank.numeric.compiled import Constant, compiled, compiled_brief, read_only
from nextrank.schema.subject import Kind

TASTE_IN_SEARCH = 0.6


class Exported(NamedTuple):
    inputs: list[str]
    weights: Arrays


def with_relevance_first(general: Exported) -> Exported:
    """Return a network for searches that needs no logged one: fixed weights on top of taste."""
    prior, (inputs, weights) = relevance_prior(1), general
    added = {"low": -np.inf, "high": np.inf, "direct": np.array(list(prior.values()))}
    changed = {name: each for name, each in weights.items() if name != "repeat_chance"}
    for name in weights.keys() & {"direct", "output", "deep.output"}:
        changed[name] = weights[name] * np.float32(TASTE_IN_SEARCH)
    for name in ("low", "high", "direct", "average", "hidden.weight", "list.weight"):
        columns = np.full((*weights[name].shape[:-1], len(prior)), added.get(name, 0), np.float32)
        changed[name] = np.concatenate([changed[name], columns], axis=-1)
    return Exported([*inputs, *prior], changed)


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
def compiled_rank(kinds: tuple[type[Group], ...]) -> Any:
    """Compile `rank_plainly` apart for each list of groups, as older bundles have fewer."""
    return compiled(rank_plainly, f"_{zlib.crc32(repr(kinds).encode()):x}")


class FusionModel:
    """Holds the feature groups, the general network, and any adapted to one kind of request.

    The weights of an adapted network are named KIND/NAME.
    """

    def __init__(
        self,
        layout: Layout,
        tables: Arrays,
        sasrec: SASRecModel,
        weights: Arrays,
        new_item_lift: float | None = None,
    ) -> None:
        self.layout, self.tables, self.sasrec = layout, tables, sasrec
        self.lineup = Assembler(layout, tables).lineup
        self.signals = Signals(layout, tables, sasrec)
        self.row = {name: row for row, name in enumerate(self.signals.names)}
        self._load(layout.features, weights, new_item_lift)
        self._adapted: dict[Kind, FusionModel] = {}
        for kind, inputs in layout.adapted.items():
            own = {n.removeprefix(f"{kind}/"): weights[n] for n in weights if f"{kind}/" in n}
            self._adapted[kind] = adapted = copy(self)
            adapted._load(inputs, own, new_item_lift)
        if "query.words" in self.row:
            if "search" not in self._adapted:
                self._adapted["search"] = by_text = copy(self)
                by_text._load(*with_relevance_first(Exported(layout.features, weights)), 0)
            self._adapted.setdefault("hits", self._adapted["search"])

    @property
    def in_baskets(self) -> Related:
        return Related(*(self.tables[f"cart_{name}"] for name in Related._fields))

    def for_kind(self, kind: Kind | None) -> "FusionModel":
        """Return the model with the network that answers this kind of request."""
        return self._adapted.get(kind, self) if kind else self

    def with_networks(
        self, general: Exported, adapted: Mapping[Kind, Exported] | None = None
    ) -> "FusionModel":
        weights, by_kind = dict(general.weights), adapted or {}
        for kind, network in by_kind.items():
            weights |= {f"{kind}/{name}": array for name, array in network.weights.items()}
        inputs = {kind: network.inputs for kind, network in by_kind.items()}
        layout = self.layout.model_copy(update={"features": general.inputs, "adapted": inputs})
        return FusionModel(layout, self.tables, self.sasrec, weights)

    def _load(self, inputs: list[str], weights: Arrays, new_item_lift: float | None) -> None:
        self.inputs, self.weights, signals = inputs, weights, self.signals
        lift = weights["new_item_lift"][0] if new_item_lift is None else new_item_lift
        direct = weights["direct"] + np.float32(lift) * (np.array(inputs) == "new.flag")
        fields = {name.replace(".", "_"): value for name, value in weights.items()}
        fields |= {"direct": direct, "inputs": np.array([self.row[name] for name in inputs])}
        self._network = Network._make(read_only(fields[name]) for name in Network._fields)
        constants = Constant(signals.groups), signals.starts, Constant(self._network)
        self._rank = partial(compiled_rank(tuple(signals.kinds)), *constants)

    def rank(self, lineup: Lineup) -> tuple[Floats, Floats]:
        """Return the features as [names, candidates] and the logits, in the lineup's order."""
        features, logits = self._rank(lineup)
        if "repeat_chance" in self.weights:
            self._with_repeats_priced(logits, features)
        return features, logits

    def logits(self, lineup: Lineup) -> Floats:
        """Return the candidates' logits in the retriever's order."""
        logits = np.empty(len(lineup.places), np.float32)
        logits[lineup.places] = self.rank(lineup)[1]
        return logits

    def logits_from(self, features: Floats) -> Floats:
        return self._with_repeats_priced(logits_of(self._network, features), features)

    def _with_repeats_priced(self, logits: Floats, features: Floats) -> Floats:
        """If training saw no repeats, score repeated items by the log's overall repeat rate.
        The network would otherwise take them for perfect matches."""
        if (chance := self.weights.get("repeat_chance")) is not None:
            _price_repeats(logits, features[self.row["repeat.count"]], float(chance[0]))
        return logits


@compiled_brief
def shares_as_sent(logits: Floats, places: Ints) -> NDArray[np.float64]:
    """Return the softmax of a lineup's logits, in the order that the candidates were sent."""
    shares, peak, total = np.empty(len(logits)), np.float64(logits.max()), 0.0
    for at in range(len(logits)):
        shares[places[at]] = share = math.exp(logits[at] - peak)
        total += share
    for at in range(len(shares)):
        shares[at] /= total
    return shares


@compiled_brief
def _price_repeats(logits: Floats, counts: Floats, chance: float) -> None:
    """Reset the repeats' logits so that their odds average `chance` times the others' total.

    In `peaks` and `sums`, place 0 is for the others and place 1 for the repeats.
    """
    peaks, sums, repeats = np.full(2, -np.inf), np.zeros(2), 0
    for c in range(len(logits)):
        side = int(counts[c] > 0)
        peaks[side], repeats = max(peaks[side], logits[c]), repeats + side
    if repeats in (0, len(logits)):
        return
    for c in range(len(logits)):
        side = int(counts[c] > 0)
        sums[side] += math.exp(logits[c] - peaks[side])
    level = peaks[0] + math.log(sums[0]) + math.log(chance)
    for c in range(len(logits)):
        if counts[c] > 0:
            logits[c] = level + math.log(math.exp(logits[c] - peaks[1]) / sums[1] * repeats + 1e-30)
