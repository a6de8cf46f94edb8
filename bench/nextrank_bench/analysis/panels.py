"""A panel: methods that saw the same cases and the same candidate sets."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextrank_bench import stats
from nextrank_bench.analysis.outcomes import Outcome, controls, outcome_of
from nextrank_bench.metrics import Floats
from nextrank_bench.protocols import ranks_in_list
from nextrank_bench.results import CasesInfo, Cell, Record, Replayed, Row, Run
from nextrank_bench.settings import SIMPLE_RULES, Protocol


class Setting(NamedTuple):
    """Within one, a case and a K mean one candidate list."""

    dataset: str
    retriever: str
    fingerprint: str
    protocol: Protocol
    seed: int


@dataclass(frozen=True)
class Entry:
    """One backend's requests at one K, from one run."""

    run: Run
    cell: Cell
    label: str
    cut_short: bool = False  # it stands for the cases that its run reached, and no others

    @property
    def cases(self) -> CasesInfo:
        return self.run.summary.cases[self.cell.cases]

    @property
    def kind(self) -> str:
        if self.cell.scenario:
            return "scenario"
        backend = self.run.summary.service.backend(self.cell.backend)
        if (backend.type or backend.name) == "passthrough" and not backend.shortlist:
            return "control"  # it returns the order that it is sent
        return "rule" if backend.type in SIMPLE_RULES else "model"

    @property
    def setting(self) -> Setting:
        cases, asked = self.cases, self.run.summary.settings
        return Setting(
            cases.dataset, cases.retriever, cases.fingerprint, asked.protocol, asked.seed
        )

    @property
    def peers(self) -> list[str]:
        """The other retrievers under which its users had to be eligible."""
        same_data = [c for c in self.run.summary.cases if c.dataset == self.cases.dataset]
        return [cases.retriever for cases in same_data if cases is not self.cases]

    @cached_property
    def sample(self) -> str:
        """Says how its users were narrowed from all those eligible, if they were."""
        parts = [f"users shared with {' and '.join(self.peers)}"] if self.peers else []
        cap = self.run.summary.settings.users
        largest = self.run.chosen(self.cell.cases, max(self.run.summary.settings.k))
        if cap == len({case.cluster for case in largest.values()}):
            parts.append(f"up to {cap:,} users")
        return ", ".join(parts + ["unfinished run"] * self.cut_short)

    @cached_property
    def chosen(self) -> dict[str, Replayed]:
        return self.reached if self.cut_short else self.run.chosen(self.cell.cases, self.cell.k)

    @cached_property
    def reached(self) -> dict[str, Replayed]:
        """The cases that were sent to every method of its run."""
        sent = [
            self.run.records.get(self.cell._replace(backend=name, scenario=scenario), {})
            for name, scenario in self.run.summary.settings.methods
        ]
        planned = self.run.chosen(self.cell.cases, self.cell.k)
        return {key: case for key, case in planned.items() if all(key in s for s in sent)}

    @cached_property
    def answers(self) -> dict[str, Record]:
        return self.run.answers(self.cell)


@dataclass
class Panel:
    first: Entry  # whose choice of users this is
    entries: list[Entry]
    retriever: str  # its name, told apart from others of that name
    sample: str

    @cached_property
    def key(self) -> Row:
        """The columns that every row about this panel starts with."""
        return {
            "dataset": self.first.setting.dataset,
            "retriever": self.retriever,
            "protocol": self.first.setting.protocol,
            "sample": self.sample,
            "k": self.first.cell.k,
        }

    @cached_property
    def compared(self) -> list[Entry]:
        """A backend with no answer at all would leave no users to compare the others on."""
        return [e for e in self.entries if not e.answers.keys().isdisjoint(self.first.chosen)]

    @cached_property
    def cases(self) -> list[Replayed]:
        """Those on which every backend succeeded."""
        chosen = sorted(self.first.chosen.items())
        return [case for key, case in chosen if all(key in e.answers for e in self.compared)]

    @cached_property
    def users(self) -> stats.Ints:
        """A number for each case's user."""
        return np.unique([case.cluster for case in self.cases], return_inverse=True)[1]

    @cached_property
    def size(self) -> Row:
        return {"users": len(np.unique(self.users)), "cases": len(self.cases)}

    def records(self, entry: Entry) -> list[Record]:
        return [entry.answers[case.key] for case in self.cases if case.key in entry.answers]

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        """By label: the controls, then the backends that are compared."""
        protocol, k = self.first.setting.protocol, self.first.cell.k
        sizes = [min(case.retrieved, k) for case in self.cases]
        if protocol == "catalog":  # a backend may offer any item, so every target counts
            within = [
                tuple(r if (r := t.retriever_rank) and r <= k else None for t in case.targets)
                for case in self.cases
            ]
            found = {"retriever": Outcome(within)}
        else:
            ranks = [ranks_in_list(c.retriever_ranks, c.retrieved, protocol, k) for c in self.cases]
            found = controls(ranks, sizes)
        listed = None if protocol == "catalog" else sizes
        return found | {e.label: outcome_of(self.records(e), listed) for e in self.compared}

    def ndcg(self, label: str) -> Floats:
        return self.outcomes[label].returned.ndcg_at_10

    @cached_property
    def resampled(self) -> dict[str, Floats]:
        """Each method's NDCG@10 over the same bootstrap resamples. One user gives no interval."""
        if self.size["users"] < 2:
            return {label: np.empty(0) for label in self.outcomes}
        means = stats.bootstrap_means(self._columns(), self.users)
        return dict(zip(self.outcomes, means.T, strict=True))

    @cached_property
    def flipped(self) -> dict[str, Floats]:
        sums = stats.sign_flipped(self._columns(), self.users)
        return dict(zip(self.outcomes, sums.T, strict=True))

    def difference(self, label: str, reference: str) -> Row:
        return {
            "difference": float((self.ndcg(label) - self.ndcg(reference)).mean()),
            "difference_ci": stats.interval(self.resampled[label] - self.resampled[reference]),
        }

    def _columns(self) -> Floats:
        return np.column_stack([self.ndcg(label) for label in self.outcomes])
