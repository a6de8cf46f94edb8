"""Nothing that is held out reaches a model."""

import numpy as np
import pytest

from nextrank.bundle import Bundle
from nextrank.errors import DataError
from nextrank.schema.sequences import Events
from nextrank.training.fit.loop import Trainer
from nextrank.training.options import MODELS
from nextrank.training.prepare.split import cut_before_newest, split_at, split_last
from tests.support import shop

EVENTS = shop.make_events(users=120)
ANY_TYPE = np.ones(1, bool)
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


@pytest.mark.slow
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
        history = [event["id"] for event in case["history"]]
        assert [*history, case["target"]] == items
        assert set(case["retrieved"]) == set(shop.TITLES) - set(history)


def events_of(offsets, times=None, types=None):
    size = offsets[-1]
    times = np.full(size, np.nan) if times is None else np.array(times, float)
    return Events(np.array(offsets), np.arange(size), times, np.array(types or [-1] * size))


def test_by_time_the_target_is_the_first_event_after_the_cut(tmp_path):
    events = events_of([0, 27, 29, 30], [*range(25), 100, 101, 30, 31, 102])
    stage = split_at(events, cut_before_newest(events, 0.1), ANY_TYPE).first_of_each_user()
    assert stage.visible.lengths.tolist() == [25, 2, 0]
    assert (stage.users.tolist(), stage.targets.tolist()) == ([0], [25])
    with pytest.raises(DataError, match="needs a time column"):
        shop.train(tmp_path, EVENTS, holdout="time", time_column="none")


def test_few_users_with_long_histories_give_several_validation_events_each():
    events = events_of([0, 1, 4, 44])
    assert split_last(events, ANY_TYPE).targets.tolist() == [3, 43]
    deeper = split_last(events, ANY_TYPE, wanted=1000)
    assert deeper.targets.tolist() == [3, 40, 41, 42, 43]
    assert deeper.visible.lengths.tolist() == [1, 2, 36]
    assert deeper.histories()[-1].tolist() == list(range(4, 43))


def test_the_last_basket_with_a_target_is_held_out_whole_with_what_follows():
    events = events_of([0, 6, 8], [1, 2, 2, 2, 3, 4, 9, 9], [1, 0, 1, 1, 0, 0, 1, 1])
    stage = split_last(events, np.array([False, True, True]))
    assert stage.visible.items.tolist() == [0, 6, 7]
    assert (stage.all_targets(0).tolist(), stage.histories()[0].tolist()) == ([2, 3], [0])


@pytest.mark.slow
def test_epochs_count_the_last_ones_on_all_events_too(tmp_path, monkeypatch):
    labels, run_epoch = [], Trainer._run_epoch

    def counted(trainer, losses, bar):
        labels.append(trainer._label)
        run_epoch(trainer, losses, bar)

    monkeypatch.setattr(Trainer, "_run_epoch", counted)
    shop.train(tmp_path, shop.make_events(users=300), epochs=2, holdout="none")
    assert labels.count("sasrec") == 2 < labels.count("fusion")
