import shutil

import pytest

from nextrank.training.gate import verdict
from nextrank.training.gate.comparison import Difference
from tests.retraining.days import PAST
from tests.support import market


@pytest.fixture(scope="session")
def first_bundle(trained_once):
    """Trained from events alone, with the default holdout, and with flags to remember."""
    options = {"attributes": ["brand", "price"], "target_types": ["purchase"], "seed": 3}
    return trained_once("first", lambda folder: market.train_on(folder, PAST, **options)[0])


@pytest.fixture
def bundle(first_bundle, tmp_path):
    return shutil.copytree(first_bundle, tmp_path / "shop")


@pytest.fixture
def state(tmp_path):
    return str(tmp_path / "state")


@pytest.fixture
def lenient_gate(monkeypatch):
    """Networks of so small a log differ by luck, and no test's outcome may hang on that."""
    monkeypatch.setattr(Difference, "is_worse", lambda *arguments: False)
    monkeypatch.setattr(verdict, "TOLERANCE", 1)
    monkeypatch.setattr(verdict, "LEAST_OVERLAP", 0)
