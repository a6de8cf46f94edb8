"""Reads everything that training is given."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from nextrank.data.cases import read_cases
from nextrank.data.columns import NONE, EmptyError, counted, listed, places_of, plain_name
from nextrank.data.events import read_events
from nextrank.data.filters import types_named
from nextrank.data.formats import as_sources, label_of
from nextrank.data.items import TEXT_ATTRIBUTES, read_items
from nextrank.data.joins import join_cases, join_items
from nextrank.data.options import Names, ReadOptions, Report, Source, names_in, to_stderr
from nextrank.errors import DataError
from nextrank.schema.cases import Case
from nextrank.schema.events import EventLog
from nextrank.schema.exports import is_exported
from nextrank.schema.items import ItemData
from nextrank.schema.sources import Sources

_DEFAULTS = ReadOptions()


def read_sources(
    events: Source | Sequence[Source],
    items: Source | None = None,
    cases: Source | Sequence[Source] | None = (),
    options: ReadOptions = _DEFAULTS,
    report: Report = to_stderr,
    also_keep: Sequence[str] = (),
) -> Sources:
    """Each is a path or a pandas or polars frame. Events and cases may be a list of those.

    `also_keep` names attributes to read like those in `options`, but only if the items have them.
    """
    log = read_events(events, options, report)
    wanted = replace(options, attributes=[*names_in(options.attributes), *also_keep])
    catalog = {} if items is None else _catalog(items, log, wanted, report)
    attributes_named(options.attributes, catalog)
    files = [] if cases is None else as_sources(cases)
    return Sources(log, catalog, _cases(files, log, catalog, report) if files else [])


def _catalog(
    items: Source, log: EventLog, options: ReadOptions, report: Report
) -> dict[str, ItemData]:
    try:
        catalog = read_items(items, options, report, log.item_ids)
    except EmptyError:
        catalog = {}
    if not catalog:  # as a nightly export may be
        report(f"{label_of(items)}: has no rows, so items are known by their id alone")
        return {}
    for note in join_items(log, catalog):
        report(note)
    return catalog


def _cases(
    files: list[Source], log: EventLog, catalog: Mapping[str, ItemData], report: Report
) -> list[Case]:
    cases, label = _each_once(files, report), label_of(files)
    if not any(case.targets for case in cases):
        report(f"{label}: no case has a target, so only the events are learned from")
        return [case for case in cases if case.is_logged]  # they still tell what is asked
    report(f"{label}: reading {counted(len(cases), 'case')}")
    for note in join_cases(log, catalog, cases):
        report(note)
    own = [case for case in cases if case.targets and not case.is_logged]
    if own and not any(item in case.targets for case in own for item in case.ids()):
        raise DataError(
            f"{label}: no case has one of its targets in retrieved, so there is nothing to learn "
            "from. Check that both fields hold the same kind of id."
        )
    return cases


def _each_once(files: list[Source], report: Report) -> list[Case]:
    """Read the files. An export repeats its bundle's own cases, which may be given again too."""

    def key(case: Case) -> Hashable:
        return case.user_id, case.time, tuple(case.ids()), tuple(case.targets)

    given = read_cases([file for file in files if not is_exported(file, "cases")], report)
    exported = read_cases([file for file in files if is_exported(file, "cases")], report)
    known = set(map(key, given)) if exported else set()
    return [case for case in exported if not known or key(case) not in known] + given


def attributes_named(asked: Names, items: Mapping[str, ItemData]) -> tuple[str, ...]:
    """`--attributes`, spelt as the catalog spells them."""
    if names_in(asked) in ((), (NONE,)):
        return ()
    present = list(dict.fromkeys(name for item in items.values() for name in item.attributes))
    present += [f for f in TEXT_ATTRIBUTES if any(getattr(i.text, f) for i in items.values())]
    found = []
    for name in names_in(asked):
        places = [] if name.isdecimal() and name not in present else places_of(name, present)
        if not places and "categories" in present and plain_name(name) in ("category", "genres"):
            places = [present.index("categories")]
        if not places:
            has = f"the items have {listed(present)}" if items else "there is no --items file"
            raise DataError(f"--attributes names {name!r}, but {has}.")
        found.append(present[places[0]])
    return tuple(dict.fromkeys(found))


def target_types_named(asked: Names, log: EventLog) -> tuple[str, ...]:
    """`--target-types`, spelt as the log spells them."""
    meant, absent = types_named(names_in(asked), log.type_names)
    if absent:
        has = f"the types {listed(log.type_names)}" if log.type_names else "no --event-column"
        raise DataError(f"--target-types names {listed(absent)}, but the events have {has}.")
    return tuple(meant)
