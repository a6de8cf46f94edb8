from pathlib import Path

import pytest

from nextrank.training.options import MODELS
from tests.support import market, shop

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the research data sets are not beside the checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def shop_bundle(tmp_path_factory):
    """Every model, with the real encoder. No event has the catalog's item `unsold`."""
    titles = shop.TITLES | {"unsold": "folding camping chair"}
    epochs = {"sasrec": 12, "fusion": 10, "dcnv2": 6, "lightgcn": 2}
    folder = tmp_path_factory.mktemp("shop")
    return shop.train(
        folder, shop.make_events(), titles, models=MODELS, encoder=None, epochs=epochs
    )


@pytest.fixture(scope="session")
def market_bundle(tmp_path_factory):
    """Trained on cases, with times, event types, attributes and context."""
    events, cases = market.history()
    options = {"attributes": ["brand", "price"], "target_types": ["purchase"]}
    return market.train_on(tmp_path_factory.mktemp("market"), events, cases[500:], **options)[0]
