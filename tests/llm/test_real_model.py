from numpy.testing import assert_allclose

from nextrank.backends.llm.listwise import Listwise
from nextrank.backends.llm.pointwise import Pointwise
from tests.llm import plain
from tests.llm.plain import SMOLLM, score

HISTORY = ["PS5 console", "PS5 charging dock"]
CANDIDATES = ["PS5 controller", "garden hose"]


def test_a_real_model_matches_plain_transformers_and_prefers_the_related_item(make):
    pointwise, listwise = make(Pointwise, SMOLLM), make(Listwise, SMOLLM)
    assert pointwise.runner.worker.model.packs
    assert listwise.traits.max_candidates == 256

    each = score(pointwise, HISTORY, CANDIDATES)
    assert_allclose(each.values, plain.pointwise(SMOLLM, each.per_candidate["prompts"]), atol=1e-4)
    assert each.values[0] > each.values[1]
    assert score(pointwise, HISTORY, CANDIDATES[::-1]).values.tolist() == each.values[::-1].tolist()

    # A model this small favours the first label whatever it names, so only equality is checked.
    together = score(listwise, HISTORY, CANDIDATES)
    expected = plain.listwise(SMOLLM, together.explanation["prompts"][0])
    assert_allclose(together.values, expected, atol=1e-4)


def test_after_an_answer_prefix_the_labels_hold_what_the_model_would_write(make):
    listwise = make(Listwise, SMOLLM, answer_prefix="Answer:")
    (prompt,) = score(listwise, HISTORY, CANDIDATES).explanation["prompts"]
    chances = plain.label_chances(SMOLLM, plain.tokens_of(SMOLLM, prompt), slice(None))
    assert chances[list(listwise.labels.values())].sum() > 0.1
