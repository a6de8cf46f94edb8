import polars as pl
import pytest
from typer.testing import CliRunner

from nextrank_bench import events as reading
from nextrank_bench.cli import app
from tests.bench import scripted
from tests.playground.conftest import browser  # noqa: F401


@pytest.fixture(autouse=True)
def no_api_keys(monkeypatch):
    monkeypatch.delenv("NEXTRANK_API_KEYS", raising=False)
    monkeypatch.delenv("NEXTRANK_WRITE_KEYS", raising=False)


@pytest.fixture
def service():
    scorers = {"oracle": scripted.oracle, "hashed": scripted.hashed, "first": scripted.by_position}
    with scripted.serving(scripted.Service(**scorers)) as running:
        yield running


@pytest.fixture
def cases(tmp_path):
    return scripted.write_cases(tmp_path / "shop/cases/sasrec.jsonl", scripted.made_up_cases())


@pytest.fixture
def bench():
    """Runs the command in this process. Its BenchError, which `main` would print, is raised."""
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def events(monkeypatch):
    """Turns rows of user, item, time and type into `--events`, without the reader's process."""

    def read_as(*rows):
        frame = pl.DataFrame(rows, schema=reading.COLUMNS, orient="row").sort("time")
        monkeypatch.setattr(reading, "read_events", lambda *_: reading.Events(frame, str(rows)))
        return ["events.csv"]

    return read_as
