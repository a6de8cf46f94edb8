from tests.features.conftest import spy  # noqa: F401
from tests.live.conftest import _redis_server, redis_server, state  # noqa: F401
from tests.playground.conftest import browser  # noqa: F401
