"""`nextrank train` on the files that people start with."""

import random

import pytest
from typer.testing import CliRunner

from nextrank.bundle import Bundle
from nextrank.cli import app
from nextrank.errors import NextrankError
from nextrank.training.options import MODELS
from tests.support import shop
from tests.support.answers import ids, scores
from tests.support.server import serve
from tests.support.shop import rerank

BRIEF = {"epochs": dict.fromkeys(MODELS, 1), "max_steps": dict.fromkeys(MODELS, 2)}


def run(*arguments):
    return CliRunner().invoke(app, ["train", *map(str, arguments)])


def test_events_alone_give_a_table_and_a_bundle_that_serves(tmp_path):
    events, _ = shop.write_files(tmp_path, shop.make_events())
    result = run("--events", events, "--out", tmp_path / "bundle", "--epochs", "sasrec=2,fusion=4")
    assert result.exit_code == 0, result.output
    table = {line.split()[0]: line.split()[1:] for line in result.stdout.splitlines() if line}
    assert float(table["fusion"][0]) > 2 * float(table["popularity"][0])
    with serve(bundle=tmp_path / "bundle", enabled_backends=["fusion"]) as client:
        answer = rerank(client, ["camp3"], [{"title": "mug"}, "bake1", "camp4"])
        history, twin = ({"id": key, "title": "red mug"} for key in ("camp3", "bake1"))
        titled = rerank(client, [history], [{"title": "mug"}, twin, "camp4"])
    assert ids(answer) == ["camp4", "bake1", "mug"]
    assert scores(titled) == scores(answer)
    assert scores(answer)["mug"] is None


def test_ids_stay_opaque_from_the_file_to_the_response(tmp_path):
    odd = ["007", "7", "0", "NA", "9007199254740993"]
    events = [(f"u{n}", item, 1) for place, item in enumerate(odd) for n in range(place + 1)]
    bundle = shop.train(tmp_path, events, titles={}, holdout="none", **BRIEF)
    with serve(bundle=bundle, enabled_backends=["fusion", "popularity"]) as client:
        answer = rerank(client, ["unknown"], ["007", 7, 0, "NA", int(odd[4]), "brand-new"])
    assert answer["fallback"] == {"from": "fusion", "reason": "no_history"}
    assert scores(answer) == dict(zip([*odd, "brand-new"], [1, 2, 3, 4, 5, None], strict=True))


@pytest.mark.parametrize("seed", range(10))
def test_any_tiny_log_says_so_and_serves(tmp_path, seed):
    rng, messages = random.Random(seed), []
    items = list(shop.TITLES)[: 1 + seed]
    events = [(rng.randrange(1 + seed % 4), rng.choice(items), t) for t in range(1 + seed**2 // 3)]
    options = {
        "holdout": rng.choice(["last", "time", "none"]),
        "recipe": rng.choice(["tuned", "paper"]),
        "repeats": rng.choice(["keep", "mask"]),
    }
    bundle = shop.train(tmp_path, events, report=messages.append, models=MODELS, **options, **BRIEF)
    assert "too small" in " ".join(messages)
    with serve(bundle=bundle, enabled_backends=list(MODELS)) as client:
        first = events[0][1]
        for model in MODELS:
            answer = rerank(client, [first], items, backend=model, fallback=False)
            assert scores(answer)[first] is not None
        assert ids(rerank(client, ["bike1"], ["bake1", "bike2"], backend="fusion"))[0] == "bike2"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--models", "sasrek"], "'sasrek' is not one of"),
        (["--epochs", "0"], "'0' is not a whole number"),
        (["--max-steps", "gru=3"], "'gru' is not one of"),
        (["--device", "abacus"], "'abacus' cannot be used"),
        (["--item-column", "product"], "product"),
    ],
)
def test_a_bad_flag_is_named_and_leaves_nothing(tmp_path, flags, message):
    events, items = shop.write_files(tmp_path / "in", shop.make_events(users=5))
    result = run("--events", events, "--items", items, "--out", tmp_path / "bundle", *flags)
    assert isinstance(result.exception, SystemExit | NextrankError)
    assert message in result.output + str(result.exception)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_the_two_files_may_have_different_encodings(tmp_path):
    (tmp_path / "events.csv").write_text("user,item\nu,café\n", encoding="cp1252")
    (tmp_path / "items.csv").write_text("id,title\ncafé,Crème\n", encoding="utf-8-sig")
    files = "--events", tmp_path / "events.csv", "--items", tmp_path / "items.csv"
    encodings = "--encoding", "cp1252", "--items-encoding", "utf-8"
    run(*files, *encodings, "--models", "popularity", "--encoder", "none", "--out", tmp_path / "b")
    items = Bundle(tmp_path / "b").items
    assert (items.ids, items.text(0).title) == (["café"], "Crème")


def test_files_that_share_no_item_are_refused(tmp_path):
    with pytest.raises(NextrankError, match="--item-column and --id-column"):
        shop.train(tmp_path, shop.make_events(users=5), {"sku-1": "Tent"})


def test_movielens_trains_from_its_original_files(shared_data, tmp_path):
    folder = shared_data / "movielens"
    files = "--events", folder / "ratings.csv", "--items", folder / "movies.csv"
    brief = "--models", "sasrec", "--encoder", "none", "--epochs", 1, "--max-steps", 2
    assert run(*files, *brief, "--out", tmp_path / "ml").exit_code == 0
    assert len(shop.read_cases(tmp_path / "ml")) == 610
    assert len(Bundle(tmp_path / "ml").items.ids) == 9742
