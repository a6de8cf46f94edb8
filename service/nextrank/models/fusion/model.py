"""The small network that turns `signals` into a score."""

import numpy as np

from nextrank.arrays import Arrays, Floats, softmax
from nextrank.models.signals import FEATURES, repeated

_NEW = FEATURES.index("new.flag")


class FusionRanker:
    def __init__(self, weights: Arrays, new_item_lift: float | None = None) -> None:
        self.weights = weights
        if new_item_lift is None:
            new_item_lift = float(weights["new_item_lift"][0])
        self._new_item_lift = new_item_lift

    def logits(self, features: Floats) -> Floats:
        w = self.weights
        hidden = np.maximum(w["hidden.weight"] @ features + w["hidden.bias"][:, None], 0)
        logits: Floats = w["output"] @ hidden + w["direct"] @ features
        logits += self._new_item_lift * features[_NEW]
        if "repeat_chance" in w:
            self._price_repeats(logits, features)
        return logits

    def _price_repeats(self, logits: Floats, features: Floats) -> None:
        """The network never met items that a user already has, and would take them for perfect
        matches. They get the chance that the log gives a repeat instead."""
        seen = repeated(features)
        if seen.any() and not seen.all():
            others = np.logaddexp.reduce(logits[~seen])
            shares = np.log(softmax(logits[seen]) * seen.sum() + 1e-30)
            logits[seen] = others + np.log(self.weights["repeat_chance"][0]) + shares

    def lifts(self, features: Floats) -> dict[str, Floats]:
        """How far each signal moves each logit, against that signal at its average."""
        signals = np.array([name.split(".")[0] for name in FEATURES])
        logits, average = self.logits(features), self.weights["average"][:, None]
        return {
            signal: logits - self.logits(np.where((signals == signal)[:, None], average, features))
            for signal in dict.fromkeys(signals.tolist())
            if signal != "user"
        }
