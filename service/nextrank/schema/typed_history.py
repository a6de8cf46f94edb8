"""Holds what a history's types mean to one backend."""

from collections.abc import Collection
from typing import NamedTuple

from nextrank.numeric.arrays import Bools


class TypedHistory(NamedTuple):
    types: list[str | None] | None = None  # as the backend knows them
    is_liked: Bools | None = None  # None if every event is; false for a return or a dislike
    is_read: Bools | None = None  # likewise
    rejected: Collection[str] = ()
    glanced: Collection[str] = ()  # the ids that the user has met only through unseen types


UNTYPED = TypedHistory()
