"""Answers a chunk of cases with the engine that serves HTTP."""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from nextrank.batch.output import Answered, Rendered, render
from nextrank.data.cases import CaseParser
from nextrank.engine.answer import Spent
from nextrank.engine.loading import load_engine, tune_process
from nextrank.engine.parsing import RequestParser
from nextrank.engine.request import Request
from nextrank.engine.retrieving import rulebook
from nextrank.errors import DataError, NextrankError, RequestError
from nextrank.schema.columns import Entries
from nextrank.settings import Settings


class Row(NamedTuple):
    number: int  # from 1, among the cases or the users of all shards
    place: str  # for messages
    record: Any  # a decoded case


@dataclass(frozen=True)
class BatchJob:
    settings: Settings
    fields: dict[str, Any]  # request fields that apply to every case
    recommend: bool
    file_format: str
    skip_bad_rows: bool

    def template(self) -> Request:
        """Return the request that every case starts from. Raise RequestError for a bad field."""
        body = json.dumps(self.fields | {"record": False}).encode()
        request = RequestParser(self.settings).parse(body, "/recommend")
        return request if self.recommend else replace(request, retrieve=0)


@dataclass
class Tally:
    answered: int = 0
    skipped: int = 0
    notes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)  # each note's first case

    def note(self, what: str, example: str) -> None:
        self.notes[what] += 1
        self.examples.setdefault(what, example)

    def add(self, later: "Tally") -> None:
        self.answered += later.answered
        self.skipped += later.skipped
        self.notes += later.notes
        self.examples = later.examples | self.examples


class Done(NamedTuple):
    output: Rendered
    tally: Tally
    problems: list[str]


class BatchWorker:
    def __init__(self, job: BatchJob) -> None:
        self._job, self._template = job, job.template()
        self._engine = load_engine(job.settings, follow=False)
        # An unknown scenario or backend is no row's fault, so it is refused here.
        scenario, backend = self._template.scenario, self._template.backend
        self._engine.served(self._engine.scenarios.route(scenario, backend, None).backend)
        self._parser = CaseParser()
        self._loop = asyncio.new_event_loop()
        rulebook(self._engine.resources).check(self._template.rules)
        tune_process()

    def answer(self, rows: list[Row]) -> Done:
        return self._loop.run_until_complete(self._answer(rows))

    def close(self) -> None:
        self._loop.run_until_complete(self._engine.close())
        self._loop.close()

    async def _answer(self, rows: list[Row]) -> Done:
        answers, tally, problems = [], Tally(), []
        for row in rows:
            try:
                answers.append(answered := await self._answer_one(row))
            except DataError as error:
                if not self._job.skip_bad_rows:
                    raise DataError(f"{error} --skip-bad-rows leaves such rows out.") from None
                problems.append(str(error))
                continue
            for warning in answered.answer.warnings:
                tally.note(warning.code, f"{row.place}: {warning.message}")
            if not answered.answer.ids:
                tally.note("no results", row.place)
        tally.answered, tally.skipped = len(answers), len(problems)
        return Done(render(answers, self._job.file_format, self._template.fields), tally, problems)

    async def _answer_one(self, row: Row) -> Answered:
        record, template = row.record, self._template
        if self._job.recommend and isinstance(record, dict):
            record = record | {"retrieved": []}
        case = self._parser.parse(record, row.place)
        request = replace(
            template,
            history=None if case.history is None else Entries.of(case.history),
            candidates=Entries.of(case.retrieved),
            user_id=case.user_id,
            anonymous_id=case.anonymous_id,
            time=template.time if case.time is None else case.time,
            context=case.context,
            **case.subject._asdict(),
        )
        try:
            self._check(request)
            answer = await self._engine.rerank(request, spent := Spent())
        except NextrankError as error:
            raise DataError(f"{row.place}: {error}") from None
        return Answered(row.number, case.user_id, answer, spent)

    def _check(self, request: Request) -> None:
        """Make the checks that the service makes while it parses a body."""
        settings = self._job.settings
        has_user = request.user_id is not None or request.anonymous_id is not None
        if request.history is None and not (has_user or any(request.subject)):
            raise RequestError(
                "it needs a `history` or a `user_id`, or else a subject such as `cart`."
            )
        for name, entries, limit in (
            ("history", request.history or (), settings.max_history),
            ("retrieved", request.candidates, settings.max_candidates),
        ):
            if len(entries) > limit:
                raise RequestError(f"`{name}` has more than the limit of {limit} items.")
