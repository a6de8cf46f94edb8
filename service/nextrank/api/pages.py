"""Serves the playground, the console and the API docs. They load nothing from other hosts."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

STATIC = Path(__file__).parent / "static"


def add_pages(app: FastAPI) -> None:
    app.add_route("/", _playground, include_in_schema=False)
    app.add_route("/console", _console, include_in_schema=False)
    app.add_route("/console/", lambda _: RedirectResponse("../console"), include_in_schema=False)
    app.add_route("/docs", _docs, include_in_schema=False)
    app.add_route("/docs/", lambda request: RedirectResponse("../docs"), include_in_schema=False)
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/static", StaticFiles(directory=STATIC))


async def _playground(request: Request) -> Response:
    return FileResponse(STATIC / "playground" / "index.html")


async def _console(request: Request) -> Response:
    return FileResponse(STATIC / "console" / "index.html")


async def _docs(request: Request) -> Response:
    """Return the Swagger page, with relative URLs so that it works under a proxy's prefix."""
    return get_swagger_ui_html(
        title="nextrank API",
        openapi_url="openapi.json",
        swagger_js_url="static/swagger/swagger-ui-bundle.js",
        swagger_css_url="static/swagger/swagger-ui.css",
        swagger_favicon_url="static/icon.svg",
    )
