from tests.playground.conftest import browser, visit  # noqa: F401
