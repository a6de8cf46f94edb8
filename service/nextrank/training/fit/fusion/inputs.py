"""Decides what `fusion` reads from a given log, and fits the feature groups to it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from nextrank.features import encoding
from nextrank.features.audiences import choose_ranges
from nextrank.features.group import Past
from nextrank.features.layout import Layout
from nextrank.features.signals import Signals, fit_groups
from nextrank.fusion.model import FusionModel
from nextrank.models.sasrec import SASRecModel
from nextrank.schema.cases import Case
from nextrank.schema.columns import Entries
from nextrank.schema.items import Attributes, Mention
from nextrank.schema.sequences import Events
from nextrank.training.fit.fusion.negatives import forgiven_kinds, learned_kinds
from nextrank.training.fit.fusion.new_items import FEWEST_LISTS
from nextrank.training.fit.fusion.pages import cart_stage
from nextrank.training.fit.fusion.trainable import untrained
from nextrank.training.fit.job import Job
from nextrank.training.prepare.split import spread

MOST_TYPES = 12
MOST_LOGGED_NAMES = 32
LEAST_AMOUNTS = 0.005  # the share of events with a quantity or a value
SAMPLED_CASES, SAMPLED_ITEMS = 1000, 50_000
# From this share of new items among the targets, the log itself teaches what they are worth.
NEW_ITEMS_COMMON_FROM = 0.02


class FeatureInputs:
    def __init__(self, job: Job, text_window: int) -> None:
        self._job, corpus, stage, options = job, job.corpus, job.validation, job.options
        cases = spread(job.cases, SAMPLED_CASES)
        own_inline, inline = _names_in(job.cases, _inline_names)
        own_context, context = _names_in(job.cases, lambda case: case.context)
        names = {*options.attributes, *inline}
        catalog = encoding.stored_attributes(corpus.catalog.stored, names)
        listed = [
            _only(names, {**catalog[row], **items.own_attributes.get(at, {})})
            for items in (corpus.catalog.items(Entries.of(case.retrieved)) for case in cases)
            for at, row in enumerate(items.rows.tolist() if names else ())
        ]
        candidates = spread(listed or catalog[:-1], SAMPLED_ITEMS)
        examples = [*spread(catalog[:-1], SAMPLED_ITEMS), *(candidates if inline else ())]
        contexts = [_only(context, case.context) for case in spread(job.cases, SAMPLED_ITEMS)]
        users = corpus.attributes_of_users() if options.user_attributes else []
        ranges = choose_ranges(options.user_attributes, spread(users, SAMPLED_ITEMS))
        contexts += spread(users, SAMPLED_ITEMS)
        types, amounts = _commonest_types(job), stage.whole.amounts
        by_clock = stage.cut is not None
        are_timed = all(case.time is not None for case in job.cases)
        has_own_lists = any(case.kind == "rerank" for case in job.cases)
        reads_order = has_own_lists and options.reads_order is not False
        self.new_item_share = _new_item_share(job)
        has_new_items = by_clock and self.new_item_share >= NEW_ITEMS_COMMON_FROM
        self.layout = layout = Layout(
            text_window=text_window,
            reads_text=bool(corpus.text.terms.any()) or any(map(_has_inline_text, cases)),
            reads_times=by_clock or (stage.whole.by_clock and are_timed),
            reads_counters=by_clock,
            reads_shown=by_clock and bool(job.cases),
            reads_order=reads_order,
            reads_amounts=amounts is not None and np.mean(~np.isnan(amounts)) > LEAST_AMOUNTS,
            reads_cart=not options.ordered_ties and len(cart_stage(stage)) >= FEWEST_LISTS,
            reads_affinity=by_clock and not job.mask_seen,
            ordered_ties=options.ordered_ties,
            ranks_unknown_ids=reads_order or has_new_items,
            event_types=types,
            purchase_types=[name for name in types if corpus.meanings.of(name).is_purchase],
            negative_types=corpus.meanings.negatives,
            learned_negatives=(learned := learned_kinds(job)),
            forgiven_negatives=forgiven_kinds(job, learned),
            user_attributes=ranges,
            target_types=list(corpus.target_types),
            attributes=encoding.choose_columns(examples),
            context=encoding.choose_columns(contexts),
        )
        self.poses_new_items = layout.reads_text and not has_new_items
        columns = layout.attributes
        read = {*columns.names, *layout.context.names}
        named = {*options.attributes, *options.user_attributes}
        self.from_own_cases = sorted(read & (own_inline | own_context) - named)
        self._audiences = corpus.audiences(ranges)
        self.missing = {
            name: sum(name not in each for each in candidates) / len(candidates)
            for name in columns.names
        }
        self._attributes = encoding.of_records(columns, catalog)
        self._samples = (
            encoding.of_records(columns, examples),
            encoding.of_records(layout.context, contexts),
        )

    def fitted_to(self, events: Events, sasrec: SASRecModel) -> FusionModel:
        """Return the feature groups as fitted to these events, with the fixed blend on top."""
        job, text = self._job, self._job.corpus.text
        tables = (text.embeddings, text.terms, self._attributes, *self._samples)
        people = job.validation.target_types, self._audiences
        windows, arrays = fit_groups(Past(self.layout, events, job.items, *tables, sasrec, *people))
        layout = self.layout.model_copy(update={"groups": windows})
        general = layout.model_copy(
            update=dict.fromkeys(("reads_order", "reads_cart", "reads_query"), False)
        )
        layout.features, weights = untrained(Signals(general, arrays, sasrec).names).export()
        return FusionModel(layout, arrays, sasrec, weights)


def _names_in(
    cases: Sequence[Case], names_of: Callable[[Case], Iterable[str]]
) -> tuple[set[str], set[str]]:
    """Return the names in the user's own cases, and those plus the common names in logged cases.

    Any caller can put a name into the log, so a rare one there is no signal.
    """
    own = {name for case in cases if not case.is_logged for name in names_of(case)}
    logged = Counter(name for case in cases if case.is_logged for name in sorted(names_of(case)))
    usual = logged.most_common(MOST_LOGGED_NAMES)
    return own, own | {name for name, count in usual if count >= FEWEST_LISTS}


def _only(names: set[str], record: Attributes) -> Attributes:
    return {name: value for name, value in record.items() if name in names}


def _inline_names(case: Case) -> set[str]:
    return {
        name for item in case.retrieved if isinstance(item, Mention) for name in item.attributes
    }


def _has_inline_text(case: Case) -> bool:
    return any(isinstance(item, Mention) and not item.text.is_blank for item in case.retrieved)


def _new_item_share(job: Job) -> float:
    stage = job.validation
    counts = np.bincount(stage.visible.positive.items, minlength=len(job.corpus.item_ids))
    return float((counts[stage.targets] == 0).mean()) if len(stage) else 0.0


def _commonest_types(job: Job) -> list[str]:
    names, types = job.corpus.type_names, job.validation.whole.positive.types
    counts = np.bincount(types[types >= 0], minlength=len(names))
    kept = {names[at] for at in (-counts).argsort(kind="stable")[:MOST_TYPES] if counts[at]}
    return sorted((kept | set(job.corpus.target_types)) - {""})
