"""What each kind of signal is worth to `fusion`, on the newest of the training cases.

    python bench/quality/ablation.py --events FILE --cases FILE [--items FILE] [--where ...]

For each row the network learns again without those feature groups, on the same lists. A group that
no row names gets one of its own. Nothing here reads test cases.
"""

import argparse
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from real_logs import paired

from nextrank.data.options import ReadOptions
from nextrank.data.sources import read_sources
from nextrank.models.sasrec import SASRecModel
from nextrank.training import pipeline
from nextrank.training.evaluate import evaluation
from nextrank.training.fit.fusion import train
from nextrank.training.fit.sasrec import train_sasrec
from nextrank.training.options import TrainOptions
from nextrank.training.prepare.dataset import build_dataset
from nextrank.training.prepare.replay import Feed, Timeline

KINDS = {
    "the user's own past": ("Repeats", "Rhythm", "EventTypes", "Again"),
    "counters": ("Trend", "Shown", "Popularity"),
    "SASRec, text and neighbours": ("Sequence", "Meaning", "Words", "Neighbours", "Taste"),
    "the retriever's order": ("Order",),
}
JUDGED_SHARE = 0.25


def without(lists, signals, groups):
    kept = np.repeat(
        [kind.__name__ not in groups for kind in signals.kinds], np.diff(signals.starts)
    )
    return replace(lists, features=lists.features * kept, means=lists.means * kept)


def ndcg(job, model, cases):
    """Of each case, as [frozen, live]."""
    corpus, stage = job.corpus, job.validation
    timeline = Timeline.of(corpus, stage.whole, stage.target_types, job.cases)
    frozen, live = Feed(corpus, timeline).before(cases[0].time), Feed(corpus, timeline)
    scorers = evaluation.scorers(corpus, {}, model, frozen, live)
    scorers = {name: scorers[name] for name in ("fusion", "fusion, live")}
    questions = (evaluation.Question(corpus.at_case(c, stage.whole), c.targets) for c in cases)
    rows = (evaluation.quality(scorers, [each])["models"].values() for each in questions)
    return np.array([[cell["retrieved_ndcg_at_10"] for cell in row] for row in rows]).T


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for flag in ("--events", "--cases", "--items", "--where"):
        parser.add_argument(flag, required=flag in ("--events", "--cases"))
    given = parser.parse_args()

    reading = ReadOptions(where=[given.where] if given.where else ())
    sources = read_sources(given.events, given.items, given.cases, reading)
    options = TrainOptions(holdout="none")
    job, _ = pipeline.prepare_job(build_dataset(sources, options), options)
    judged = job.cases[-int(len(job.cases) * JUDGED_SHARE) :]
    beneath = train_sasrec(replace(job, validation=job.validation.for_learning()))
    with patch.object(train, "learn", wraps=train.learn) as learn:
        train.train_fusion(job, *map(SASRecModel, beneath), judged)
    # The lists from the events come first, and the cases last.
    _, general, sampled, open_baskets = learn.call_args_list[0].args
    _, model, lists, open_cases, _ = learn.call_args_list[-1].args

    signals, named = model.signals, {group for groups in KINDS.values() for group in groups}
    sizes = zip(signals.kinds, np.diff(signals.starts), strict=True)
    others = {kind.__name__: (kind.__name__,) for kind, size in sizes if size}
    rows = {"nothing": (), **KINDS, **{name: others[name] for name in others.keys() - named}}
    results, users = {}, [case.user_id for case in judged]
    for name, groups in rows.items():
        fewer = without(sampled, general.signals, groups)
        start = train.learn(job, general, fewer, open_baskets, refits=False)
        fewer = without(lists, signals, groups)
        adapted = train.learn(job, model, fewer, open_cases, start, refits=False)
        results[name] = ndcg(job, model.with_networks(adapted.trial.export()), judged)
    print(f"| {len(judged)} cases, without | frozen | live |")
    print("| nothing | {:.3f} | {:.3f} |".format(*(whole := results.pop("nothing")).mean(1)))
    for name, values in results.items():
        print(f"| {name} | {' | '.join(paired(gaps, users) for gaps in values - whole)} |")


if __name__ == "__main__":
    main()
