"""One run from start to summary, new or resumed."""

from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from nextrank_bench import store
from nextrank_bench.analysis.summary import summarise
from nextrank_bench.cases import CaseFile, read_cases
from nextrank_bench.client import Client
from nextrank_bench.defaults import settle
from nextrank_bench.errors import BenchError
from nextrank_bench.leaks import find_leak
from nextrank_bench.live import check_live
from nextrank_bench.plan import Plan
from nextrank_bench.replay import Replay
from nextrank_bench.results import Run, Summary
from nextrank_bench.settings import CasesSource, RunSettings

# The other settings change no result, so a resumed run may choose them afresh.
FIXED_SETTINGS = (
    *("protocol", "k", "orders", "shuffles", "users", "seed", "concurrency"),
    *("scenarios", "live"),
)


def execute(
    asked: RunSettings, folder: Path, read: Callable[[CasesSource, bool], CaseFile] = read_cases
) -> Run:
    files = [read(source, asked.protocol != "catalog") for source in asked.cases]
    with closing(Client(asked.url, asked.timeout)) as client:
        settings = settle(asked, files, client.service).model_copy(update={"url": client.url})
        resumed = (folder / store.SUMMARY).exists()
        if resumed:  # with the comparison that it began with, whatever the service offers now
            settings.baselines = store.read_summary(folder).settings.baselines
        if settings.live:
            check_live(files[0], client.service, resumed)
        plan = _plan(settings, files)
        run = _new_run(folder, plan, client)
        with store.claim(folder):
            if (folder / store.SUMMARY).exists():
                run = _resume(store.read_run(folder), run)
            store.begin(run)
            with store.open_log(folder) as log:
                replay = Replay(run, plan, client, log)
                run.summary.status = replay.go()
            store.finish(run, summarise(run))
    if replay.error:
        raise replay.error
    return run


def _plan(settings: RunSettings, files: list[CaseFile]) -> Plan:
    if not settings.events:
        return Plan(settings, files, None)
    from nextrank_bench.events import read_events  # polars is slow to load

    return Plan(settings, files, read_events(settings.events, settings.event_flags))


def _new_run(folder: Path, plan: Plan, client: Client) -> Run:
    leak = find_leak(plan.files, client.service, plan.settings.live)
    cases, replayed = plan.describe()
    summary = Summary(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=plan.settings,
        service=client.service,
        possibly_leaked=leak is not None,
        leak=leak,
        events_fingerprint=plan.events.fingerprint if plan.events else None,
        cases=cases,
    )
    return Run(folder, summary, replayed)


def _resume(earlier: Run, now: Run) -> Run:
    if changes := list(_changes(earlier.summary, now.summary)):
        raise BenchError(
            f"{now.folder} holds a different run ({'; '.join(changes)}). "
            "Restore that to resume it, or choose another --out; `report` merges folders."
        )
    now.summary.started = earlier.summary.started
    if earlier.summary.leak:  # the answers so far stay
        now.summary.possibly_leaked, now.summary.leak = True, earlier.summary.leak
    earlier.summary, earlier.replayed = now.summary, now.replayed
    return earlier


def _changes(before: Summary, now: Summary) -> Iterator[str]:
    old, new = _fixed(before), _fixed(now)
    for name in old:
        if name in new and old[name] != new[name]:
            yield f"{name} was {old[name]}, and is now {new[name]}"


def _fixed(summary: Summary) -> dict[str, object]:
    settings, service = summary.settings, summary.service
    bundle = service.bundle or {}
    return {
        **{name: getattr(settings, name) for name in FIXED_SETTINGS},
        "backends": sorted(settings.backends),
        "cases": [f"{c.dataset}/{c.retriever} {c.fingerprint}" for c in summary.cases],
        "events": summary.events_fingerprint,
        "the bundle": [bundle.get("version"), bundle.get("fingerprint")],
        **{
            f"the model of {name}": service.identity(name) if name in service.names else "off"
            for name in settings.names
        },
    }
