import gc
import os
from pathlib import Path
from unittest.mock import patch

import pytest
from filelock import FileLock

from nextrank.training.options import MODELS
from tests.support import market, shop, storefront

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# A slow file that started last would leave the other test processes idle.
SLOWEST_FIRST = [
    "retraining/test_learning.py",
    "docs/test_go_live.py",
    "retraining/test_runs.py",
    "service/test_process.py",
    "experiments/test_gate.py",
    "retraining/test_schedule.py",
    "training/test_real_logs.py",
    "playground/test_ranking.py",
    "console/test_rules.py",
    "people/test_one_log.py",
    "live/test_faults.py",
    "pages/test_search.py",
    "console/test_overview.py",
    "console/test_ab_tests.py",
    "console/test_models.py",
    "docs/test_showroom.py",
    "features/test_moments.py",
    "deploy/test_monitoring.py",
    "batch/test_batch.py",
    "training/test_holdout.py",
    "training/test_rankings.py",
    "service/test_starting.py",
]


def pytest_configure():
    # With PyTorch and every test loaded, a full collection takes most of a second.
    gc.set_threshold(100_000)


def pytest_unconfigure():
    gc.freeze()  # Python would collect several times more as it exits


def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name: at for at, name in enumerate(SLOWEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


@pytest.fixture(scope="session", autouse=True)
def _brief_training():
    """Two versions of each list halve a small training's time. Subprocesses keep the default."""
    with patch("nextrank.training.fit.fusion.lists.MOST_VERSIONS", 2):
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the research data sets are not beside the checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    """Return `once(name, train)`, which trains in one test process and lends the result to all."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if os.environ.get("PYTEST_XDIST_WORKER") else root

    def once(name, train):
        with FileLock(root / f"{name}.lock"):
            if not (link := root / f"{name}.link").exists():
                link.symlink_to(train(tmp_path_factory.mktemp(name)))
        return link.resolve()

    return once


@pytest.fixture(scope="session")
def shop_bundle(trained_once):
    """Every model, with the real encoder. No event has the catalog's item `unsold`."""
    titles = shop.TITLES | {"unsold": "folding camping chair"}
    epochs = {"sasrec": 12, "fusion": 10, "dcnv2": 6, "lightgcn": 2}
    options = {"models": MODELS, "encoder": None, "epochs": epochs}
    return trained_once("shop", lambda at: shop.train(at, shop.make_events(), titles, **options))


@pytest.fixture(scope="session")
def storefront_bundle(trained_once):
    """Trained with visitors, orders, amounts, countries, and enough returns to learn from."""
    with patch("nextrank.training.fit.fusion.negatives.FEWEST_NEGATIVES", 50):
        return trained_once("storefront", storefront.train_on)


@pytest.fixture(scope="session")
def market_bundle(trained_once):
    """Trained on cases, with times, event types, attributes and context."""
    events, cases = market.history()
    options = {"attributes": ["brand", "price"], "target_types": ["purchase"]}
    return trained_once("market", lambda at: market.train_on(at, events, cases[500:], **options)[0])
