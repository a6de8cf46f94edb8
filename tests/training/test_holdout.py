"""Nothing that is held out reaches a model."""

import numpy as np
import pytest

from nextrank.bundle import Bundle
from nextrank.errors import DataError
from nextrank.fitting.options import MODELS
from nextrank.fitting.split import hold_out, validation_stage
from nextrank.schema.events import EventLog, Sequences
from tests.support import shop

EVENTS = shop.make_events(users=120)
BRIEF = {"epochs": dict.fromkeys(MODELS, 1), "max_steps": dict.fromkeys(MODELS, 3)}


def files(bundle):
    return {path.name: path.read_bytes() for path in bundle.glob("*.safetensors")}


def held_out_rows(holdout):
    if holdout == "last":
        return set({user: row for row, (user, _, _) in enumerate(EVENTS)}.values())
    cut = sorted(time for _, _, time in EVENTS)[int(0.9 * (len(EVENTS) - 1))]
    return {row for row, (_, _, time) in enumerate(EVENTS) if time > cut}


@pytest.mark.parametrize(("holdout", "recipe"), [("last", "tuned"), ("time", "paper")])
def test_changing_held_out_items_changes_no_weight_or_count(tmp_path, holdout, recipe):
    held = held_out_rows(holdout)
    changed = [(u, "other" if row in held else i, t) for row, (u, i, t) in enumerate(EVENTS)]
    options = {"holdout": holdout, "recipe": recipe, "models": MODELS, **BRIEF}
    first = shop.train(tmp_path / "first", EVENTS, **options)
    second = shop.train(tmp_path / "second", changed, **options)
    assert files(first) == files(second)
    assert Bundle(first).arrays("popularity")["items"].sum() == len(EVENTS) - len(held)
    assert {case["target"] for case in shop.read_cases(second)} == {"other"}


def test_a_seed_repeats_and_another_differs(tmp_path):
    bundles = [
        shop.train(tmp_path / str(run), EVENTS, seed=seed, **BRIEF)
        for run, seed in enumerate([1, 1, 2])
    ]
    first, again, other = (Bundle(bundle).version for bundle in bundles)
    assert first == again != other
    assert shop.read_cases(bundles[0]) == shop.read_cases(bundles[1])


def test_without_a_holdout_every_event_counts_and_there_are_no_cases(tmp_path):
    bundle = shop.train(tmp_path, EVENTS, holdout="none", recipe="paper", **BRIEF)
    assert Bundle(bundle).arrays("popularity")["items"].sum() == len(EVENTS)
    assert not (bundle / "cases").exists()


def test_a_case_is_a_users_events_and_their_last_one(shop_bundle):
    events = shop.make_events()
    for case in shop.read_cases(shop_bundle):
        items = [item for user, item, _ in events if user == case["user_id"]]
        assert [*case["history"], case["target"]] == items
        assert set(case["retrieved"]) == set(shop.TITLES) - set(case["history"])


def test_by_time_the_target_is_the_first_event_after_the_cut():
    sequences = Sequences(np.array([0, 27, 29, 30]), np.arange(30))
    times = np.array([*range(25), 100, 101, 30, 31, 102])
    stage = hold_out(EventLog(list("abc"), [], sequences, times), "time")
    assert stage.visible.lengths.tolist() == [25, 2, 0]
    assert (stage.users.tolist(), stage.targets.tolist()) == ([0], [25])
    with pytest.raises(DataError, match="needs a time column"):
        hold_out(EventLog(list("abc"), [], sequences, None), "time")


def test_few_users_with_long_histories_give_several_validation_events_each():
    sequences = Sequences(np.array([0, 1, 4, 44]), np.arange(44))
    assert validation_stage(sequences).targets.tolist() == [3, 43]
    deeper = validation_stage(sequences, wanted_targets=1000)
    assert deeper.targets.tolist() == [3, 40, 41, 42, 43]
    assert deeper.visible.lengths.tolist() == [1, 2, 36]
    assert deeper.histories()[-1].tolist() == list(range(4, 43))
