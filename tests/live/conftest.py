import pytest

from tests.support.redis_server import RedisServer


@pytest.fixture(scope="session")
def _redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@pytest.fixture
def redis_server(_redis_server):
    _redis_server.client.flushall()
    return _redis_server


@pytest.fixture(params=["sqlite", "redis"])
def state(request, tmp_path):
    """What `--state` takes, for an empty store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "state")
    return request.getfixturevalue("redis_server").url
