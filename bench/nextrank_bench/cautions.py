"""What a reader must know before trusting a run's figures, for the screen and the report."""

from collections import Counter
from collections.abc import Iterator

from nextrank_bench import formats
from nextrank_bench.answers import NO_HISTORY
from nextrank_bench.results import CasesInfo, Record, Run
from nextrank_bench.service import HOSTED_TYPES

UNFINISHED = {
    "interrupted": "The run was interrupted.",
    "max_cost": "The run stopped at --max-cost.",
    "stopped": "The run was stopped by an error.",
}


def cautions(run: Run) -> Iterator[str]:
    summary, settings = run.summary, run.summary.settings
    if summary.possibly_leaked:
        yield (
            f"Possibly leaked: {summary.leak}, so its models may have seen these targets, "
            "and their figures may be far too good."
        )
    if summary.status in UNFINISHED:
        yield f"{UNFINISHED[summary.status]} Its figures cover only the cases that it reached."
    elif settings.live and any(row["failed"] or row["unsent"] for row in summary.rows):
        yield (
            "A live run cannot go back to a case, as the service has seen what followed it. "
            "To fill the gaps, run the same command against an empty --state."
        )
    for cases in summary.cases:
        yield from _about_cases(cases, settings.protocol != "catalog")
    for name in settings.names:
        records = [
            record
            for cell, by_case in run.records.items()
            if cell.backend == name
            for record in by_case.values()
        ]
        yield from _failures(name, records)
        if name in settings.backends:
            yield from _warnings(name, records, summary.service.backend(name).type in HOSTED_TYPES)
    for k in () if settings.whole_lists or settings.protocol == "catalog" else settings.k:
        if short := sum(case.retrieved < k for case in run.replayed if k in case.k):
            yield f"At K={k}, {formats.count(short, 'case')} had fewer than {k} candidates."


def _about_cases(info: CasesInfo, reranked: bool) -> Iterator[str]:
    notes = {
        "have no target, and are not scored": info.without_target,
        "have no earlier event in --events, and count as new users": info.without_events,
        "have no history and no --events, so the service used what it holds": (
            info.unknown_histories
        ),
        "name what was shown; users could choose nothing else, which favours the order shown": (
            info.partly_shown
        ),
    }
    for note, cases in notes.items():
        if cases:
            yield f"{cases:,} of {formats.count(info.cases, 'case')} {note}."
    if reranked and info.targets_not_retrieved and info.targets > info.cases - info.without_target:
        yield (
            f"{info.targets_not_retrieved:,} of {info.targets:,} targets were not retrieved. "
            "They count only in the figure over all cases."
        )


def _failures(name: str, records: list[Record]) -> Iterator[str]:
    total = formats.count(len(records), "request")
    failures = [record for record in records if record.error]
    details = {record.error: record.detail for record in failures}
    for code, times in Counter(record.error for record in failures).most_common():
        yield f"{name} failed {times:,} of {total} with {code}: {details[code]}"


def _warnings(name: str, records: list[Record], hosted: bool) -> Iterator[str]:
    total = formats.count(len(records), "request")
    for code, times in Counter(code for record in records for code in record.warnings).items():
        if code == NO_HISTORY:
            yield f"{name} had no history to use in {times:,} of {total}; its fallback ranked them."
        else:
            yield f"{name} warned of {code} in {times:,} of {total}."
    if hosted and any(record.input_tokens and record.cost_usd is None for record in records):
        yield f"{name} reported tokens but no cost, so --max-cost cannot count them."
