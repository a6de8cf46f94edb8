"""`nextrank train`."""

import shlex
from dataclasses import replace
from typing import TYPE_CHECKING

from nextrank.cli.flags import with_flags
from nextrank.data.options import to_stderr
from nextrank.trainer import Training, run

if TYPE_CHECKING:
    from nextrank.bundle import Manifest


@with_flags
def train(training: Training) -> None:
    """Learn from events and write a bundle for `nextrank serve`."""
    _print_quality(run(replace(training, report=to_stderr)))
    out = str(training.out)
    print(f"Wrote {out}. Serve it with: nextrank serve --bundle {shlex.quote(out)}")


def _print_quality(manifest: "Manifest") -> None:
    if not manifest.metrics:
        print("No event is held out, so there are no cases and no quality to report.")
    for retriever, result in manifest.metrics.items():
        coverage = result["models"][retriever]["coverage"]
        print(f"\nHeld-out quality, reranking {retriever}'s top 200 for {result['users']:,} users")
        print(f"{'':12}{'all users':>17}{f'target retrieved ({coverage:.0%})':>26}")
        print(f"{'model':12}{'NDCG@10':>9}{'HR@10':>8}{'NDCG@10':>18}{'HR@10':>8}")
        for model, quality in result["models"].items():
            ndcg, hits, share = quality["ndcg_at_10"], quality["hr_at_10"], coverage or 1
            print(f"{model:12}{ndcg:9.4f}{hits:8.4f}{ndcg / share:18.4f}{hits / share:8.4f}")
        print()
