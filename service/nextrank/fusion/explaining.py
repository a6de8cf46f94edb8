"""Explains what moved each candidate's logit. Arrays follow the lineup's order."""

import numpy as np

from nextrank.features.assembly import comparison
from nextrank.features.encoding import Encoded
from nextrank.features.lineup import History, Lineup
from nextrank.fusion.model import FusionModel
from nextrank.numeric.arrays import Floats, Ints
from nextrank.text.recency import RECENT_ITEMS

WITH_STAND_INS = ("popularity", "sequence", "quantity", "value")  # guessed for an unknown item


def signal_lifts(
    model: FusionModel, lineup: Lineup, features: Floats, logits: Floats
) -> dict[str, Floats]:
    """Return how far each signal moves each logit, compared with that signal at its average."""
    inputs = model.inputs
    signal_of = np.array([model.signals.signal_of[name] for name in inputs])
    input_rows = np.array([model.row[name] for name in inputs])
    lifts = {}
    for signal in dict.fromkeys(signal_of.tolist()):
        if signal not in model.signals.meanings:
            continue
        rows, plain = input_rows[signal_of == signal], features.copy()
        plain[rows] = model.weights["average"][signal_of == signal, None]
        lift, present = logits - model.logits_from(plain), features[rows].any(axis=0)
        if signal in WITH_STAND_INS:
            known = features[model.row["new.flag"]] == 0
            has_text = lineup.embeddings.copied()[lineup.window :].any(axis=1)
            present &= known | (has_text & (signal == "sequence"))
        if signal.startswith("context:"):
            lift -= lift.mean()  # what lifts every candidate alike lifts none
        # Lacking something may cost a candidate, but earns it no credit.
        lifts[signal] = np.where(present, lift, np.minimum(lift, 0))
    return lifts


def history_lifts(model: FusionModel, lineup: Lineup, logits: Floats) -> tuple[Ints, Floats]:
    """Return the newest history items' places as sent, and an [items, candidates] array of
    what each candidate would lose, relative to the others, without each item."""
    lifts = np.tile(logits, (min(lineup.window, RECENT_ITEMS), 1))
    if lineup.window > 1:
        for back in range(1, len(lifts) + 1):
            lifts[-back] -= model.rank(_without(model, lineup, back))[1]
    places = lineup.history.places
    return places[len(places) - len(lifts) :], lifts - lifts.mean(axis=1, keepdims=True)


def _without(model: FusionModel, lineup: Lineup, back: int) -> Lineup:
    *columns, attributes = lineup.history
    history = History._make(
        [
            *(np.delete(each, -back, axis=0) if len(each) else each for each in columns),
            Encoded._make(np.delete(table, -back, axis=0) for table in attributes),
        ]
    )
    compared, weights = comparison(model.layout, lineup.window - 1)
    embeddings, terms = (
        rows._replace(places=np.delete(rows.places, lineup.window - back))
        for rows in (lineup.embeddings, lineup.terms)
    )
    return lineup._replace(
        history=history,
        window=lineup.window - 1,
        embeddings=embeddings,
        terms=terms,
        compared=compared,
        summary_weights=weights,
    )
