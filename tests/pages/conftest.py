import pytest

from tests.live.conftest import _redis_server, redis_server, state  # noqa: F401
from tests.pages.asking import service
from tests.support import homeware


@pytest.fixture(scope="session")
def bundle(trained_once):
    return trained_once("homeware", homeware.train_on)


@pytest.fixture(scope="module")
def client(bundle):
    scenarios = {"till": {"objective": "value", "top_n": 3}}
    with service(bundle, scenarios=scenarios) as client:
        yield client
