"""Measures `fusion` on each page that the log can teach, beside that page's simple rule."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from nextrank.bundle.manifest import PageResult
from nextrank.fusion.model import FusionModel
from nextrank.models.money import expected_money
from nextrank.numeric.arrays import Ints, Times, highest
from nextrank.schema.activity import DAY, Activity
from nextrank.schema.columns import VALUE
from nextrank.schema.moment import Moment
from nextrank.schema.subject import Kind
from nextrank.text.matching import LETTERS, matches
from nextrank.training.evaluate.evaluation import GAINS
from nextrank.training.fit.fusion import pages
from nextrank.training.fit.fusion.pages import Posed
from nextrank.training.fit.job import Job
from nextrank.training.fit.retrieval import CatalogScorer
from nextrank.training.prepare.split import Stage

FEWEST_CASES, MOST_CASES = 20, 400
FROM_A_SOURCE = 80
TREND_HALF_LIFE = 7 * DAY

Rule = Callable[[Posed, Ints], Times]  # from a question and its history to each item's score


class JudgedPage(NamedTuple):
    name: str
    stage: Stage
    posed: Iterable[Posed]
    rule_name: str
    rule: Rule
    only_new: bool = False
    is_by_money: bool = False


class PageJudge:
    """Ranks the best items of several sources, the rule's own among them, as /recommend does."""

    def __init__(self, job: Job, model: FusionModel, activity: Activity, whole: Stage) -> None:
        """`model` and `activity` must know only the visible events of `whole`."""
        self._job, self._model, self._activity = job, model, activity
        self._size = len(job.corpus.catalog.rows)
        events, weights = whole.visible.positive, None
        if whole.cut is not None:
            weights = np.exp2((events.times - whole.cut) / TREND_HALF_LIFE)
        trend = np.bincount(events.items, weights, self._size)[: self._size]
        self._lines = job.corpus.mean_lines(events)
        self._trend: Times = trend / (1000 * trend.max() + 1e-300)  # so that it only breaks ties

    def results(self, stages: Mapping[Kind, Stage]) -> list[PageResult]:
        latest = {kind: each.select(slice(-MOST_CASES, None)) for kind, each in stages.items()}
        return [result for page in self._pages(latest) if (result := self._result(page))]

    def _pages(self, stages: Mapping[Kind, Stage]) -> Iterator[JudgedPage]:
        job, model, corpus, stage = self._job, self._model, self._job.corpus, stages["recommend"]
        popular = "best sellers" if stage.cut is None else "trending"
        plain = list(pages.whole_baskets(stage))
        if job.mask_seen:
            yield JudgedPage("home", stage, plain, popular, self._popular, only_new=True)
        else:
            yield JudgedPage("home", stage, plain, "buy again", self._own)
            yield JudgedPage("first purchases", stage, plain, popular, self._popular, True)
        if not np.isnan(self._lines).all():
            name, rule = (popular, self._popular) if job.mask_seen else ("buy again", self._own)
            yield JudgedPage(
                "share of money", stage, plain, f"{name}, by value", rule, job.mask_seen, True
            )
        if (stage := stages.get("cart", stage.select(slice(0)))) and model.layout.reads_cart:
            single = pages.carts(stage, corpus, model, job.start(), size=1)
            single = (each._replace(has_history=False) for each in single)
            yield JudgedPage("bought together", stage, single, "in the same orders", self._together)
            whole = (
                p._replace(has_history=True) for p in pages.carts(stage, corpus, model, job.start())
            )
            name, rule = (
                ("in the same orders", self._together)
                if job.mask_seen
                else ("buy again", self._own)
            )
            yield JudgedPage("cart", stage, whole, name, rule)
        if stage := stages.get("search", stage.select(slice(0))):
            posed = pages.searches(stage, corpus, self._activity.choices)
            yield JudgedPage("search", stage, posed, "shared letters", self._letters)

    def _result(self, page: JudgedPage) -> PageResult | None:
        job, stage, corpus, gains = self._job, page.stage, self._job.corpus, []
        if len(stage) < FEWEST_CASES:
            return None
        scorer = CatalogScorer.of(self._model.sasrec, stage, page.only_new, job.device)
        cases = zip(page.posed, stage.histories(), scorer.top(2 * FROM_A_SOURCE), strict=True)
        for basket, (posed, history, likely) in enumerate(cases):
            history = history if posed.has_history else history[:0]
            cart = [corpus.catalog.rows.get(key, -1) for key in posed.subject.cart]
            barred = np.array([*cart, *(history if page.only_new else ())], np.int64)
            targets, history = np.setdiff1d(posed.targets, barred), history[history < self._size]
            is_offered = corpus.catalog.stored.is_listed.copy()
            is_offered[barred[(barred >= 0) & (barred < self._size)]] = False
            ruled = page.rule(posed, history)
            if page.is_by_money:
                ruled = ruled * np.nan_to_num(self._lines[:-1])
            by_rule, *others = (
                highest(np.where(is_offered, scores, -np.inf), FROM_A_SOURCE)
                for scores in (ruled, self._own(posed, history))
            )
            found = [by_rule, *others, posed.related, likely[: len(likely) * bool(len(history))]]
            rows = np.unique(np.concatenate(found))
            if len(targets) and len(rows := rows[is_offered[rows]]):
                moment = corpus.at_basket(stage, basket, rows, posed.subject, posed.has_history)
                lineup = self._model.lineup(moment, self._activity, corpus.text.rows)
                logits = self._model.for_kind(posed.subject.kind("nextrank")).logits(lineup)
                judge = partial(_ndcg, targets=targets)
                if page.is_by_money:
                    logits += np.log(np.nan_to_num(self._worth(moment)) + 1e-9)
                    judge = partial(_share_of_money, stage, basket)
                gains.append([judge(top) for top in (rows[highest(logits, 10)], by_rule)])
        if len(gains) < FEWEST_CASES:
            return None
        fusion, rule = np.array(gains).T
        return PageResult(
            page=page.name,
            cases=len(gains),
            fusion=fusion.mean(),
            rule_name=page.rule_name,
            rule=rule.mean(),
            error=(fusion - rule).std(ddof=1) / np.sqrt(len(gains)),
        )

    def _worth(self, moment: Moment) -> Times:
        rows, history, amounts = moment.candidates.rows, moment.history.rows, moment.history_amounts
        if amounts is None:
            return self._lines[rows]
        places = rows.searchsorted(history).clip(max=len(rows) - 1)
        places[rows[places] != history] = -1
        meanings = map(self._job.corpus.meanings.of, moment.history_types or [None] * len(history))
        spent = np.where([each.is_purchase for each in meanings], amounts[:, VALUE], np.nan)
        return expected_money(self._lines[rows], places, spent, self._lines[history])

    def _popular(self, posed: Posed, history: Ints) -> Times:
        return self._trend

    def _own(self, posed: Posed, history: Ints) -> Times:
        return np.bincount(history, minlength=self._size) + self._trend

    def _together(self, posed: Posed, history: Ints) -> Times:
        (offsets, columns, weights), scores = self._model.in_baskets, self._trend / 1000
        for key in posed.subject.cart:
            if (row := self._job.corpus.catalog.rows.get(key, len(offsets))) < len(offsets) - 1:
                span = slice(offsets[row], offsets[row + 1])
                scores[columns[span]] += weights[span, 1]
        return scores

    def _letters(self, posed: Posed, history: Ints) -> Times:
        matcher = self._job.corpus.text.matcher
        letters = self._job.corpus.text.catalog_letters
        shared: Times = matches(matcher.pattern(posed.subject.query or ""), letters)[LETTERS]
        return shared + self._trend


def _share_of_money(stage: Stage, basket: int, ranked: Ints) -> float:
    span, events = slice(stage.starts[basket], stage.stops[basket]), stage.whole
    assert events.amounts is not None
    money = np.nan_to_num(events.amounts[span, VALUE]) * stage.target_types[events.types[span]]
    return float(money @ np.isin(events.items[span], ranked[: len(GAINS)]) / max(money.sum(), 1e-9))


def _ndcg(ranked: Ints, targets: Ints) -> float:
    hits = np.isin(ranked[: len(GAINS)], targets)
    return float(hits @ GAINS[: len(hits)] / GAINS[: len(targets)].sum())
