"""The calls that the bench makes to the service."""

import time
from collections.abc import Sequence
from itertools import count
from urllib.parse import urlencode

import orjson
from pydantic import ValidationError

from nextrank.data.case_lines import id_in
from nextrank_bench.answers import NO_HISTORY, read_answer
from nextrank_bench.case_line import Case
from nextrank_bench.connection import API_KEYS, WRITE_KEYS, Connection, NoReplyError, Reply
from nextrank_bench.errors import BenchError
from nextrank_bench.plan import Job
from nextrank_bench.results import Row
from nextrank_bench.service import ServiceInfo

UNREACHABLE = "unreachable"
UNAUTHORIZED = "unauthorized"
KEY_HINT = f"the service wants an API key that it knows; put it first in {API_KEYS}"
WRITE_KEY_HINT = f"--live posts events, which needs a write key; put it first in {WRITE_KEYS}"
ATTEMPTS = 5
LONGEST_WAIT_S = 10


class Client:
    def __init__(self, url: str, timeout: float = 30) -> None:
        self._connection = Connection(url, timeout)
        self.url = self._connection.url
        self.service = self._describe()

    def close(self) -> None:
        self._connection.close()

    def rank(self, job: Job, by_user_id: bool) -> Row:
        """The fields of the job's record."""
        body = self._body(job, by_user_id)
        outcome = self._timed(job, body)
        if outcome.get("error") == NO_HISTORY:
            # New users are part of the traffic, so they count with what production gives them.
            outcome = self._timed(job, body | {"fallback": True})
        return outcome

    def post_events(self, events: Sequence[Row]) -> None:
        self._insist("events", {"events": events}, writes=True)

    def record_shown(self, case: Case) -> None:
        """Has the service log what the user was really shown, whichever backends ranked it."""
        shown = [id_in(item) for item in case.retrieved] if case.shown is None else case.shown
        if shown:
            body = _who(case) | {"candidates": shown, "backend": "passthrough", "record": True}
            self._insist("rerank", body if case.user_id else body | {"history": []})

    def items(self, ids: Sequence[str]) -> list[Row]:
        """What the catalog holds on those that it knows."""
        found: list[Row] = self._insist(f"items?{urlencode({'id': ids}, doseq=True)}")["items"]
        return found

    def _describe(self) -> ServiceInfo:
        try:
            reply = self._connection.send("backends")
        except NoReplyError as error:
            raise BenchError(
                f"cannot reach {self.url} ({error}); is `nextrank serve` there, and Ready?"
            ) from None
        if reply.status == 401:
            raise BenchError(KEY_HINT)
        try:
            return ServiceInfo.model_validate_json(reply.content)
        except ValidationError:
            raise BenchError(
                f"{self.url}/backends answered {reply.status} with no list of backends; "
                "--url is the root of a nextrank service"
            ) from None

    def _body(self, job: Job, by_user_id: bool) -> Row:
        case, cell = job.case, job.cell
        body: Row = {"backend": cell.backend, "order": cell.order, "fallback": False}
        body["cache"] = False
        if self.service.knows_time:
            body |= _who(case) | {"record": False}
        elif case.user_id:
            body["user_id"] = case.user_id
        if job.history is not None and not (by_user_id and case.user_id):
            body["history"] = job.history.newest(self.service.limits.get("max_history"))
        if cell.scenario:
            body["scenario"] = cell.scenario
        sent, body = job.sent.candidates, body | case.subject
        if sent and "item_id" in body:  # /rerank has no such field, and this asks it the same
            body["history"] = [body.pop("item_id")]
        return body | ({"candidates": sent} if sent else {"top_n": cell.k})

    def _timed(self, job: Job, body: Row) -> Row:
        content = orjson.dumps(body)
        start = time.perf_counter()
        try:
            reply = self._connection.send("rerank" if job.sent.candidates else "recommend", content)
        except NoReplyError as error:
            code = "timeout" if error.timed_out else UNREACHABLE
            return {"ms": _ms_since(start), "error": code, "detail": str(error)}
        took = {"ms": _ms_since(start)}
        if reply.status == 401:
            return took | {"error": UNAUTHORIZED, "detail": KEY_HINT}
        backend = self.service.backend(job.cell.backend)
        return took | read_answer(reply.status, reply.reason, reply.content, job, backend)

    def _insist(self, route: str, body: Row | None = None, *, writes: bool = False) -> Row:
        """For calls that the run cannot go on without."""
        content = None if body is None else orjson.dumps(body)
        for attempt in count(1):
            try:
                reply = self._connection.send(route, content, writes=writes)
            except NoReplyError as error:
                raise BenchError(self.lost(str(error))) from None
            if reply.status not in (429, 503) or attempt == ATTEMPTS:
                break
            wait = reply.retry_after or ""
            time.sleep(min(int(wait) if wait.isdecimal() else 1, LONGEST_WAIT_S))
        if reply.status in (401, 403):
            raise BenchError(WRITE_KEY_HINT if writes else KEY_HINT)
        return _accepted(reply, route.partition("?")[0])

    def lost(self, cause: str | None) -> str:
        return f"lost {self.url} ({cause}); run the same command to resume"


def _who(case: Case) -> Row:
    fields = {"user_id": case.user_id or None, "time": case.time, "context": case.context}
    return {name: value for name, value in fields.items() if value is not None}


def _accepted(reply: Reply, route: str) -> Row:
    try:
        body: Row = orjson.loads(reply.content)
        if reply.status == 200:
            return body
        detail = str(body["detail"])[:300]
    except (ValueError, LookupError, TypeError):
        detail = reply.reason
    raise BenchError(f"/{route} answered {reply.status}: {detail}")


def _ms_since(start: float) -> float:
    return round((time.perf_counter() - start) * 1000, 3)
