"""A bundle, a state and an export with visitors, money, returns, user attributes and removed items.

The archive also has what the service answered from them, and is never regenerated.
"""

import json
import shutil
from pathlib import Path

import pytest

from nextrank.data.sources import read_sources
from tests.people.asking import service
from tests.support.answers import assert_answers_as_stored


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("storefront")
    shutil.unpack_archive(Path(__file__).with_name("storefront.tar.xz"), folder, filter="data")
    return folder


def test_the_service_answers_as_it_did(folder):
    stored = json.loads((folder / "answers.json").read_text())
    with service(folder / "storefront", folder / "state", **stored["settings"]) as client:
        assert_answers_as_stored(client, stored["answers"])
        for user_id, held in stored["users"].items():
            assert held.items() <= client.get(f"/users/{user_id}").json().items()
        assert client.get("/catalog").json()["items"] == stored["catalog"]


def test_the_export_is_read_whole(folder):
    events, items, users = (folder / f"export/{n}.jsonl" for n in ("events", "items", "users"))
    sources = read_sources(events, items, users=users, report=lambda note: None)
    log = sources.log
    assert (len(log.sequences.items), len(sources.items)) == (3395, 29)
    assert (log.queries.names, "return" in log.type_names) == (["red mug"], True)
    assert "new" in {login.user_id for login in log.logins}
    assert sources.users["new"] == {"country": "FR", "tags": ("a", "b")}
    assert "u1" not in sources.users
