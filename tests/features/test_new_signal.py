"""A new signal is one file, such as the class below, and one line."""

from typing import NamedTuple

import numpy as np
import pytest

from nextrank.features import signals
from nextrank.features.group import Signal
from nextrank.features.groups import neighbours, popularity, repeats
from nextrank.numeric.arrays import Floats
from nextrank.training.fit.fusion import train
from tests.support import market
from tests.support.answers import ids
from tests.support.server import serve
from tests.support.shop import rerank


class Parity(NamedTuple):
    is_even: Floats

    @staticmethod
    def signals(layout):
        return [Signal("parity", ("same",), "Its row is as even as that of the user's last item.")]

    @classmethod
    def fit(cls, past):
        return cls((np.arange(past.items + 1) % 2 == 0).astype(np.float32))

    def compute(self, lineup, out):
        if len(lineup.history.rows):
            for c in range(len(lineup.rows)):
                out[0, c] = self.is_even[lineup.rows[c]] == self.is_even[lineup.history.rows[-1]]


@pytest.mark.slow
def test_it_trains_serves_and_explains(tmp_path, monkeypatch):
    # The line. Most other groups are left out, since compiling them again takes a minute.
    monkeypatch.setattr(
        signals, "GROUPS", [neighbours.Neighbours, popularity.Popularity, repeats.Repeats, Parity]
    )
    monkeypatch.setattr(train, "fair_lift", lambda *arguments: 0)  # it reads two of those
    rng, rows = np.random.default_rng(0), sorted(market.ITEMS)
    events = [
        (f"u{user}", rows[2 * rng.integers(40) + user % 2], market.START + 999 * step + user, "buy")
        for user in range(200)
        for step in range(8)
    ]
    bundle, _ = market.train_on(tmp_path, events, holdout="none", repeats="keep")
    with serve(bundle=bundle, enabled_backends=["fusion"]) as client:
        answer = rerank(client, [rows[0]], rows[1:11], explain=True)
    assert set(ids(answer)[:5]) == set(rows[2:11:2])
    odd, even = (reason["signals"]["parity"] for reason in answer["explanation"]["reasons"][:2])
    assert odd < 0 < even
    assert "as even as" in answer["explanation"]["legend"]["parity"]
