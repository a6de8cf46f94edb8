"""What release 945aca1 answered from a format 2 bundle over a format 1 state.

The bundle learned from cases, times and attributes. The archive is never regenerated.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from nextrank.schema.catalog import Catalog
from tests.support.answers import assert_answers_as_stored
from tests.support.server import serve


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).with_name("service_945aca1.tar.xz"), folder, filter="data")
    stored = json.loads((folder / "answers.json").read_text())
    with serve(bundle=folder / "market", state=folder / "state", **stored["settings"]) as client:
        yield client, stored


def test_the_item_that_was_deleted_then_now_goes_last(released):
    asked = {"user_id": "u25", "candidates": ["i11", "i39", "i41"], "record": False}
    last = released[0].post("/rerank", json=asked).json()["results"][-1]
    assert (last["id"], last["score"]) == ("i11", None)


def test_rankings_rules_and_recommendations_keep_their_order(released, monkeypatch):
    """Nearly every request has the deleted item, which that release ranked as an unknown id."""
    client, stored = released
    look_up = Catalog.items

    def as_unknown(catalog, entries, is_history=False):
        return replace(look_up(catalog, entries), deleted=frozenset())

    monkeypatch.setattr(Catalog, "items", as_unknown)
    assert_answers_as_stored(client, stored["answers"])


def test_users_keep_their_events_and_rankings(released):
    client, stored = released
    for user_id, held in stored["users"].items():
        assert held.items() <= client.get(f"/users/{user_id}").json().items()


def missing(old, new, place=""):
    """Yield where `new` lacks or changes something of `old`, but for words and wider limits."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key != "description" or not isinstance(old[key], str):
                yield from missing(old[key], new.get(key, "absent"), f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from missing(*pair, f"{place}/{number}")
    elif place.endswith(("/anyOf", "/parameters")) and isinstance(new, list):
        kinds = [[each.get("name") or each["type"] for each in side] for side in (old, new)]
        if not set(kinds[0]) <= set(kinds[1]):
            yield place
    elif "/requestBody/" in place and place.endswith("/required") and isinstance(old, list):
        if not set(new) <= set(old):
            yield place
    elif old != new and not (place.endswith("/maxLength") and old < new):
        yield place


def test_the_openapi_document_only_grows(released):
    client, stored = released
    assert not list(missing(stored["openapi"], client.get("/openapi.json").json()))
