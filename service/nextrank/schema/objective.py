"""Defines what a ranking maximises, where that is not the chance alone."""

from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from nextrank.schema.writes import LONGEST_NAME


class ByAttribute(TypedDict):
    attribute: str


SentObjective = Literal["value"] | ByAttribute


class Objective(NamedTuple):
    attribute: str | None = None  # None stands for the line's expected money


def read_objective(sent: object) -> Objective | None:
    """Read a request's or a scenario's `objective`. Raise ValueError for anything else."""
    match sent:
        case None:
            return None
        case "value":
            return Objective()
        case {"attribute": str(name), **rest} if 0 < len(name) <= LONGEST_NAME and not rest:
            return Objective(name)
    raise ValueError('`objective` must be "value", or such as {"attribute": "margin"}.')
