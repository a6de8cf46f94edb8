"""Builds the OpenAPI document: FastAPI's, plus the ranking routes, problems and the key."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from nextrank.api.access import PUBLIC_PATHS
from nextrank.api.schemas import Problem
from nextrank.api.tracking.openapi import EXAMPLES as TRACKING_CALLS
from nextrank.api.tracking.openapi import Tracked, tracking_paths
from nextrank.http.replies import PROBLEM_TYPE
from nextrank.schema.answers import RerankResponse

REFERENCE = "#/components/schemas/{model}"
PROBLEMS = {
    400: "The body is no JSON, or no batch.",
    401: "The key is missing or wrong.",
    403: "The key is no write key.",
    404: "The service runs without --state, or there is no such scenario.",
    409: "The change is based on an outdated version. Nothing was changed.",
    413: "The body is too large.",
    422: "A bad request, an unknown backend, or a backend's own limit.",
    429: "The backend is full. Wait as long as Retry-After says.",
    502: "The backend failed, and no fallback answered.",
    503: "A backend or the store is unavailable.",
    504: "The deadline was missed, and no fallback answered.",
}
PROBLEMS_BY_ROUTE: dict[tuple[str, str], Sequence[int]] = {
    **dict.fromkeys(
        (("post", "/rerank"), ("post", "/recommend")), (401, 413, 422, 429, 502, 503, 504)
    ),
    **dict.fromkeys((("get", "/items"), ("get", "/attributes"), ("post", "/matches")), (422,)),
    ("get", "/stats"): [403, 404, 422, 503],
    ("get", "/tests"): [403, 404, 503],
    **{("get", path): [403] for path in ("/problems", "/retrains", "/scenarios")},
    ("post", "/rollback"): [403, 409, 422],
    ("get", "/scenarios/{name}"): [403, 404, 422, 503],
    **{(method, "/scenarios/{name}"): [403, 404, 409, 422, 503] for method in ("put", "delete")},
    **{("post", f"/v1/{call}"): [400, 404, 413, 429, 503] for call in TRACKING_CALLS},
    ("get", "/readyz"): [503],
}
EXAMPLES = {
    "titles": {
        "summary": "Items with their text, which needs no catalog",
        "value": {
            "history": [{"title": "Two-person camping tent"}, {"title": "Camping gas stove"}],
            "candidates": [
                {"id": "ink", "title": "Black printer ink"},
                {"id": "lantern", "title": "Camping lantern", "categories": ["Outdoors"]},
                {"id": "mat", "title": "Yoga mat"},
            ],
        },
    },
    "options": {
        "summary": "A named backend, the best two, a deadline and an explanation",
        "value": {
            "history": [{"id": "h1", "title": "Espresso coffee machine"}],
            "candidates": [
                {"id": "hose", "title": "Garden hose"},
                {"id": "grinder", "title": "Burr grinder", "description": "For coffee beans."},
                {"id": "cups", "title": "Espresso cups", "description": "For strong coffee."},
            ],
            "backend": "lexical",
            "top_n": 2,
            "deadline_ms": 1000,
            "explain": True,
        },
    },
}
RANKINGS = {
    "/rerank": (
        "Returns the candidates in the order that this user is likely to want them.",
        EXAMPLES,
    ),
    "/recommend": (
        "Retrieves candidates from the whole catalog, and ranks them as /rerank does.",
        {"history": {"value": {"history": [{"title": "Camping gas stove"}], "top_n": 10}}},
    ),
}


def describe(app: FastAPI, bodies: Mapping[str, type[BaseModel]], has_keys: bool) -> dict[str, Any]:
    document = get_openapi(
        title=app.title, version=app.version, summary=app.summary, routes=app.routes
    )
    document["servers"] = [{"url": "."}]  # relative, so that a proxy's prefix is kept
    models: list[type[BaseModel]] = [*bodies.values(), RerankResponse, Tracked, Problem]
    _, found = models_json_schema([(m, "validation") for m in models], ref_template=REFERENCE)
    components = document["components"]
    components["schemas"] |= found["$defs"]
    rankings = {path: {"post": _ranking(path, model)} for path, model in bodies.items()}
    document["paths"] = (
        rankings
        | document["paths"]
        | tracking_paths(_response("What was stored.", "application/json", Tracked))
    )
    if has_keys:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            statuses = PROBLEMS_BY_ROUTE.get((method, path), [])
            if has_keys and path not in PUBLIC_PATHS:
                operation["security"] = [{"key": []}]
                statuses = [401, *statuses]
            operation["responses"] |= {
                str(status): _response(PROBLEMS[status], PROBLEM_TYPE, Problem)
                for status in statuses
            }
    components["schemas"] = _referenced(document["paths"], components["schemas"])
    return document


def _referenced(paths: dict[str, Any], schemas: dict[str, Any]) -> dict[str, Any]:
    """Leave out the schemas that no route leads to, such as what the parser makes of a body."""
    found: dict[str, Any] = {}
    unread = [paths]
    while unread:
        for name in re.findall(REFERENCE.format(model=r"([\w-]+)"), json.dumps(unread.pop())):
            if name not in found:
                found[name] = schemas[name]
                unread.append(schemas[name])
    return dict(sorted(found.items()))


def _ranking(path: str, model: type[BaseModel]) -> dict[str, Any]:
    description, examples = RANKINGS[path]
    body = {"schema": _reference(model), "examples": examples}
    return {
        "summary": path[1:].title(),
        "description": description,
        "operationId": path[1:],
        "requestBody": {"required": True, "content": {"application/json": body}},
        "responses": {"200": _response("The ranking.", "application/json", RerankResponse)},
    }


def _response(description: str, media_type: str, model: type[BaseModel]) -> dict[str, Any]:
    return {"description": description, "content": {media_type: {"schema": _reference(model)}}}


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": REFERENCE.format(model=model.__name__)}
