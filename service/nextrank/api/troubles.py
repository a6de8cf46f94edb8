"""Says in plain words what is wrong with a running service, for the console."""

from collections.abc import Iterator, Mapping
from time import time as now

from nextrank.api.outcome_schemas import Trouble, TroubleList
from nextrank.bundle import Bundle
from nextrank.engine.engine import Engine
from nextrank.live.progress import read_progress
from nextrank.live.sheets import read_sheet
from nextrank.live.state import Live
from nextrank.live.stores.base import Log, StoreError
from nextrank.outcomes.sums import DAY_S, HOUR_S, Sheet, day_of, day_sheet
from nextrank.text.messages import counted
from nextrank.training.retraining.records import read_runs

STALE_DAYS = 7
SILENT_HOURS = 12  # which is longer than a night
RANKINGS_THAT_EXPECT_AN_EVENT = 200  # with so many since the last event, an hour is enough
FEWEST_EVENTS = 20
NAMED_SHARE, FAILED_SHARE = 0.5, 0.05
BEHIND_S, BEHIND_BYTES = 60, 10**6

Found = Iterator[tuple[str, str]]  # codes and messages


def find_troubles(engine: Engine, broken_scenarios: Mapping[str, str]) -> TroubleList:
    """It reads files and the store, so it is not for the event loop."""
    live, status = engine.live, engine.live.status
    found = [*_of_the_state(live), *_of_the_model(engine.resources.bundle)]
    found += [
        ("scenario_broken", f"The default backend serves the scenario {name}, since {why}")
        for name, why in broken_scenarios.items()
    ]
    # While the store is down, nobody should be told that they have sent nothing.
    heads = status.heads if status else dict.fromkeys(Log, live.is_on)
    return TroubleList(
        problems=[Trouble(code=code, message=message) for code, message in found],
        has_rankings=bool(heads[Log.RANKINGS]),
        has_events=bool(heads[Log.EVENTS]),
    )


def _of_the_state(live: Live) -> Found:
    if not live.is_on:
        yield "no_state", "Nothing is counted, because the service runs without --state."
        return
    try:
        if live.warning:
            raise StoreError
        today, store = day_of(now()), live.store
        lately = read_sheet(store, day_sheet(today - 1), day_sheet(today))
        progress, heads = read_progress(store), store.status().heads
    except StoreError:
        yield (
            "store_down",
            "The live state cannot be reached. Rankings go on, but events are refused and nothing "
            "is counted. The service's log has the cause.",
        )
        return
    yield from _of_the_feed(live.last_event_time, lately)
    yield from _of_the_rankings(lately)
    if any(
        heads[log] - summed.position > BEHIND_BYTES and now() - summed.arrived > BEHIND_S
        for log, summed in ((Log.RANKINGS, progress.rankings), (Log.EVENTS, progress.events))
    ):
        yield "sums_behind", "The logs are still being counted, so the figures are too low for now."


def _of_the_feed(last_event_time: float | None, sheet: Sheet) -> Found:
    if last_event_time is None:
        return
    hours = int((now() - last_event_time) // HOUR_S)
    since = sum(n for hour, n in sheet["hourly"].items() if int(hour) * HOUR_S > last_event_time)
    if hours >= (1 if since >= RANKINGS_THAT_EXPECT_AN_EVENT else SILENT_HOURS):
        ago = counted(hours, "hour") if hours < 48 else counted(hours // 24, "day")
        yield (
            "events_stopped",
            f"Events have stopped: the newest is from {ago} ago. Without them, clicks and orders "
            "are not counted and the model learns nothing. Check whatever sends them.",
        )


def _of_the_rankings(sheet: Sheet) -> Found:
    shop, rankings = sheet["shop"], sheet["rankings"].total()
    is_seldom_named = shop["named"] < NAMED_SHARE * max(shop["credited"], 1)
    if rankings and shop["events"] >= FEWEST_EVENTS and is_seldom_named:
        yield (
            "few_ranking_ids",
            f"Few events carry a ranking's id: {shop['named']:,} of {shop['events']:,} since "
            "yesterday. The others are matched to a ranking by user and time, which is a guess. "
            "Send the response's `ranking_id` with each click.",
        )
    for scenario, count in sorted(sheet["rankings"].items()):
        failed = sheet["fallbacks"][scenario] - sheet["without_history"][scenario]
        if failed >= FAILED_SHARE * count:
            where = f"in {scenario}" if scenario else "without a scenario"
            yield (
                "fallbacks",
                f"A fallback answered {failed / count:.0%} of the rankings {where} since "
                "yesterday, because the chosen backend failed, was full or was too slow.",
            )


def _of_the_model(bundle: Bundle | None) -> Found:
    if bundle is None:
        return
    trained_at = bundle.manifest.trained_at
    if trained_at and (days := int((now() - trained_at) // DAY_S)) >= STALE_DAYS:
        yield (
            "model_stale",
            f"The model is stale: it was trained {counted(days, 'day')} ago. Run `nextrank "
            "retrain`, or serve with --retrain-every 24h.",
        )
    ended = [run for run in read_runs(bundle.path) if run.outcome != "running"]
    if not ended or (run := ended[-1]).started_at < (trained_at or 0):
        return
    if run.outcome == "refused":
        reasons = " ".join(run.gate.reasons if run.gate else ())
        yield "retrain_refused", f"The last retrain was refused, so the old model serves. {reasons}"
    elif run.outcome in ("failed", "killed"):
        cause = run.error or "It was killed, perhaps because memory ran short."
        yield "retrain_failed", f"The last retrain failed, so the old model serves. {cause}"
