"""Reads everything that training is given."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from nextrank.data.amounts import with_catalog_prices
from nextrank.data.cases import read_cases
from nextrank.data.columns import NONE, EmptyError, listed, places_of
from nextrank.data.events import read_events_and_traits
from nextrank.data.filters import types_named
from nextrank.data.formats import as_sources, label_of
from nextrank.data.items import TEXT_ATTRIBUTES, read_items
from nextrank.data.joins import join_cases, join_items
from nextrank.data.options import Names, ReadOptions, Report, Source, names_in, to_stderr
from nextrank.data.people import as_login_rows, logins_of
from nextrank.data.segment import SegmentReader
from nextrank.data.users import attributes_by_key, read_users
from nextrank.errors import DataError
from nextrank.schema.baskets import MICROSECOND
from nextrank.schema.cases import Case
from nextrank.schema.events import EventLog
from nextrank.schema.exports import IS_CATALOG, UNLISTED, is_exported, summary_of
from nextrank.schema.items import Attributes, ItemData
from nextrank.schema.sources import Sources
from nextrank.schema.spelling import plain_name
from nextrank.schema.writes import Profile
from nextrank.text.messages import counted

_DEFAULTS = ReadOptions()


def read_sources(
    events: Source | Sequence[Source],
    items: Source | None = None,
    cases: Source | Sequence[Source] | None = (),
    options: ReadOptions = _DEFAULTS,
    report: Report = to_stderr,
    also_keep: Sequence[str] = (),
    users: Source | None = None,
) -> Sources:
    """Each is a path or a pandas or polars frame. Events and cases may be a list of those.

    `also_keep` names attributes to read like those in `options`, but only if the items have them.
    """
    log, profiles = read_events_and_traits(events, options, report)
    if users is not None:
        log, listed_users = _users(users, log, options, report)
        profiles += listed_users
    by_key = attributes_by_key(profiles)
    user_attributes_named(options.user_attributes, by_key)
    wanted = replace(options, attributes=[*names_in(options.attributes), *also_keep])
    catalog = {} if items is None else _catalog(items, log, wanted, report)
    attributes_named(options.attributes, catalog)
    files = [] if cases is None else as_sources(cases)
    lists = _cases(files, log, catalog, report) if files else []
    listed_ids = _take_listed(catalog) if _is_catalog(items, catalog) else None
    return Sources(with_catalog_prices(log, catalog), catalog, lists, (), by_key, listed_ids)


def _users(
    users: Source, log: EventLog, options: ReadOptions, report: Report
) -> tuple[EventLog, list[Profile]]:
    """Add the file's logins to the log. One without a time comes after all of the events."""
    end = 0.0 if log.times is None else float(log.times.max()) + MICROSECOND
    try:
        profiles = read_users(users, options, end, report)
    except EmptyError:
        report(f"{label_of(users)}: has no rows")
        return log, []
    if not is_exported(users, "users"):
        known = {*log.user_ids, *(login.user_id for login in log.logins)}
        if profiles and not any(each.key in known or each.anonymous_id for each in profiles):
            raise DataError(
                f"No user of the events file is in the users file: one has ids such as "
                f"{log.user_ids[-1]!r}, the other such as {profiles[0].key!r}. Name the right "
                "columns with --user-column and --users-id-column."
            )
    logins = {*log.logins, *as_login_rows([logins_of(profiles)])}
    return replace(log, logins=sorted(logins)), profiles


def _is_catalog(items: Source, catalog: Mapping[str, ItemData]) -> bool:
    """Say whether the items are all that is on offer. An export's may be only some posted ones."""
    return bool(catalog) and bool(summary_of(items, "items").get(IS_CATALOG, True))


def _take_listed(catalog: dict[str, ItemData]) -> frozenset[str]:
    """Return the ids that are on offer, and take the mark off the others."""
    unlisted = [key for key, item in catalog.items() if UNLISTED in item.attributes]
    for key in unlisted:
        attributes = {name: v for name, v in catalog[key].attributes.items() if name != UNLISTED}
        catalog[key] = catalog[key]._replace(attributes=attributes)
    return frozenset(catalog).difference(unlisted)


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


def user_attributes_named(asked: Names, users: Mapping[str, Attributes]) -> tuple[str, ...]:
    """Return `--user-attributes`, spelt as the users' file spells them."""
    if names_in(asked) in ((), (NONE,)):
        return ()
    present = list(dict.fromkeys(name for attributes in users.values() for name in attributes))
    found = []
    for name in names_in(asked):
        if not (places := [] if name.isdecimal() else places_of(name, present)):
            has = f"the users have {listed(present)}" if users else "there is no --users file"
            raise DataError(f"--user-attributes names {name!r}, but {has}.")
        found.append(present[places[0]])
    return tuple(dict.fromkeys(found))


def target_types_named(asked: Names, log: EventLog) -> tuple[str, ...]:
    """Return `--target-types` as the log spells them, which for Segment's events is their type."""
    meant, absent = types_named(names_in(asked), log.type_names)
    mapped, absent = types_named(
        [SegmentReader({}).type_of(n) or n for n in absent], log.type_names
    )
    meant = sorted({*meant, *mapped})
    if absent:
        has = f"the types {listed(log.type_names)}" if log.type_names else "no --event-column"
        raise DataError(f"--target-types names {listed(absent)}, but the events have {has}.")
    return tuple(meant)
