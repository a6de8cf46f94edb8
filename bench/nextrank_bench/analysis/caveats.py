"""Lists what a reader must know beside a decision: failed requests, and few new picks."""

from collections.abc import Iterator

from nextrank_bench import formats
from nextrank_bench.analysis.decision import MOST_FAILED, Decision, is_unreliable
from nextrank_bench.results import Row

FEW_NEW_PICKS = 1 / 3


def caveats(decision: Decision) -> Iterator[str]:
    yield from (_failures(row) for row in decision.rows if row["failed"])
    if decision.needed_retries:
        choice = decision.choice
        yield (
            f"{choice['label']} failed {choice['retried']:,} of "
            f"{formats.count(choice['requests'], 'request')} at first, and answered them when the "
            "run was resumed. If the cause is mended, a run with a new --out will show it."
        )
    if decision.backends:
        yield from _few_new_picks(decision)


def _failures(row: Row) -> str:
    said = (
        f"{row['label']} failed {row['failed']:,} of {formats.count(row['requests'], 'request')} "
        f"({', '.join(row['errors'])})"
    )
    if row["failed_share"] == 1:
        return f"{said}, so it was not judged."
    said += ", and those cases are left out for every method."
    if is_unreliable(row):
        said += f" A backend that fails more than {MOST_FAILED:.0%} is never recommended."
    return said


def _few_new_picks(decision: Decision) -> Iterator[str]:
    row = decision.choice
    if row["new_to_user"] is None:  # the retriever's picks are not always known
        row = decision.backends[0]
    if row["new_to_user"] is None or row["new_to_user"] >= FEW_NEW_PICKS:
        return
    name = formats.retriever_name(row) if row is decision.retriever else row["label"]
    yield (
        f"Only {formats.share(row['new_to_user'])} of the top picks of {name} were new to the "
        "user; the rest were in their history already. If the list is for discovery, bench a "
        "--scenario whose rules have exclude_seen."
    )
