"""Turns exceptions into problem documents, by one table of statuses."""

from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from nextrank import errors
from nextrank.http.replies import PROBLEM_TYPE, TITLES, Reply, problem

STATUSES: dict[type[errors.NextrankError], int] = {
    errors.OverloadedError: 429,
    errors.NoStateError: 404,
    errors.NotFoundError: 404,
    errors.OutdatedError: 409,
    errors.RequestError: 422,
    errors.UnavailableError: 503,
    errors.DeadlineError: 504,
}
HANDLED = (HTTPException, RequestValidationError, errors.NextrankError)


def problem_of(error: errors.NextrankError, **more: Any) -> Reply:
    status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 502)
    return problem(status, error.code, str(error), **more)


async def as_response(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        code = TITLES[error.status_code].lower().replace(" ", "_")
        reply = problem(error.status_code, code, f"{error.detail}. /docs lists the routes.")
        headers = error.headers
    elif isinstance(error, RequestValidationError):
        detail = " ".join(f"`{each['loc'][-1]}`: {each['msg']}." for each in error.errors())
        reply = problem(422, "bad_request", detail)
    elif isinstance(error, errors.NextrankError):
        reply = problem_of(error)
    else:
        raise error
    return Response(reply.body, reply.status, headers, PROBLEM_TYPE)
