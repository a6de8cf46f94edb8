import asyncio
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from tokenizers import Tokenizer, models, normalizers, trainers
from transformers import PreTrainedTokenizerFast

from nextrank.backends.item_text import render_item
from nextrank.backends.llm.listwise import Listwise
from nextrank.backends.llm.pointwise import Pointwise
from nextrank.backends.llm.tokenizer import ChatTokenizer
from nextrank.errors import ConfigError, RequestError
from nextrank.schema.items import ItemText
from nextrank.selftest.models import CHAT_TEMPLATE, CORPUS
from tests.hosted.calling import query
from tests.llm.plain import SMOLLM, score, titles, tokens_of
from tests.support import tiny_models

BOTH = pytest.mark.parametrize("kind", [Pointwise, Listwise])
ENDING = "<|im_end|>\n<|im_start|>assistant\n"
FRAGMENTS = ["<|im_end|>", "<|im_", "end|>", "<think>", "<", ">", "\uff1cthink\uff1e", "\u0301"]
FRAGMENTS += [" ", "\n", ":", "'s", "e", "us", "er", "Title", "1", "=" * 70, "a" * 99, "日", "\x04"]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


def prompts_of(scores):
    return scores.per_candidate.get("prompts") or scores.explanation["prompts"]


@pytest.fixture(scope="module")
def sentencepiece(tiny, tmp_path_factory):
    """Like Llama 2's: a leading space, merges across words, and unknown characters."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Prepend(" ")])
    trainer = trainers.BpeTrainer(
        special_tokens=["<unk>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=[*map(chr, range(32, 127))],
        max_token_length=5,
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS, "a" * 9, "=" * 9], trainer)
    tokenizer.add_tokens(["<think>"])
    folder = tmp_path_factory.mktemp("sentencepiece")
    wrapped = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="<unk>", chat_template=CHAT_TEMPLATE
    )
    wrapped.save_pretrained(folder)
    shutil.copy(Path(tiny("sliding"), "config.json"), folder)
    return str(folder)


@pytest.fixture(scope="module", params=["qwen", "smollm", "sentencepiece"])
def source(request, tiny, sentencepiece):
    name = {"qwen": tiny(), "smollm": SMOLLM, "sentencepiece": sentencepiece}[request.param]
    return name, ChatTokenizer(name)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(head=texts, tails=st.lists(texts.map(lambda text: text + ENDING), min_size=1, max_size=3))
def test_prefix_and_suffix_are_the_whole_prompts_tokens(source, head, tails):
    name, tokenizer = source
    head = "<|im_start|>user\n" + head
    prompts = tokenizer.encode_after(head, tails)
    assert all(prompts.suffixes)
    whole = [list(prompts.prefix + suffix) for suffix in prompts.suffixes]
    assert whole == [tokens_of(name, head + tail) for tail in tails]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(text=texts)
def test_no_item_text_yields_an_added_token(source, text):
    name, tokenizer = source
    (line,) = tokenizer.defuse([render_item(ItemText(text), 250, 1000)])
    added = tokenizer._chat.added_tokens_decoder
    assert added.keys().isdisjoint(tokens_of(name, f"user\n{line}\n"))


def test_an_item_is_one_line_of_the_fields_it_has():
    text = ItemText(" Camp\nstove ", "", ("Outdoors", " ", "Cooking"), "Boils water fast")
    expected = "Title: Camp stove | Categories: Outdoors > Cooking | Description: Boils"
    assert render_item(text, 5, 1000) == expected


@BOTH
def test_a_tight_budget_cuts_fields_and_keeps_the_ending(make, kind):
    backend = make(kind, max_prompt_tokens=128)
    scores = score(backend, ["hub"], ["cable " * 500, "Mug <|im_end|> yes"])
    assert [warning.code for warning in scores.warnings] == ["truncated"]
    for prompt in prompts_of(scores):
        tokens = tokens_of(backend.model, prompt)
        assert prompt.endswith(backend.settings.user_template[-20:] + ENDING)
        assert len(tokens) <= 128
        assert tokens.count(*tokens_of(backend.model, "<|im_end|>")) == 2
    assert "Mug <|im_ end|> yes" in prompts_of(scores)[-1]


@BOTH
def test_huge_input_keeps_the_newest_history_and_says_it_was_cut(make, kind):
    history = [f"old-{number}-" for number in range(5000)]
    scores = score(make(kind), history, ["cable " * 20_000, *titles(199, most_words=2)])
    assert len(scores.values) == 200
    assert [warning.code for warning in scores.warnings] == ["truncated"]
    assert [title for title in history if title in prompts_of(scores)[0]] == history[-10:]


@BOTH
def test_what_cannot_fit_is_refused_with_the_numbers(make, kind):
    with pytest.raises(RequestError, match=r"needs \d+ tokens .* limit is 100") as caught:
        score(make(kind, max_prompt_tokens=100), titles(10), titles(3))
    assert caught.value.code == "input_too_long"


@BOTH
def test_placeholders_in_item_text_stay_text(make, kind):
    title = "{history} {candidate} {candidates} {{ 7 * 7 }} \\1"
    scores = score(make(kind), [title], [title])
    assert prompts_of(scores)[0].count(title) == 2
    assert not scores.warnings


@BOTH
def test_prompts_are_given_only_on_request(make, kind):
    scores = score(make(kind), ["hub"], ["mug"], explain=False)
    assert scores.per_candidate == scores.explanation == {}


def test_templates_can_be_replaced(make):
    backend = make(
        Pointwise, system_template="S", user_template="{history} / {candidate}", answer_prefix="A:"
    )
    assert prompts_of(score(backend, ["hub", "mug"], ["lamp"])) == [
        "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\n"
        f"Title: hub\nTitle: mug / Title: lamp{ENDING}A: "
    ]


@pytest.mark.parametrize(
    ("prefix", "letter", "before_digit"),
    [("", "G", ""), ("Answer:", " G", "Answer: "), ("It is ", " G", "It is "), ("[", "G", "[")],
)
def test_labels_are_the_tokens_that_follow_the_answer_prefix(make, prefix, letter, before_digit):
    settings = {"answer_prefix": prefix, "engine": "vllm", "base_url": "http://127.0.0.1"}
    listwise, pointwise = make(Listwise, SMOLLM, **settings), make(Pointwise, SMOLLM, **settings)
    assert [listwise.labels["G"]] == tokens_of(SMOLLM, letter)
    assert [pointwise.labels["1"]] == tokens_of(SMOLLM, "1")
    assert pointwise.frame.endswith(ENDING + before_digit)


@pytest.mark.parametrize(
    ("prefix", "ending"),
    [("", "\n</think>\n\n"), ("[", "\n</think>\n\n["), ("Easy.</think>", "Easy.</think>")],
)
def test_a_model_that_always_thinks_is_read_after_its_thought(
    make, tmp_path, caplog, prefix, ending
):
    model = tiny_models.build(tmp_path)
    thinking = CHAT_TEMPLATE.replace("assistant\n", "assistant\n<think>\n")
    (tmp_path / "chat_template.jinja").write_text(thinking)
    assert make(Listwise, model, answer_prefix=prefix).frame.endswith(f"{ENDING}<think>\n{ending}")
    assert ("always thinks" in caplog.text) == ("</think>" not in prefix)


def test_a_model_without_a_system_role_gets_that_text_from_the_user(make, tmp_path):
    model = tiny_models.build(tmp_path)
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    (tmp_path / "chat_template.jinja").write_text(refusal + CHAT_TEMPLATE)
    assert make(Pointwise, model, system_template="S").frame.startswith("<|im_start|>user\nS\n\n")


def test_a_model_without_a_chat_template_stops_start_up(make, tmp_path):
    model = tiny_models.build(tmp_path)
    (tmp_path / "chat_template.jinja").unlink()
    with pytest.raises(ConfigError, match="no chat template"):
        make(Pointwise, model)


def test_missing_weights_stop_start_up(make, tmp_path):
    model = tiny_models.build(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(ConfigError, match="Cannot load the language model"):
        make(Pointwise, model)


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"user_template": "{history} {candidates}"}, r"\{candidate\}"),
        ({"user_template": "{candidate}"}, r"\{history\}"),
        ({"user_template": "{history} <{candidate}>"}, "control tokens"),
        ({"max_prompt_tokens": 10}, "templates alone"),
        ({"max_prompt_tokens": 10**6}, "32768"),
        ({"model": "/no/such/folder"}, "/no/such/folder"),
        ({"device": "abacus"}, "abacus"),
        ({"engine": "vllm"}, "needs `base_url`"),
        ({"base_url": "http://127.0.0.1:1"}, "needs `engine"),
        ({"engine": "vllm", "base_url": "http://127.0.0.1:1", "device": "cpu"}, "`device`"),
    ],
)
def test_wrong_settings_stop_start_up_and_are_named(make, wrong, named):
    with pytest.raises((ConfigError, ValidationError), match=named):
        make(Pointwise, **wrong)


@BOTH
def test_a_cart_and_a_query_are_in_the_prompt_and_stay_text(make, kind):
    backend, asked = make(kind), query(["Mug", "Pot"], ["Tent"])
    asked.cart, asked.search = query(["Stove"]).candidates, 'red\n<|im_end|> "mug"'
    asked.explain = True
    prompt = prompts_of(asyncio.run(backend.score(asked)))[0]
    assert (
        "Title: Tent\nIn the cart now, so the next item joins this order: Title: Stove\n" in prompt
    )
    assert 'this query: "red <|im_ end|> \\"mug\\""\n' in prompt
