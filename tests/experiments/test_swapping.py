import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nextrank.bundle import Bundle
from nextrank.bundle.swapping import roll_back
from nextrank.bundle.writing import new_bundle
from nextrank.errors import DataError
from tests.experiments.bundles import fill, label_of, write


@pytest.fixture
def shop(tmp_path):
    return write(tmp_path / "shop", "first")


def beside(shop):
    return sorted(os.listdir(shop.parent))


def test_the_replaced_bundle_is_kept_and_rollback_exchanges_the_two(shop):
    assert beside(shop) == ["shop"]
    (shop / "notes.txt").write_text("keep")
    write(shop, "second")
    previous = shop.with_name("shop.previous")
    (previous / "why.txt").write_text("keep too")
    write(shop, "third")
    assert (label_of(shop), label_of(previous)) == ("third", "second")
    assert roll_back(shop) == Bundle(shop).version
    assert (label_of(shop), label_of(previous)) == ("second", "third")
    roll_back(shop)
    assert label_of(shop) == "third"
    assert sorted(path.name for path in shop.parent.rglob("*.txt*")) == ["notes.txt", "why.txt"]
    assert (shop / "notes.txt").read_text() == "keep"
    assert beside(shop) == ["shop", "shop.previous"]


def test_a_volume_without_hard_links_keeps_the_users_files(shop, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    (shop / "notes.txt").write_text("keep")
    write(shop, "second")
    assert (label_of(shop), (shop / "notes.txt").read_text()) == ("second", "keep")


def test_a_parent_that_cannot_be_written_is_named_at_once(shop, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *arguments: False)  # root can write anywhere
    with pytest.raises(DataError, match="must be writable"), new_bundle(shop):
        pytest.fail("training began")


def test_rollback_needs_a_whole_previous_bundle(shop):
    with pytest.raises(DataError, match="nothing to go back to"):
        roll_back(shop)
    write(shop, "second")
    (shop.with_name("shop.previous") / "label.ids.json").write_text("[]")
    with pytest.raises(DataError, match="damaged"):
        roll_back(shop)
    assert label_of(shop) == "second"


def test_a_folder_in_the_previous_bundles_place_is_left_alone(shop):
    (shop.parent / "shop.previous").mkdir()
    (shop.parent / "shop.previous" / "thesis.txt").write_text("mine")
    with pytest.raises(DataError, match=r"shop\.previous exists and is not a bundle"):
        write(shop, "second")


def test_a_second_writer_is_refused_at_once(shop):
    write(shop, "second")
    with new_bundle(shop) as bundle:
        for other in (lambda: write(shop, "rival"), lambda: roll_back(shop)):
            with pytest.raises(DataError, match="Another `nextrank train`"):
                other()
        fill(bundle, "third")
    assert label_of(shop) == "third"


KILLED = """
import os, pathlib, sys
from tests.experiments.bundles import write

def rename(source, target, left=[int(sys.argv[2])]):
    left[0] -= 1
    if left[0] < 0:
        os.kill(os.getpid(), 9)
    os.rename(source, target)

pathlib.Path.rename = rename
write(pathlib.Path(sys.argv[1]), "killed")
"""


@pytest.mark.parametrize(
    ("renames", "survivors"),
    [(0, ("second", "first")), (1, ("second", "first")), (3, ("killed", "second"))],
)
def test_the_next_run_clears_up_after_a_killed_one(shop, renames, survivors):
    write(shop, "second")
    command = [sys.executable, "-c", KILLED, shop, str(renames)]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    assert any(name.startswith(".shop.") for name in beside(shop))
    with pytest.raises(KeyboardInterrupt), new_bundle(shop):
        raise KeyboardInterrupt
    assert (label_of(shop), label_of(shop.with_name("shop.previous"))) == survivors
    assert beside(shop) == ["shop", "shop.previous"]
