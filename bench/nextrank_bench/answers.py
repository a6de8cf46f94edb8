"""From the service's reply to the fields of a record."""

from collections import defaultdict
from typing import Any

import orjson

from nextrank_bench.metrics import CUTOFF, Span
from nextrank_bench.plan import Job
from nextrank_bench.results import Row
from nextrank_bench.service import BackendInfo

NO_HISTORY = "no_history"


def read_answer(status: int, reason: str, content: bytes, job: Job, backend: BackendInfo) -> Row:
    usage: Row = {}
    try:
        body = orjson.loads(content)
        usage = _usage(body.get("usage") or {})  # a failure can be billed too
        if status != 200:
            return usage | {"error": str(body["code"]), "detail": str(body.get("detail"))[:300]}
        if (body.get("fallback") or {}).get("reason") == NO_HISTORY:
            body |= {"model": None, "warnings": [{"code": NO_HISTORY}]}
        elif body.get("fallback") or body["backend"] != backend.name:
            return usage | {"error": "fallback", "detail": f"{body['backend']} answered instead"}
        return usage | _placing(body["results"], job, backend) | _extras(body, backend)
    except (ValueError, LookupError, TypeError, AttributeError):
        if status != 200:
            return usage | {"error": f"http_{status}", "detail": reason}
        return usage | {"error": "bad_answer", "detail": "not a ranking of the candidates sent"}


def _placing(results: list[Row], job: Job, backend: BackendInfo) -> Row:
    sent, removed = len(job.sent.candidates), 0
    ranks: list[int | None]
    ties: list[Span | None] = []
    if sent:
        rank_of = {result["index"]: rank for rank, result in enumerate(results, 1)}
        removed = sent - len(results)
        if len(rank_of) < len(results) or not rank_of.keys() <= set(range(sent)):
            raise ValueError("candidates are invented or repeated")
        if removed and not job.cell.scenario:
            raise ValueError("candidates are missing")
        ranks = [rank_of.get(index) for index in job.sent.target_indices]
        if not job.cell.scenario:  # rules part equal scores
            ties = _ties(results, [rank for rank in ranks if rank], backend)
    else:
        rank_of = {result["id"]: rank for rank, result in enumerate(results[: job.cell.k], 1)}
        ranks = [rank_of.get(target) for target in job.case.targets]
    fields = {"removed": removed, "top": tuple(str(result["id"]) for result in results[:CUTOFF])}
    if len(ranks) == 1:
        return fields | {"rank": ranks[0], "tie": ties[0] if ties else None}
    return fields | {"ranks": tuple(ranks), "ties": tuple(ties) if any(ties) else ()}


def _ties(results: list[Row], ranks: list[int], backend: BackendInfo) -> list[Span | None]:
    by_score = defaultdict(list)
    for rank, result in enumerate(results, 1):
        by_score[result["score"]].append(rank)
    if backend.shortlist:  # otherwise, unscored candidates tie with each other
        by_score.pop(None, None)
    tied = (by_score[results[rank - 1]["score"]] for rank in ranks)
    return [(same[0], same[-1]) if len(same) > 1 else None for same in tied]


def _usage(usage: dict[str, Any]) -> Row:
    cost = usage.get("cost_usd")
    return {
        "input_tokens": int(usage.get("input_tokens") or 0),
        "output_tokens": int(usage.get("output_tokens") or 0),
        "cost_usd": None if cost is None else float(cost),
    }


def _extras(body: dict[str, Any], backend: BackendInfo) -> Row:
    timing = body.get("timing_ms") or {}
    model = body.get("model")
    return {
        "backend_ms": round(float(timing["backend"]), 3) if "backend" in timing else None,
        "retries_ms": round(float(timing.get("retries") or 0), 3),
        "model": None if model in (None, backend.model) else str(model),
        "warnings": tuple({str(warning["code"]): 0 for warning in body.get("warnings") or ()}),
    }
