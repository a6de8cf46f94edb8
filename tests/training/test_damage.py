"""Whatever is damaged in a bundle, it is refused by name or it answers as before."""

import json
import random
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from nextrank import Reranker
from nextrank.bundle import Bundle
from nextrank.errors import DataError, NextrankError

RELEASED = Path(__file__).parents[1] / "release" / "service_945aca1.tar.xz"
CANDIDATES = [f"i{number}" for number in range(0, 80, 3)]


@pytest.fixture
def released(tmp_path):
    """A bundle without checksums for its manifest and its users."""
    shutil.unpack_archive(RELEASED, tmp_path, filter="data")
    return tmp_path / "market"


@contextmanager
def replaced(path, content):
    whole = path.read_bytes()
    path.unlink()  # it may be mapped
    path.write_bytes(content)
    yield
    path.unlink()
    path.write_bytes(whole)


def damaged_copies(content, rng, flips):
    yield from (b"", content[: rng.randrange(len(content))])
    for _ in range(flips):
        flipped = bytearray(content)
        flipped[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        yield bytes(flipped)


def with_one_field_changed(value):
    """Yield copies of a decoded manifest. Of a long list, only the ends are changed."""
    if isinstance(value, dict):
        for key in value:
            yield from (value | {key: each} for each in with_one_field_changed(value[key]))
    elif isinstance(value, list) and value:
        yield value[1:]
        yield from ([*value[:-1], each] for each in with_one_field_changed(value[-1]))
    elif isinstance(value, bool):
        yield not value
    else:
        yield value * 100 + 1 if isinstance(value, int | float) else "damaged"


def read_whole(path):
    bundle = Bundle(path)
    return bundle.read_users("users/all"), list(bundle.own_cases()), bundle.case_files()


def answers(path):
    with Reranker.load(path, enabled_backends=["fusion"]) as ranker:
        asked = {"candidates": CANDIDATES, "time": 1_701_100_000, "context": {"device": "desk"}}
        return [ranker.rerank(user_id=f"u{user}", **asked).results for user in (0, 57, 119)]


@pytest.mark.parametrize("name", ["shop_bundle", "market_bundle"])
def test_damage_to_any_file_is_refused_by_name(name, request, tmp_path):
    bundle = shutil.copytree(request.getfixturevalue(name), tmp_path / "copy")
    rng, manifest = random.Random(0), Bundle(bundle).manifest.model_dump()
    for path in sorted(filter(Path.is_file, bundle.rglob("*"))):
        for content in damaged_copies(path.read_bytes(), rng, flips=3):
            with replaced(path, content):
                try:
                    read_whole(bundle)
                except DataError as error:
                    message = str(error)
                else:  # the flip was in the manifest's spacing, or in the name of its checksum
                    assert path.name == "manifest.json"
                    found = Bundle(bundle).manifest.model_dump()
                    assert found | {"checksum": manifest["checksum"]} == manifest
                    continue
                assert path.name in message


def test_a_change_to_any_field_of_the_manifest_is_refused(market_bundle, tmp_path):
    path = shutil.copytree(market_bundle, tmp_path / "copy") / "manifest.json"
    for changed in with_one_field_changed(json.loads(path.read_text())):
        path.write_text(json.dumps(changed))
        with pytest.raises(DataError, match=r"manifest.json|Upgrade nextrank"):
            Bundle(path.parent)


def test_an_old_bundles_changed_windows_and_features_are_refused(released):
    path = released / "manifest.json"
    manifest = json.loads(path.read_text())
    layout = manifest["fusion"]
    for key in ("groups", "features", "text_window", "compared_items", "summary_decays"):
        for changed in with_one_field_changed(layout[key]):
            path.write_text(json.dumps(manifest | {"fusion": layout | {key: changed}}))
            with pytest.raises(NextrankError, match=r"is damaged: manifest\.json"):
                answers(released)


def test_no_field_of_an_old_manifest_can_crash_the_service(released):
    path, outcomes = released / "manifest.json", set()
    manifest = json.loads(path.read_text())
    for key in ("fusion", "models", "event_types", "target_types", "format_version", "shapes"):
        for changed in with_one_field_changed(manifest[key]):
            path.write_text(json.dumps(manifest | {key: changed}))
            try:
                outcomes.add(len(answers(released)))
            except NextrankError:
                outcomes.add("refused")
    assert outcomes == {3, "refused"}


@pytest.mark.parametrize("name", ["ids", "id_offsets", "hashes", "by_hash", "offsets"])
def test_damage_to_an_old_bundles_index_gives_no_user_anothers_events(released, name):
    def histories():
        users = Bundle(released).users
        return [users.history(f"u{user}").ids for user in range(120)]

    whole, path = histories(), released / "users" / f"{name}.npy"
    for content in damaged_copies(path.read_bytes(), random.Random(0), flips=40):
        with replaced(path, content):
            try:
                found = histories()
            except DataError:
                continue
            assert found == whole


def test_a_bundle_serves_without_its_users_and_cases(shop_bundle, tmp_path):
    optional = shutil.ignore_patterns("users", "cases")
    bundle = Bundle(shutil.copytree(shop_bundle, tmp_path / "copy", ignore=optional))
    assert (bundle.users, bundle.case_files(), list(bundle.own_cases())) == (None, [], [])
