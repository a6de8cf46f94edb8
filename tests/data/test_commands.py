"""`inspect`, `data events`, `serve --catalog` and `nextrank.train`."""

import asyncio
import logging
import shlex

import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import nextrank
from nextrank.bundle import Bundle
from nextrank.cli import app
from nextrank.errors import NextrankError
from tests.support import shop

ORDERS = """Kunde;SKU;Date;Qty
u;a;2024-01-13;1
u;b;2024-01-13;2
u;a;2024-01-20;-1
bot;a;2024-01-20;1
"""
ITEMS = "code,label,price\na,Red mug,4.5\nc,Blue pan,9\n"
EVENT_FLAGS = "--user-column", "Kunde", "--where", "Kunde!=bot"
ITEM_FLAGS = "--id-column", "code", "--title-column", "label"
BRIEF = {"models": ["popularity"], "encoder": "none"}


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, (result.output, result.exception)
    return result.stdout


def test_inspect_shows_what_is_read_and_ends_with_a_command_that_trains(
    save, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    save(ORDERS, "my orders.csv"), save(ORDERS, "again.csv"), save(ITEMS, "items.csv")
    files = "my orders.csv", "again.csv", "--items", "items.csv"
    shown = run("inspect", *files, *EVENT_FLAGS, *ITEM_FLAGS)
    for part in (
        "user 'Kunde', item 'SKU', quantity 'Qty', time 'Date'",
        "keeps 6 of 8 events",
        "skipped 3 rows repeating",
        "1 user, 2 items and 3 events",
        "2024-01-13 00:00:00 to 2024-01-20 00:00:00 UTC, 7 days",
        "baskets   66.7%",
        "repeats   33.3%",
        "'purchase' 2, 'return' 1",
        "1 of the events' items, with 66.7% of the events",
        "'price': a number",
    ):
        assert part in shown
    run(*shlex.split(shown.splitlines()[-1])[1:], "--models", "popularity", "--encoder", "none")
    items = Bundle(tmp_path / "bundle").items
    assert items.text(list(items.ids).index("a")).title == "Red mug"


def test_events_are_written_as_they_are_read(save, tmp_path):
    out = tmp_path / "plain.csv"
    run("data", "events", "--events", save(ORDERS), *EVENT_FLAGS, "--ties", "file", "--out", out)
    assert out.read_text().splitlines() == [
        "user_id,item_id,time,type",
        "u,a,1705104000,purchase",
        "u,b,1705104000,purchase",
        "u,a,1705708800,return",
    ]


def test_a_catalog_is_served_with_the_column_flags(save):
    path = save(ITEMS)
    assert "2 of 2 backends work" in run(
        "check", "--catalog", path, *ITEM_FLAGS, "--backends", "lexical"
    )
    columns = {"id_column": "code", "title_column": "label"}
    with nextrank.Reranker.load(
        catalog=path, catalog_columns=columns, enabled_backends=["lexical"]
    ) as ranker:
        assert ranker.rerank(history=[{"title": "pan"}], candidates=["a", "c"]).results[0].id == "c"


def test_train_takes_frames_quietly_inside_a_running_loop(tmp_path, capfd):
    events = pd.DataFrame(shop.make_events(users=30), columns=["user", "item", "time"])
    items = pl.DataFrame({"id": list(shop.TITLES), "title": list(shop.TITLES.values())})
    handlers = list(logging.root.handlers)

    async def notebook():
        brief = {"models": "sasrec", "encoder": "none", "epochs": 1, "max_steps": {"sasrec": 1}}
        return nextrank.train(events, items=items, out=str(tmp_path / "b"), **brief)

    figures = asyncio.run(notebook())
    assert figures
    assert figures == Bundle(tmp_path / "b").manifest.metrics
    assert (*capfd.readouterr(), logging.root.handlers) == ("", "", handlers)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"holdout": "lats"}, NextrankError, "holdout='lats'"),
        ({"case_users": 0}, NextrankError, "from 1 up"),
        ({"epochs": {"gru": 1}}, NextrankError, "'gru' is not one of"),
        ({"target_types": ["buy"]}, NextrankError, "'buy', but the events have the types 'view'"),
        ({"attributes": "price"}, NextrankError, "there is no --items file"),
        ({"user_colum": "user"}, TypeError, "user_colum"),
    ],
)
def test_a_bad_keyword_raises_and_leaves_nothing(tmp_path, keywords, error, message):
    events = pl.DataFrame({"user": ["u"], "item": ["a"], "event": ["view"]})
    with pytest.raises(error, match=message):
        nextrank.train(events=events, out=tmp_path / "b", **BRIEF | keywords)
    assert not list(tmp_path.iterdir())
