"""Turns settings and cases into the requests of a run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from nextrank.data.case_lines import id_in
from nextrank_bench.case_line import Case
from nextrank_bench.cases import CaseFile
from nextrank_bench.errors import BenchError
from nextrank_bench.list_source import bundle_retriever, list_source
from nextrank_bench.metrics import CUTOFF
from nextrank_bench.past import History, Past, share_new
from nextrank_bench.protocols import Presentation, choose_cases, coverage, present
from nextrank_bench.results import CasesInfo, Cell, Replayed, Run
from nextrank_bench.settings import RunSettings

if TYPE_CHECKING:
    from nextrank_bench.events import Events


class Job(NamedTuple):
    cell: Cell
    case: Case
    history: History | None
    sent: Presentation


class Plan:
    def __init__(
        self, settings: RunSettings, files: Sequence[CaseFile], events: "Events | None"
    ) -> None:
        self.settings, self.files, self.events = settings, files, events
        self.pasts = [Past(file, events) for file in files]
        self.chosen = {
            (index, k): choose_cases(file, files, settings, k)
            for index, file in enumerate(files)
            for k in settings.k
        }
        self._check()

    def describe(self) -> tuple[list[CasesInfo], list[Replayed]]:
        """Each file, and each case that will be sent."""
        sizes: dict[tuple[int, str], list[int]] = defaultdict(list)
        for (index, k), cases in self.chosen.items():
            for case in cases:
                sizes[index, case.key].append(k)
        infos, replayed = [], []
        for index, (file, past) in enumerate(zip(self.files, self.pasts, strict=True)):
            every = [_facts(case, past, index, sizes[index, case.key]) for case in file.cases]
            infos.append(self._info(file, past, every))
            replayed += [case for case in every if case.k]
        return infos, replayed

    def size(self) -> int:
        return sum(len(cases) * len(self._cells(*key)) for key, cases in self.chosen.items())

    def pending(self, run: Run) -> Iterator[Job]:
        """Case by case, so that a run cut short has compared its backends on the same cases."""
        cells = {key: self._cells(*key) for key in self.chosen}
        done = {cell: run.answers(cell) for same in cells.values() for cell in same}
        turns = [
            (key, case)
            for turn in zip_longest(*self.chosen.values())
            for key, case in zip(self.chosen, turn, strict=True)
            if case is not None
        ]
        if self.settings.live:
            turns.sort(key=lambda turn: (turn[1].time, turn[1].key))
        for key, case in turns:
            yield from self._jobs(case, [c for c in cells[key] if case.key not in done[c]])

    def _jobs(self, case: Case, cells: list[Cell]) -> Iterator[Job]:
        sent: dict[int, Presentation] = {}
        history = self.pasts[cells[0].cases].history(case) if cells else None
        for cell in cells:
            if cell.shuffle not in sent:
                sent[cell.shuffle] = present(
                    case, self.settings.protocol, cell.k, self.settings.seed, cell.shuffle
                )
            yield Job(cell, case, history, sent[cell.shuffle])

    def _cells(self, index: int, k: int) -> list[Cell]:
        variants = [(shuffle, False) for shuffle in range(self.settings.shuffles + 1)]
        if self.settings.shuffles:
            variants.append((0, True))
        return [
            Cell(index, backend, k, order, shuffle, rerun, scenario)
            for order, (shuffle, rerun), (backend, scenario) in product(
                self.settings.orders, variants, self.settings.methods
            )
        ]

    def _info(self, file: CaseFile, past: Past, cases: list[Replayed]) -> CasesInfo:
        targets = [target for case in cases for target in case.targets]
        return CasesInfo(
            **dict(file.source),
            fingerprint=file.fingerprint,
            users=len({case.cluster for case in cases}),
            cases=len(cases),
            repeat_targets=sum(case.repeat for case in cases),
            without_target=sum(not case.targets for case in cases),
            without_events=sum(
                facts.history_length == 0 and case.history is None
                for case, facts in zip(file.cases, cases, strict=True)
            ),
            unknown_histories=sum(case.history_length is None for case in cases),
            partly_shown=sum(case.shown is not None for case in file.cases),
            targets=len(targets),
            targets_not_retrieved=sum(target.retriever_rank is None for target in targets),
            popularity_source=past.popularity_source,
            coverage={k: coverage(file, self.settings.protocol, k) for k in self.settings.k},
            list_source=list_source(file),
            bundle_retriever=bundle_retriever(file),
        )

    def _check(self) -> None:
        names = [(file.source.dataset, file.source.retriever) for file in self.files]
        if len(set(names)) < len(names):
            raise BenchError("two cases files have the same names; give a --retriever for each")
        for index, file in enumerate(self.files):
            if any(self.chosen[index, k] for k in self.settings.k):
                continue
            if coverage(file, self.settings.protocol, max(self.settings.k)):
                raise BenchError(
                    f"no user is eligible, with the same history and target, in all the cases "
                    f"files of {file.source.dataset}; if they are different data sets, "
                    "give a --dataset for each"
                )
            raise BenchError(f"{file.source.file}: {_why_none(file)}")


def _facts(case: Case, past: Past, index: int, sizes: list[int]) -> Replayed:
    history = past.history(case)
    return Replayed(
        cases=index,
        user=case.user_id,
        case=None if case.key == case.user_id else case.key,
        line=case.line,
        time=case.time,
        k=tuple(sizes),
        question=case.question,
        history_length=None if history is None else history.length,
        targets=past.targets(case, history),
        retrieved=len(case.retrieved),
        new_to_user=share_new([id_in(item) for item in case.retrieved[:CUTOFF]], history),
    )


def _why_none(file: CaseFile) -> str:
    if not any(case.targets for case in file.cases):
        return "no case has a target, so there is nothing to measure"
    items = (item for case in file.cases for item in case.retrieved if isinstance(item, dict))
    if unnamed := next((item for item in items if "id" not in item), None):
        advice = f"items with the keys {list(unnamed)[:10]} go by their titles, as none is `id`"
    else:
        advice = "check the ids, or try a larger --k"
    return (
        "no user's target is among the candidates retrieved, so there is nothing to rerank; "
        + advice
    )
