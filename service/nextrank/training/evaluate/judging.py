"""Evaluates the trained models on held-out events or cases, and writes those out as cases."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nextrank.bundle.manifest import PageResult
from nextrank.bundle.writing import BundleWriter
from nextrank.fusion.model import FusionModel
from nextrank.models.id_model import DotProductModel, IdModel
from nextrank.schema.activity import Activity
from nextrank.schema.cases import Case
from nextrank.schema.subject import Kind
from nextrank.training.evaluate.cases import Asker, case_line
from nextrank.training.evaluate.evaluation import Question, as_retrieved, quality, scorers
from nextrank.training.evaluate.figures import OWN_RETRIEVER
from nextrank.training.evaluate.pages import PageJudge
from nextrank.training.fit.fusion.pages import cart_stage, search_stage
from nextrank.training.fit.fusion.train import Trained
from nextrank.training.fit.job import Job
from nextrank.training.fit.retrieval import CatalogScorer
from nextrank.training.prepare.dataset import Dataset
from nextrank.training.prepare.replay import Feed, Timeline
from nextrank.training.prepare.split import Stage


class Judge:
    def __init__(self, dataset: Dataset, job: Job, bundle: BundleWriter) -> None:
        self._dataset, self._job, self._bundle = dataset, job, bundle
        test, cases = dataset.test, [*dataset.cases, *dataset.held_out_cases]
        self._timeline = Timeline.of(job.corpus, test.whole, test.target_types, cases)
        if any(case.subject.query for case in cases):
            self._timeline = self._timeline.with_choices(job.corpus, job.validation, cases)
        self._counts = np.bincount(test.visible.positive.items, minlength=len(dataset.item_ids))

    def on_events(
        self, models: Mapping[str, IdModel], fusion: FusionModel | None, frozen: Activity
    ) -> dict[str, Any]:
        """Return the quality of reranking each retrieving model's top items, saved as cases."""
        job, corpus = self._job, self._job.corpus
        stage = self._dataset.test.sample(job.options.case_users, job.options.seed)
        if stage.cut is not None:
            stage = stage.select(stage.times.argsort(kind="stable"))
        retrievers = {name: m for name, m in models.items() if isinstance(m, DotProductModel)}
        if len(retrievers) > 1:
            del retrievers["popularity"]
        metrics = {}
        for name, model in retrievers.items() if len(stage) else ():
            tops = CatalogScorer.of(model, stage, job.mask_seen, job.device).top()
            questions = [
                Question(
                    corpus.at_basket(stage, basket, top),
                    corpus.items(stage.all_targets(basket)).ids,
                    int(stage.users[basket]),
                )
                for basket, top in enumerate(tops)
            ]
            self._write(name, questions, [corpus.asker(stage, at) for at in range(len(stage))])
            live = None if stage.cut is None else Feed(corpus, self._timeline)
            metrics[name] = quality(scorers(corpus, models, fusion, frozen, live), questions)
        return metrics

    def on_pages(self, fusion: Trained, frozen: Activity) -> list[PageResult]:
        """Judge each page on held-out baskets or, without any, on the last validation ones."""
        job, test = self._job, self._dataset.test
        if fusion.trial and self._dataset.holdout == "none":
            stage = job.validation
            timeline = Timeline.of(job.corpus, stage.whole, stage.target_types)
            feed = Feed(job.corpus, timeline.with_choices(job.corpus, stage, job.cases))
            judge = PageJudge(job, fusion.trial, feed.before(stage.cut or -np.inf), stage)
            return judge.results(fusion.unlearned)
        stages: dict[Kind, Stage] = {
            "recommend": test,
            "cart": cart_stage(test),
            "search": search_stage(test, job.corpus),
        }
        drawn = {kind: each.sample(len(each), job.options.seed) for kind, each in stages.items()}
        return PageJudge(job, fusion.final, frozen, test).results(drawn)

    def on_cases(
        self, cases: Sequence[Case], models: Mapping[str, IdModel], fusion: FusionModel | None
    ) -> dict[str, Any]:
        """Return the quality on `cases`. Only `live` rows count events from the first one on."""
        corpus, events = self._job.corpus, self._dataset.test.whole
        cases = [case for case in cases if case.targets and case.kind]
        if not cases:
            return {}
        questions = [
            Question(corpus.at_case(c, events), c.targets, None, c.kind, c.subject.query)
            for c in cases
        ]
        if self._dataset.held_out_cases:
            self._write(OWN_RETRIEVER, questions, [(c.user_id, c.anonymous_id) for c in cases])
        timed = self._job.validation.cut is not None
        frozen = Feed(corpus, self._timeline).before(questions[0].moment.time if timed else -np.inf)
        live = Feed(corpus, self._timeline) if timed else None
        rows = {OWN_RETRIEVER: as_retrieved, **scorers(corpus, models, fusion, frozen, live)}
        return {OWN_RETRIEVER: quality(rows, questions)}

    def _write(self, name: str, questions: Iterable[Question], askers: Iterable[Asker]) -> None:
        rows = self._dataset.catalog.rows

        def lines() -> Iterator[dict[str, Any]]:
            for question, asker in zip(questions, askers, strict=True):
                counts = [self._counts[rows[key]] if key in rows else 0 for key in question.targets]
                yield case_line(question, asker, int(np.median(counts)))

        self._bundle.cases(name, lines())
