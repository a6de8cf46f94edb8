"""Writes live state as files that `train` and the bench read."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import orjson

from nextrank.bundle import Bundle
from nextrank.bundle.swapping import locked
from nextrank.data.options import Report
from nextrank.errors import ConfigError, DataError
from nextrank.live.catalog_file import read_catalog, with_served_catalog
from nextrank.live.export_rows import Row, StateRows, event_row, has_catalog
from nextrank.live.stores import STATE_NEEDED, open_store
from nextrank.live.stores.base import Log, StoreError
from nextrank.outcomes.attribution import WINDOW_S
from nextrank.outcomes.targets import Outcomes
from nextrank.schema.event_types import BY_NAME
from nextrank.schema.exports import IS_CATALOG, KINDS, SUMMARY, size_key
from nextrank.settings import Settings

FILES = (*(f"{kind}.jsonl" for kind in KINDS), SUMMARY)
WORK_PREFIX = ".export."
WINDOW_MINUTES = WINDOW_S // 60


def export(
    settings: Settings,
    out: Path,
    report: Report,
    window_minutes: float = WINDOW_MINUTES,
    target_types: Collection[str] = (),
    keeps_deleted: bool = False,
) -> Counter[str]:
    """Write the state that `settings` names, with its bundle and catalog, and return the counts.

    With `keeps_deleted`, an unlisted item that has events keeps the bundle's text and attributes.
    """
    if not (out / SUMMARY).exists() and (found := [f for f in FILES if (out / f).exists()]):
        raise DataError(f"{out / found[0]} is not from an earlier export. Choose another --out.")
    if settings.state is None:
        raise ConfigError(STATE_NEEDED)
    bundle = Bundle(settings.bundle) if settings.bundle else None
    if bundle and bundle.users is None:
        raise DataError(
            f"{bundle.path} has no users/, so its events cannot be exported. Run `export` without "
            "--bundle, and give `train --events` the original file beside the exported one."
        )
    types = target_types or (bundle.manifest.target_types if bundle else ())
    meanings = bundle.manifest.type_meanings() if bundle else BY_NAME
    try:
        file = read_catalog(with_served_catalog(settings, report), bundle, report)
        with closing(open_store(settings.state, create=False)) as store, _work_folder(out) as work:
            source = StateRows(store, bundle)
            outcomes = Outcomes(source.bodies(Log.RANKINGS), window_minutes * 60, types, meanings)
            contents = {
                "events": map(event_row, source.events(outcomes)),
                "users": source.profiles(),
                "items": source.items(file, keeps_deleted),
                "cases": chain(source.own_cases(), source.logged_cases(outcomes)),
                "rankings": source.rankings(outcomes),
            }
            counts = source.counts
            counts[IS_CATALOG] = int(has_catalog(bundle) if bundle else bool(file))
            for kind, rows in contents.items():  # in this order: the events fill in the outcomes
                counts[kind], counts[size_key(kind)] = _write(work / f"{kind}.jsonl", rows)
            (work / SUMMARY).write_bytes(orjson.dumps(counts, option=orjson.OPT_INDENT_2))
            for name in reversed(FILES):  # the summary first, so that a rerun knows its own files
                (work / name).replace(out / name)
    except StoreError as error:
        raise DataError(f"Cannot read the live state: {error.__cause__}") from error
    if counts["future_events"]:
        report(f"Left out {counts['future_events']:,} events that are dated in the future.")
    if bundle and bundle.manifest.holdout != "none" and source.users is bundle.users:
        report(
            f"{bundle.path} was trained with --holdout {bundle.manifest.holdout} by an earlier "
            "release, so this lacks the events that it held out. To get them back, run `export` "
            "and give `train --events` your original file too, this once."
        )
    return counts


@contextmanager
def _work_folder(out: Path) -> Iterator[Path]:
    """Yield an empty folder in `out`, having removed any that a killed export left there."""
    out.mkdir(parents=True, exist_ok=True)
    with locked(out / ".lock", f"Another `nextrank export` is writing {out}."):
        for abandoned in out.glob(f"{WORK_PREFIX}*/"):
            shutil.rmtree(abandoned)
        with tempfile.TemporaryDirectory(prefix=WORK_PREFIX, dir=out) as name:
            yield Path(name)


def _write(path: Path, rows: Iterable[Row]) -> tuple[int, int]:
    """Return how many rows and bytes it wrote."""
    count = 0
    with path.open("wb") as file:
        for row in rows:
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
            count += 1
    return count, path.stat().st_size
