"""Reads everything that training is given."""

from collections.abc import Mapping, Sequence

from nextrank.data.cases import read_cases
from nextrank.data.columns import EmptyError, counted, listed, places_of, plain_name
from nextrank.data.events import read_events
from nextrank.data.filters import types_named
from nextrank.data.formats import as_sources, label_of
from nextrank.data.items import TEXT_ATTRIBUTES, read_items
from nextrank.data.joins import join_cases, join_items
from nextrank.data.options import Names, ReadOptions, Report, Source, names_in, to_stderr
from nextrank.errors import DataError
from nextrank.schema.cases import Case
from nextrank.schema.events import EventLog
from nextrank.schema.items import ItemData
from nextrank.schema.sources import Sources

_DEFAULTS = ReadOptions()


def read_sources(
    events: Source | Sequence[Source],
    items: Source | None = None,
    cases: Source | Sequence[Source] | None = (),
    options: ReadOptions = _DEFAULTS,
    report: Report = to_stderr,
) -> Sources:
    """Each is a path or a pandas or polars frame. Events and cases may be a list of those."""
    log = read_events(events, options, report)
    catalog = {} if items is None else _catalog(items, log, options, report)
    attributes_named(options.attributes, catalog)
    files = [] if cases is None else as_sources(cases)
    return Sources(log, catalog, _cases(files, log, catalog, report) if files else [])


def _catalog(
    items: Source, log: EventLog, options: ReadOptions, report: Report
) -> dict[str, ItemData]:
    try:
        catalog = read_items(items, options, report, log.item_ids)
    except EmptyError:  # as a nightly export may be
        report(f"{label_of(items)}: has no rows, so items are known by their id alone")
        return {}
    for note in join_items(log, catalog):
        report(note)
    return catalog


def _cases(
    files: list[Source], log: EventLog, catalog: Mapping[str, ItemData], report: Report
) -> list[Case]:
    cases, label = read_cases(files, report), label_of(files)
    if not any(case.targets for case in cases):
        report(f"{label}: no case has a target, so only the events are learned from")
        return []
    report(f"{label}: reading {counted(len(cases), 'case')}")
    for note in join_cases(log, catalog, cases):
        report(note)
    if not any(item in case.targets for case in cases for item in case.ids()):
        raise DataError(
            f"{label}: no case has one of its targets in retrieved, so there is nothing to learn "
            "from. Check that both fields hold the same kind of id."
        )
    return cases


def attributes_named(asked: Names, items: Mapping[str, ItemData]) -> tuple[str, ...]:
    """`--attributes`, spelt as the catalog spells them."""
    if not names_in(asked):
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
