"""Short ways to write to a service and to ask it."""

from contextlib import contextmanager

from tests.support.server import serve
from tests.support.storefront import ITEMS


@contextmanager
def service(bundle, state, **settings):
    with serve(bundle=bundle, state=state, **{"enabled_backends": ["fusion"]} | settings) as client:
        yield client


def post(client, path, **body):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def ranked(client, **request):
    answer = post(client, "/rerank", **{"candidates": list(ITEMS), "record": False} | request)
    return {result["id"]: result["score"] for result in answer["results"]}


def had(client, user_id, **params):
    history = client.get(f"/users/{user_id}", params=params).json()["history"]
    return [event["id"] for event in history]


def seen(client, candidates, **request):
    """The candidates that a ranking with these ids finds in its history."""
    rules = {"exclude_seen": True}
    answer = post(client, "/rerank", candidates=list(candidates), rules=rules, **request)
    return "".join(each["id"] for each in answer["removed"])


def codes(answer):
    return {each["code"]: each.get("count", 1) for each in answer.get("warnings", ())}
