"""The API page, whose examples must work as Swagger sends them."""

import json

from tests.deploy.tools import EXAMPLES
from tests.support.server import serve

# Swagger completes an example from its schema. Asking it for the text is far quicker than clicking.
BODY = """([path, method, name]) => {
  const context = { contextType: "requestBody", contextName: "requestBody" };
  ui.oas3Actions.setRequestContentType({ value: "application/json", pathMethod: [path, method] });
  ui.oas3Actions.setActiveExamplesMember({ name, pathMethod: [path, method], ...context });
  return ui.oas3Selectors.selectDefaultRequestBodyValue(path, method);
}"""


def examples_of(document):
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            # A rollback must name the version in place, so no example of one could hold.
            if body and path != "/rollback":
                for name in body.get("examples", [None]):
                    yield path, method, name


def test_every_example_is_accepted_as_swagger_sends_it(visit, tmp_path):
    settings = {"catalog": EXAMPLES / "catalog.jsonl", "enabled_backends": ["passthrough"]}
    with serve(state=str(tmp_path), **settings) as client:
        page, examples = visit(client, "/docs"), [*examples_of(client.get("/openapi.json").json())]
        for part in (".opblock-summary-control", ".try-out__btn"):
            page.locator(f"#operations-default-post_events {part}").click()
        with page.expect_response("**/events") as pressed:
            page.click(".execute")
        assert pressed.value.status == 200
        assert pressed.value.request.post_data == page.evaluate(BODY, ["/events", "post", None])

        page.evaluate("ui.specActions.requestResolvedSubtree(['paths'])")
        page.wait_for_function("ui.specSelectors.specResolvedSubtree(['paths', '/rerank'])")
        bodies = [page.evaluate(BODY, list(example)) for example in examples]
        for (path, method, _), body in zip(examples, bodies, strict=True):
            answer = client.request(method, path.format(name="sale"), json=json.loads(body))
            assert answer.status_code == 200, (path, body, answer.text)
        assert len(set(bodies)) == len(examples) >= 13
