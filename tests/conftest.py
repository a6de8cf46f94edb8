from pathlib import Path

import pytest

from nextrank.fitting.options import MODELS
from tests.support import shop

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
