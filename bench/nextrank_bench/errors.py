"""The one error whose message is written for the user."""

from pydantic import ValidationError

INTERRUPTED = 130  # the exit status


class BenchError(Exception):
    """Stops a command with its message and no traceback."""


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    field = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
