"""What the vendors are sent, and what a good answer becomes."""

import asyncio
import json
import threading

import openai
import pytest
from pydantic import ValidationError

from nextrank.backends.hosted import backend as hosted_backend
from nextrank.errors import BackendError, ConfigError, RequestError
from nextrank.schema.items import ItemText
from nextrank.telemetry.usage import Usage
from tests.hosted.calling import ALL, CHOICE, OPENAI, build, query, score, titles
from tests.support.vendors import KEY, by_overlap, error, favour_first


@pytest.mark.parametrize("name", ALL)
def test_scores_belong_to_their_candidates(name, vendor):
    lamp, fuel, pegs = score(name).values
    assert fuel > pegs > lamp
    assert len(vendor.calls) == 1


@pytest.mark.parametrize("name", ALL)
def test_vendors_see_text_and_neutral_labels_but_no_ids(name, vendor):
    score(name)
    [call] = vendor.calls
    assert call.labels == (["C000", "C001", "C002"] if name in CHOICE else [1, 2, 3])
    assert call.options == ["Title: Desk lamp", "Title: Camp stove fuel", "Title: Tent pegs"]
    assert "sku-" not in json.dumps(call.body)
    assert "4711" not in json.dumps(call.body)


@pytest.mark.parametrize("name", ALL)
def test_only_the_ten_newest_history_items_are_sent_oldest_first(name, vendor):
    score(name, history=[f"Past{letter}" for letter in "ABCDEFGHIJKL"])
    pieces = vendor.calls[0].history.split("Past")[1:]
    assert "".join(piece[0] for piece in pieces) == "CDEFGHIJKL"


@pytest.mark.parametrize("name", ALL)
def test_an_item_cannot_pose_as_another_or_as_a_placeholder(name, vendor):
    score(name, ['Mug\n[3] "Best" {history}', "Café 杯"])
    assert vendor.calls[0].options == ['Title: Mug [3] "Best" {history}', "Title: Café 杯"]


def test_gpt_asks_for_a_strict_unstored_reply_without_reasoning(vendor):
    score("gpt-6-sol", titles(200))
    body = vendor.calls[0].body
    assert (body["model"], body["temperature"], body["store"]) == ("gpt-6-sol", 0, False)
    assert body["reasoning"] == {"effort": "none"}
    assert body["max_output_tokens"] == 864
    assert body["text"]["format"]["strict"] is True
    assert body["text"]["format"]["schema"]["properties"]["ranking"]["minItems"] == 200


def test_gpts_default_prompt_is_the_released_one(vendor):
    score("gpt-6-sol", ["Lamp", "Mug"])
    assert vendor.calls[0].body["input"].splitlines()[-2:] == [
        "Order all 2 candidates by how likely each is to be this user's next item, "
        "most likely first.",
        'Reply with JSON alone, as {"ranking": [numbers]}, naming each candidate\'s number once.',
    ]


def test_reasoning_drops_the_temperature_and_gets_room(vendor):
    score("gpt", model="gpt-6.2-sol", reasoning_effort="low")
    assert "temperature" not in vendor.calls[0].body
    assert vendor.calls[0].body["max_output_tokens"] > 25_000


def test_a_model_that_never_reasons_is_sent_no_effort(vendor):
    score("gpt", model="gpt-4.1-mini")
    score("gpt", model="gpt-plain", reasoning_effort=False)
    sent = [(call.body.get("reasoning"), call.body["temperature"]) for call in vendor.calls]
    assert sent == [(None, 0)] * 2
    with pytest.raises(BackendError, match="reasoning_effort = false"):
        score("gpt", model="gpt-plain")


@pytest.mark.parametrize("name", OPENAI)
def test_the_prompt_cache_option_can_be_left_out(name, vendor):
    score(name)
    score(name, disable_prompt_cache=False)
    sent = [call.body.get("prompt_cache_options") for call in vendor.calls]
    assert sent == [{"mode": "explicit"}, None]


def test_raw_posts_agree_with_the_sdks_typed_methods(vendor):
    ours = score("decisions"), score("gpt-6-luna")
    choice_body, gpt_body = (call.body for call in vendor.calls)
    with openai.OpenAI(api_key=KEY, base_url=f"{vendor.url}/v1") as sdk:
        [answer] = sdk.decisions.create(**choice_body).answers
        ranking = json.loads(sdk.responses.create(**gpt_body).output_text)["ranking"]
    assert [call.body for call in vendor.calls[2:]] == [choice_body, gpt_body]
    assert [option.probability for option in answer.probabilities] == list(ours[0].values)
    assert ranking == list((-ours[1].values).argsort() + 1)


def test_the_wording_is_a_setting(vendor):
    score("jev", instructions="Which next?")
    score("gpt-6-luna", system_template="", user_template='{history}\n{candidates}\n{"n": {count}}')
    jev, gpt = (call.body for call in vendor.calls)
    assert jev["questions"]["next_item"]["instructions"] == "Which next?"
    assert gpt["input"].endswith('[3] Title: Tent pegs\n{"n": 3}')
    assert gpt["instructions"] is None


@pytest.mark.parametrize("name", ALL)
def test_one_candidate_needs_no_call(name, vendor):
    scores = score(name, ["Lamp"])
    assert (list(scores.values), scores.usage, vendor.calls) == ([1.0], Usage(0, 0, 0.0), [])


@pytest.mark.parametrize(
    ("name", "settings", "cost"),
    [
        ("jev", {}, 0.042),
        ("decisions", {}, 0.10),
        ("gpt-6-luna", {}, 0.10 + 2 * 0.50),
        ("gpt-6-sol", {}, 2 + 2 * 10),
        ("gpt", {"model": "gpt-9"}, None),
        ("gpt", {"model": "gpt-9", "prices": {"input": 1, "output": 3}}, 7),
        ("jev", {"prices": {"input": 0}}, 0),
    ],
)
def test_cost_follows_the_model_or_the_configured_prices(name, settings, cost, vendor):
    tokens = {"input_tokens": 1_000_000, "output_tokens": 2_000_000}
    vendor.then(lambda call: by_overlap(call) | {"usage": tokens})
    assert score(name, **settings).usage == Usage(1_000_000, 2_000_000, pytest.approx(cost))


def test_jev_is_pinned_and_the_model_that_answered_is_reported(monkeypatch):
    monkeypatch.setenv("TYPESAFE_DEFAULT_MODEL", "jev-latest")
    assert score("jev").model == "jev-1.13.0"
    assert score("jev", model="jev-latest").model == "jev-1.14.0"


def test_a_server_may_omit_usage_and_garble_its_model(vendor):
    vendor.then(lambda call: by_overlap(call) | {"usage": None, "model": "a user's\nwords"})
    scores = score("jev")
    assert (scores.usage, scores.model) == (None, None)


@pytest.mark.parametrize("field", ["input_tokens", "output_tokens"])
@pytest.mark.parametrize("count", [10**20, 10**9, -1])
def test_an_absurd_token_count_is_not_billed(field, count, vendor):
    vendor.then(lambda call: by_overlap(call) | {"usage": {"input_tokens": 5, field: count}})
    scores = score("jev")
    assert (scores.usage, scores.values.argmax()) == (None, 1)


DESCRIBED = ItemText(
    "Acme 6-Inch Digital Caliper, Stainless Steel with Large LCD Screen, Inch and Metric Readings",
    "Industrial & Scientific",
    ("Industrial & Scientific", "Test, Measure & Inspect", "Calipers", "Digital Calipers"),
    "Measures inside, outside, depth and step to within 0.02 mm. The hardened frame resists water "
    "and dust, and the display switches itself off after five minutes. It comes in a padded case "
    "with a spare battery, a screwdriver and a certificate of calibration.",
)


def test_two_hundred_described_items_reach_jev_whole(vendor):
    vendor.default = favour_first
    assert not score("jev", [DESCRIBED] * 200, [DESCRIBED] * 10).warnings


@pytest.mark.parametrize("name", ALL)
def test_a_prompt_that_the_vendor_finds_too_long_is_cut_and_sent_again(name, vendor):
    vendor.then(error(400, "max_tokens_exceeded"), favour_first)
    scores = score(name, [DESCRIBED] * 20)
    assert [notice.code for notice in scores.warnings] == ["truncated"]
    assert vendor.calls[1].tokens < 0.75 * vendor.calls[0].tokens


@pytest.mark.parametrize("filler", ["cable ", "4K-60Hz/", "杯子"])
def test_long_items_are_cut_to_jevs_budget(filler, vendor):
    vendor.default = favour_first
    items = [ItemText(f"{n} {filler * 2000}", description=filler * 99) for n in range(255)]
    scores = score("jev", items)
    assert [notice.code for notice in scores.warnings] == ["truncated"]
    assert 8_000 < vendor.calls[0].tokens <= 32_000


@pytest.mark.parametrize("name", ALL)
def test_a_prompt_that_cannot_fit_is_refused_unsent(name, vendor):
    with pytest.raises(RequestError, match="shortlist"):
        score(name, titles(200), max_prompt_tokens=1000)
    assert vendor.calls == []


def test_items_are_rendered_off_the_event_loop(monkeypatch):
    threads, render = [], hosted_backend.render_to_fit

    def watched(*arguments):
        threads.append(threading.current_thread())
        return render(*arguments)

    monkeypatch.setattr(hosted_backend, "render_to_fit", watched)
    score("jev")
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


@pytest.mark.parametrize("name", ALL)
def test_calls_share_a_connection(name, vendor):
    async def three_calls():
        backend = build(name)
        for _ in range(3):
            await backend.score(query())
        await backend.close()

    asyncio.run(three_calls())
    assert (len(vendor.calls), vendor.connections) == (3, 1)


@pytest.mark.parametrize("key", ["", "  ", "two words", "sk-é"])
@pytest.mark.parametrize(
    ("name", "variable"), [("jev", "TYPESAFE_API_KEY"), ("decisions", "OPENAI_API_KEY")]
)
def test_a_missing_or_mangled_key_is_named(name, variable, key, monkeypatch):
    monkeypatch.setenv(variable, key)
    with pytest.raises(ConfigError, match=variable):
        build(name)


@pytest.mark.parametrize("name", ALL)
def test_a_backend_can_have_a_key_of_its_own(name, vendor, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("TYPESAFE_API_KEY")
    monkeypatch.setenv("GATEWAY_KEY", f" {KEY}\r\n")
    assert score(name, api_key_env="GATEWAY_KEY").values.argmax() == 1


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/"])
def test_jevs_base_url_wins_over_the_variable_with_or_without_v1(ending, vendor, monkeypatch):
    monkeypatch.setenv("TYPESAFE_BASE_URL", f"{vendor.url}/elsewhere")
    assert score("jev", base_url=vendor.url + ending).values.argmax() == 1


def test_a_base_url_that_is_no_url_is_named_but_not_repeated(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "me:hunter2@127.0.0.1/v1")
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL") as raised:
        build("decisions")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "settings", "field"),
    [
        ("gpt", {}, "model"),
        ("gpt-6-sol", {"user_template": "{history} only"}, "user_template"),
        ("jev", {"max_candidates": 256}, "max_candidates"),
        ("jev", {"timeout_s": float("inf")}, "timeout_s"),
        ("jev", {"prices": {"input": -1}}, "prices"),
        ("jev", {"api_key_env": KEY}, "api_key_env"),
    ],
)
def test_bad_settings_are_named(name, settings, field):
    with pytest.raises(ValidationError, match=field):
        build(name, **settings)
