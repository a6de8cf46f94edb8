"""`nextrank batch`."""

import json
import os
import sys
from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Option

from nextrank.cli.flags import with_flags
from nextrank.cli.options import BackendsFlag, BundleFlag, CatalogFlag, ConfigFlag, LlmFlag
from nextrank.data.options import ItemOptions, changed, names_in, to_stderr
from nextrank.errors import ConfigError, naming_missing_packages


@with_flags
def batch(
    *,
    out: Annotated[Path, Option(metavar="FILE", help="A .parquet, .csv or .jsonl file to write.")],
    cases: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Cases to rank.", show_default="recommend for every user"),
    ] = None,
    recommend: Annotated[
        bool, Option("--recommend", help="Retrieve for each case, which then needs no `retrieved`.")
    ] = False,
    bundle: BundleFlag = None,
    catalog: CatalogFlag = None,
    state: Annotated[
        str | None, Option(metavar="DIR|URL", help="Live state, which is only read.")
    ] = None,
    llm: LlmFlag = None,
    backends: BackendsFlag = None,
    config: ConfigFlag = None,
    backend: Annotated[str | None, Option(help="The backend to ask.")] = None,
    scenario: Annotated[str | None, Option(help="A scenario of the --config file.")] = None,
    rules: Annotated[str | None, Option(metavar="JSON", help="Rules, as in a request.")] = None,
    top_n: Annotated[int | None, Option(min=1, help="Results a list.", show_default="all")] = None,
    objective: Annotated[
        str | None, Option(metavar="value|ATTRIBUTE", help="Order by the chance times this.")
    ] = None,
    fields: Annotated[
        str | None, Option(metavar="NAME,...", help="Items' fields to write, such as title,price.")
    ] = None,
    retrieve: Annotated[
        int | None, Option(min=1, help="Candidates to retrieve.", show_default="200")
    ] = None,
    time: Annotated[
        str | None, Option(help="The moment, for a case without one.", show_default="now")
    ] = None,
    shard: Annotated[str, Option(metavar="I/N", help="Do part I of N, from 0.")] = "0/1",
    workers: Annotated[
        int | None, Option(min=1, help="Processes.", show_default="one a core; one with --llm")
    ] = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Name a row that fails, and go on without it.")
    ] = False,
    columns: ItemOptions,
) -> None:
    """Rank a file of cases, or recommend for every user, without a server."""
    with naming_missing_packages("batch"):
        from nextrank.batch import output, rows, run, worker
    from nextrank.live.catalog_file import with_served_catalog
    from nextrank.settings import load_settings

    started, part = perf_counter(), rows.Shard.parse(shard)
    files = {"bundle": bundle, "catalog": catalog, "state": state, "config": config}
    reading = {"catalog_columns": changed(columns, ItemOptions) or None}
    settings = load_settings({**files, **reading, "llm": llm, "backends": backends})
    settings = with_served_catalog(settings, to_stderr)
    asked = {
        "backend": backend,
        "scenario": scenario,
        "rules": _decoded(rules),
        "top_n": top_n,
        "objective": objective if objective in (None, "value") else {"attribute": objective},
        "fields": fields and list(names_in(fields)),
        "retrieve": retrieve,
        "time": time,
    }
    given = {name: value for name, value in asked.items() if value is not None}
    job = worker.BatchJob(
        settings, given, recommend or not cases, output.format_of(out), skip_bad_rows
    )
    job.template()
    if any(
        out.resolve() == path.resolve() for path in filter(None, [*(cases or ()), settings.catalog])
    ):
        raise ConfigError(f"--out would overwrite {out}, which this run reads.")
    chosen = rows.of_cases(cases, part) if cases else rows.of_users(settings, part)
    tally = run.run(job, chosen, out, workers or (1 if settings.llm else _cores()))

    for what, count in tally.notes.most_common():
        print(f"{what}: {count:,}. The first is {tally.examples[what]}", file=sys.stderr)
    skipped = f" Rows skipped: {tally.skipped:,}." if tally.skipped else ""
    print(f"Wrote {tally.answered:,} lists to {out} in {perf_counter() - started:.1f} s.{skipped}")


def _decoded(rules: str | None) -> object:
    try:
        return None if rules is None else json.loads(rules)
    except ValueError as error:
        example = """--rules '{"filter": {"in_stock": true}}'"""
        raise ConfigError(f"--rules is not JSON: {error}. Write {example}.") from None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
