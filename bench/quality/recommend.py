"""/recommend beside two models that each rank the whole catalog: SASRec and buying again.

    python bench/quality/recommend.py --bundle DIR --cases FILE
    python bench/quality/recommend.py --bundle DIR --events FILE --since 2011-11-21T09:02

With --events, a case is a whole basket from --since on, of a user with earlier events. The bundle
must have been trained on neither. No live events are sent.
"""

import argparse
import random
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

import numpy as np

from nextrank import Reranker
from nextrank.bundle import Bundle
from nextrank.data.cases import read_cases
from nextrank.data.options import ReadOptions
from nextrank.data.sources import read_sources
from nextrank.models.sasrec import SASRecModel
from nextrank.schema.cases import Case, id_of
from nextrank.schema.event_types import is_return
from nextrank.schema.items import Mention
from nextrank.schema.times import read_time

DISCOUNTS = 1 / np.log2(np.arange(2, 12))
LONGEST_HISTORY = 10_000


def baskets(events, since):
    log = read_sources(events, None, (), ReadOptions(), print).log
    for user, user_id in enumerate(log.user_ids):
        history = []
        places = range(log.sequences.offsets[user], log.sequences.offsets[user + 1])
        for time, basket in groupby(places, log.times.item):
            basket = [mention(log, place, time) for place in basket]
            basket = [event for event in basket if not (event.type and is_return(event.type))]
            if time >= since and history and basket:
                targets = list({event.id for event in basket})
                yield Case(user_id, time, history[-LONGEST_HISTORY:], [], targets)
            history += basket


def mention(log, place, time):
    kind = None if log.types is None else log.type_names[log.types[place]]
    return Mention(log.item_ids[log.sequences.items[place]], time=time, type=kind)


def ndcg(ranked, targets):
    gain = sum(discount for key, discount in zip(ranked, DISCOUNTS, strict=False) if key in targets)
    return gain / DISCOUNTS[: len(targets)].sum()


def rivals(bundle):
    model, ids = SASRecModel(bundle.arrays("sasrec")), bundle.items.ids
    rows = {key: row for row, key in enumerate(ids[: len(model.items)])}

    def sasrec(history):
        if not (known := [rows[key] for key in history if key in rows]):
            return []
        scores = model.items @ model.user(np.array(known))
        if bundle.manifest.repeats == "mask":
            scores[known] = -np.inf
        return [ids[row] for row in (-scores).argsort()[:200]]

    def buy_again(history):
        return [key for key, _ in Counter(reversed(history)).most_common(200)]

    return {"sasrec": sasrec, "buy-again": buy_again}


def margin(differences, users):
    """Of the mean at 95%, with a user's cases as one cluster."""
    sums = defaultdict(float)
    for user, difference in zip(users, differences - differences.mean(), strict=True):
        sums[user] += difference
    return 1.96 * np.linalg.norm(list(sums.values())) / len(differences)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bundle", type=Path, required=True)
    parser.add_argument("--cases")
    parser.add_argument("--events")
    parser.add_argument("--since", type=read_time)
    parser.add_argument("--sample", type=int, default=3000)
    options = parser.parse_args()

    cases = read_cases(options.cases) if options.cases else baskets(options.events, options.since)
    cases = list(cases)
    cases = random.Random(0).sample(cases, min(options.sample, len(cases)))
    others, lists = rivals(Bundle(options.bundle)), defaultdict(list)
    with Reranker.load(options.bundle, backends="fusion") as reranker:
        for case in cases:
            sent = [
                key if isinstance(key, str) else {"id": key.id, "time": key.time, "type": key.type}
                for key in case.history
            ]
            answer = reranker.recommend(history=sent, time=case.time)
            lists["/recommend"].append([result.id for result in answer.results])
            for name, rank in others.items():
                lists[name].append(rank(list(map(id_of, case.history))))

    targets, users = [set(case.targets) for case in cases], [case.user_id for case in cases]
    scores = {name: np.array(list(map(ndcg, each, targets))) for name, each in lists.items()}
    print(f"{len(cases)} cases\n{'':<12}{'NDCG@10':>9}{'recall@200':>12}  /recommend's lead")
    for name, each in lists.items():
        recall = np.mean(
            [len(t & set(found)) / len(t) for found, t in zip(each, targets, strict=True)]
        )
        lead = scores["/recommend"] - scores[name]
        interval = f"{lead.mean():+.4f} ± {margin(lead, users):.4f}" if name in others else ""
        print(f"{name:<12}{scores[name].mean():>9.4f}{recall:>12.3f}  {interval}")


if __name__ == "__main__":
    main()
