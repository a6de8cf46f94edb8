from tests.live.conftest import _redis_server, redis_server, state  # noqa: F401
