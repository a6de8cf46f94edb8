"""Serves the playground and the API docs. Neither loads anything from outside the service."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

PLAYGROUND = Path(__file__).parent / "playground"


def add_pages(app: FastAPI) -> None:
    app.add_route("/", _playground, include_in_schema=False)
    app.add_route("/docs", _docs, include_in_schema=False)
    app.add_route("/docs/", lambda request: RedirectResponse("../docs"), include_in_schema=False)
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/static", StaticFiles(directory=PLAYGROUND))


async def _playground(request: Request) -> Response:
    return FileResponse(PLAYGROUND / "index.html")


async def _docs(request: Request) -> Response:
    """Return the Swagger page, with relative URLs so that it works under a proxy's prefix."""
    return get_swagger_ui_html(
        title="nextrank API",
        openapi_url="openapi.json",
        swagger_js_url="static/swagger/swagger-ui-bundle.js",
        swagger_css_url="static/swagger/swagger-ui.css",
        swagger_favicon_url="static/icon.svg",
    )
