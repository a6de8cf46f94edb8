"""Sorts the backends of any number of runs into panels, pairing only what can be paired."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.analysis.panels import Entry, Panel, Setting
from nextrank_bench.results import Cell, Run
from nextrank_bench.settings import PROTOCOL_ORDER, Order


def _entries(runs: Sequence[Run], order: Order | None = None) -> Iterator[Entry]:
    """Backends that share a name get what differs between them in their label."""
    variants = defaultdict(set)
    for run in runs:
        for cases in run.summary.cases:
            for name in run.summary.settings.names:
                variants[cases.fingerprint, name].add(_variant(run, name))
    for run in runs:
        asked = run.summary.settings
        sent_as = order or asked.orders[0]
        for index, cases in enumerate(run.summary.cases):
            for name, scenario in asked.methods:
                others = zip(*variants[cases.fingerprint, name], strict=True)
                parts = zip(_variant(run, name), others, strict=True)
                notes = [part for part, every in parts if part and len(set(every)) > 1]
                if order is None and sent_as != PROTOCOL_ORDER[asked.protocol]:
                    notes.append(f"{sent_as} order")
                label = f"{name} ({', '.join(notes)})" if notes else name
                label += f" + {scenario}" if scenario else ""
                for k in asked.k:
                    yield Entry(run, Cell(index, name, k, sent_as, scenario=scenario), label)


def _variant(run: Run, name: str) -> tuple[str, ...]:
    events = run.summary.events_fingerprint
    live = "live" if run.summary.settings.live else ""
    return run.identity(name), live, f"events {events[:6]}" if events else ""


def _retriever_names(entries: Sequence[Entry]) -> dict[Setting, str]:
    """Different cases files or seeds under one name get what differs added to it."""
    settings = {entry.setting for entry in entries}
    names = {}
    for setting in settings:
        namesakes = [other for other in settings if other[:2] == setting[:2]]
        names[setting] = setting.retriever
        if any(other.fingerprint != setting.fingerprint for other in namesakes):
            names[setting] += f" [{setting.fingerprint[:6]}]"
        if any(other.seed != setting.seed for other in namesakes):
            names[setting] += f" [seed {setting.seed}]"
    return names


def panels_of(
    runs: Sequence[Run], order: Order | None = None, *, shuffled_only: bool = False
) -> list[Panel]:
    """One panel per choice of users. A run over more users joins the panels that it covers."""
    entries = list(_entries(runs, order))
    names = _retriever_names(entries)
    panels = []
    for (setting, _), same in grouped(entries, lambda e: (e.setting, e.cell.k)).items():
        group = _set_unfinished_apart(same)
        wanted = [e for e in group if e.run.summary.settings.shuffles or not shuffled_only]
        for users, first, sample in _samples(group):
            if any(entry.chosen.keys() == users for entry in wanted):
                panels.append(Panel(first, _covering(wanted, users), names[setting], sample))
    return sorted(panels, key=lambda panel: tuple(panel.key.values()))


def _set_unfinished_apart(group: list[Entry]) -> list[Entry]:
    """Or a run that stopped after three users would leave only three to every other run."""
    started = [entry for entry in group if entry.reached]
    if not started or len({entry.run for entry in group}) == 1:
        return group
    return [replace(e, cut_short=True) if e.reached != e.chosen else e for e in started]


def _samples(group: list[Entry]) -> Iterator[tuple[frozenset[str], Entry, str]]:
    """Each distinct set of users, with the entry that describes it most simply, and its name."""
    by_simplicity = sorted(group, key=lambda entry: len(entry.sample))
    taken: Counter[str] = Counter()
    for users, (first, *_) in grouped(by_simplicity, lambda e: frozenset(e.chosen)).items():
        taken[first.sample] += 1
        number = f" ({taken[first.sample]})" if taken[first.sample] > 1 else ""
        yield users, first, first.sample + number


def _covering(group: list[Entry], users: frozenset[str]) -> list[Entry]:
    """Of a backend that ran twice on these users, takes the run that answered more of them."""
    covering = [entry for entry in group if users <= entry.chosen.keys()]
    covering.sort(key=lambda entry: entry.run.summary.possibly_leaked)
    return [
        max(same, key=lambda entry: len(users & entry.answers.keys()))
        for same in grouped(covering, lambda entry: entry.label).values()
    ]
