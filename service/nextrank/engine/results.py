"""The candidates that an answer returns, and their JSON."""

import math
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from nextrank.arrays import Bytes, Ints
from nextrank.compiled import compiled_brief, kernel, leaf

BEFORE_ID, BEFORE_INDEX, BEFORE_SCORE = b'{"id":', b',"index":', b',"score":'
QUOTE, BACKSLASH, COMMA, ZERO, OPEN_LIST, CLOSE_LIST, CLOSE_OBJECT = b'"\\,0[]}'
MOST_FRAME_BYTES = 48  # of one result, beside its id and its score


class Results(NamedTuple):
    """Best first."""

    sent: list[str]  # every candidate of the request
    indices: Ints  # places in `sent`
    scores: NDArray[np.float64]  # not finite where there is none

    @property
    def ids(self) -> list[str]:
        return [self.sent[index] for index in self.indices.tolist()]

    def as_objects(self) -> list[dict[str, Any]]:
        scores = [score if math.isfinite(score) else None for score in self.scores.tolist()]
        columns = zip(self.ids, self.indices.tolist(), scores, strict=True)
        return [{"id": key, "index": index, "score": score} for key, index, score in columns]

    def as_json(self) -> bytes:
        """That of `as_objects`, with no Python object for each result."""
        scores = orjson.dumps(self.scores, option=orjson.OPT_SERIALIZE_NUMPY)
        return _interleaved(orjson.dumps(self.sent), len(self.sent), self.indices, scores).tobytes()


@compiled_brief
def _interleaved(ids: bytes, count: int, indices: Ints, scores: bytes) -> Bytes:
    """From two JSON lists, of `count` strings and of numbers."""
    starts = _string_starts(ids, count)
    size = len(scores)
    for index in indices:
        size += starts[index + 1] - starts[index] + MOST_FRAME_BYTES
    out, at, score_at = np.empty(size, np.uint8), 1, 1
    out[0] = OPEN_LIST
    for index in indices:
        at = _copy(BEFORE_ID, 0, len(BEFORE_ID), out, at)
        at = _copy(ids, starts[index], starts[index + 1] - 1, out, at)
        at = _copy(BEFORE_INDEX, 0, len(BEFORE_INDEX), out, at)
        at = _write_number(index, out, at)
        at = _copy(BEFORE_SCORE, 0, len(BEFORE_SCORE), out, at)
        while scores[score_at] != COMMA and scores[score_at] != CLOSE_LIST:
            out[at], at, score_at = scores[score_at], at + 1, score_at + 1
        out[at], out[at + 1], at, score_at = CLOSE_OBJECT, COMMA, at + 2, score_at + 1
    end = max(at, 2)
    out[end - 1] = CLOSE_LIST
    return out[:end]


@kernel
def _string_starts(text: bytes, count: int) -> Ints:
    """Where each opens, and then where one more would."""
    starts, at = np.ones(count + 1, np.int64), 1
    for number in range(count):
        at += 1
        while text[at] != QUOTE:
            at += 2 if text[at] == BACKSLASH else 1
        starts[number + 1] = at = at + 2
    return starts


@leaf
def _copy(text: bytes, start: int, stop: int, out: Bytes, at: int) -> int:
    for offset in range(stop - start):
        out[np.uint64(at + offset)] = text[np.uint64(start + offset)]  # so not from the end
    return at + stop - start


@leaf
def _write_number(number: int, out: Bytes, at: int) -> int:
    digits, bound = 1, 10
    while number >= bound:
        digits, bound = digits + 1, bound * 10
    for back in range(digits):
        out[at + digits - 1 - back], number = ZERO + number % 10, number // 10
    return at + digits
