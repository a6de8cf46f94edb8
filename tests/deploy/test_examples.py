import json

import pytest

from nextrank.data.items import read_items
from tests.deploy.tools import EXAMPLES

BEST = {
    "request.json": {"sleeping-pad", "headlamp", "tent-stakes"},
    "request-inline.json": {"strings"},
    "request-explain.json": {"coffee-beans", "puppy-treats"},
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("request*.json")), ids=lambda path: path.name)
def test_each_example_puts_the_related_items_first(path, example_service):
    answer = example_service.post("/rerank", content=path.read_bytes()).json()
    assert (answer["backend"], answer["warnings"]) == ("semantic", [])
    best = BEST[path.name]
    assert {result["id"] for result in answer["results"][: len(best)]} == best
    assert ("explanation" in answer) == ("explain" in path.name)


def test_the_example_cases_use_only_catalog_items():
    cases = list(map(json.loads, (EXAMPLES / "cases.jsonl").read_text().splitlines()))
    used = {item for case in cases for item in case["history"] + case["retrieved"]}
    assert {case["target"] for case in cases} <= used <= set(read_items(EXAMPLES / "catalog.jsonl"))
