"""A bundle with networks for carts and searches, a state with queries, and a cursor.

The archive also has what the service answered from them, and is never regenerated.
"""

import json
import shutil
from pathlib import Path

from tests.pages.asking import service
from tests.support.answers import assert_answers_as_stored


def test_the_service_answers_as_it_did(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("homeware.tar.xz"), tmp_path, filter="data")
    stored = json.loads((tmp_path / "answers.json").read_text())
    with service(
        tmp_path / "homeware", state=str(tmp_path / "state"), **stored["settings"]
    ) as client:
        assert_answers_as_stored(client, stored["answers"])
