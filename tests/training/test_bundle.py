import errno
import os
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from nextrank.bundle import Bundle, writing
from nextrank.errors import DataError
from nextrank.training import pipeline
from tests.support import shop

EVENTS = shop.make_events(users=5)


@pytest.fixture
def bundle(shop_bundle, tmp_path):
    return shutil.copytree(shop_bundle, tmp_path / "shop")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def retrain(bundle):
    return shop.train(bundle.parent, EVENTS, models=("popularity",))


def test_mapped_arrays_equal_the_librarys_and_are_shared(shop_bundle):
    opened = Bundle(shop_bundle)
    for path in shop_bundle.glob("*.safetensors"):
        mapped = opened.arrays(path.stem)
        np.testing.assert_equal(mapped, load_file(path))
        assert not any(array.flags.writeable or array.flags.owndata for array in mapped.values())


@pytest.mark.parametrize("name", ["sasrec.safetensors", "catalog.jsonl", "manifest.json"])
@pytest.mark.parametrize("damage", ["cut", "emptied", "flipped", "removed"])
def test_a_damaged_file_is_named(bundle, name, damage):
    content = (bundle / name).read_bytes()
    (bundle / name).unlink()
    if damage != "removed":
        damaged = {"cut": content[:-9], "emptied": b"", "flipped": content[:-1] + b"?"}
        (bundle / name).write_bytes(damaged[damage])
    with pytest.raises(DataError, match=f"{bundle}.*{name}"):
        Bundle(bundle)


def test_an_incomplete_manifest_gets_one_line(bundle):
    (bundle / "manifest.json").write_text('{"format_version": 1}')
    with pytest.raises(DataError, match=r"manifest.json: name: Field required$"):
        Bundle(bundle)


def test_a_newer_format_is_refused(bundle):
    (bundle / "manifest.json").write_text('{"format_version": 3}')
    with pytest.raises(DataError, match=r"format 3.*Upgrade nextrank"):
        Bundle(bundle)


@pytest.mark.parametrize(
    ("module", "step", "cause", "seen"),
    [
        (pipeline, "_manifest", KeyboardInterrupt(), KeyboardInterrupt),
        (writing, "save_file", OSError(errno.ENOSPC, "No space left on device"), DataError),
    ],
)
def test_an_interruption_leaves_the_old_bundle(bundle, monkeypatch, module, step, cause, seen):
    def fail(*arguments):
        raise cause

    before = contents(bundle)
    monkeypatch.setattr(module, step, fail)
    with pytest.raises(seen):
        retrain(bundle)
    assert contents(bundle) == before
    assert not list(bundle.parent.glob(".*"))


def test_retraining_replaces_the_bundle_and_keeps_the_users_files(bundle):
    (bundle / "cases" / "mine.jsonl").write_text("{}")
    (bundle / "cases" / "popularity.jsonl").write_text("mine too")
    (bundle / "notes.txt").write_text("keep")
    os.mkfifo(bundle / "pipe")
    serving = Bundle(bundle)
    before = serving.arrays("sasrec")["items"].copy()
    assert Bundle(retrain(bundle)).manifest.models == ["popularity"]
    cases = {path.name for path in bundle.glob("cases/*")}
    assert cases == {"mine.jsonl", "popularity.jsonl", "popularity.jsonl.kept"}
    assert (bundle / "notes.txt").read_text() == "keep"
    assert not (bundle / "sasrec.safetensors").exists()
    np.testing.assert_array_equal(serving.arrays("sasrec")["items"], before)


def test_a_file_that_arrives_during_training_is_kept(tmp_path):
    def add_file(message):
        (tmp_path / "shop").mkdir(exist_ok=True)
        (tmp_path / "shop" / "notes.txt").write_text("keep")

    bundle = shop.train(tmp_path, EVENTS, report=add_file, models=("popularity",))
    assert (bundle / "notes.txt").read_text() == "keep"


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_a_folder_that_is_not_a_bundle_is_left_alone(tmp_path, name):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / name).write_text("{}")
    with pytest.raises(DataError, match="is not a bundle"):
        retrain(tmp_path / "shop")
    assert (tmp_path / "shop" / name).read_text() == "{}"
