"""Short ways to ask the homeware shop."""

from tests.people.asking import post
from tests.support.homeware import NOW
from tests.support.server import serve


def service(bundle, **settings):
    backends = {"enabled_backends": ["fusion", "sasrec", "lexical", "popularity"]}
    return serve(bundle=bundle, **backends | settings)


def ask(client, **request):
    path = "/rerank" if "candidates" in request else "/recommend"
    return post(client, path, **{"time": NOW, "record": False} | request)


def titles(client, **request):
    answer = ask(client, fields=["title"], **request)
    return [(each["fields"]["title"] or each["id"]).lower() for each in answer["results"]]


def refusal(client, path="/recommend", **request):
    response = client.post(path, json=request)
    assert response.status_code == 422, response.text
    return response.json()["detail"]
