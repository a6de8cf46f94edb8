"""Which cases are replayed, and which candidates each is sent with."""

import hashlib
import random
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from nextrank.data.case_lines import SentItem
from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.case_line import Case
from nextrank_bench.cases import CaseFile
from nextrank_bench.settings import Protocol, RunSettings

PAPER_DEPTH = 200


class Presentation(NamedTuple):
    candidates: list[SentItem]
    target_indices: list[int]


def is_eligible(case: Case, protocol: Protocol, k: int) -> bool:
    if protocol == "catalog":
        return bool(case.targets)
    depth = PAPER_DEPTH if protocol == "paper" else k
    return bool(case.retriever_ranks) and case.retriever_ranks[0] <= depth


def coverage(file: CaseFile, protocol: Protocol, k: int) -> float:
    """Among the cases that have a target."""
    eligible = [is_eligible(case, protocol, k) for case in file.cases if case.targets]
    return sum(eligible) / max(len(eligible), 1)


def choose_cases(
    file: CaseFile, files: Sequence[CaseFile], settings: RunSettings, k: int
) -> list[Case]:
    """Those eligible in every file of this data set. A smaller cap gives a prefix of a larger."""
    shared = set.intersection(
        *(
            {(c.key, c.question) for c in other.cases if is_eligible(c, settings.protocol, k)}
            for other in files
            if other.source.dataset == file.source.dataset
        )
    )
    eligible = (case for case in file.cases if (case.key, case.question) in shared)
    by_user = grouped(sorted(eligible, key=lambda c: c.key), lambda c: c.user_id or c.key)
    users = sorted(by_user, key=lambda u: hashlib.sha256(f"{settings.seed}/{u}".encode()).digest())
    return [case for user in users[: settings.users] for case in by_user[user]]


def ranks_in_list(
    retriever_ranks: Sequence[int], retrieved: int, protocol: Protocol, k: int
) -> list[int]:
    """Where the retriever puts the targets that are sent, among the candidates that are sent."""
    if protocol != "paper":
        return [rank for rank in retriever_ranks if rank <= k]
    size = min(k, retrieved)
    ranks = [rank for rank in retriever_ranks if rank <= max(k, PAPER_DEPTH)][:size]
    # A target from below the top K takes one of the last places.
    return [min(rank, last) for last, rank in enumerate(ranks, size - len(ranks) + 1)]


def present(case: Case, protocol: Protocol, k: int, seed: int, shuffle: int = 0) -> Presentation:
    """Shuffle 0 is the protocol's own order. No backend's name enters, so all see the same."""
    if protocol == "catalog":
        return Presentation([], [])
    ranks = ranks_in_list(case.retriever_ranks, len(case.retrieved), protocol, k)
    if protocol == "natural" and not shuffle:
        return Presentation(case.retrieved[:k], [rank - 1 for rank in ranks])
    targets = [rank - 1 for rank in case.retriever_ranks[: len(ranks)]]
    others = (place for place in range(len(case.retrieved)) if place not in targets)
    places = sorted([*targets, *islice(others, k - len(targets))])
    random.Random(f"{seed}/{case.key}/{k}/{shuffle}").shuffle(places)
    return Presentation([case.retrieved[p] for p in places], [places.index(t) for t in targets])
