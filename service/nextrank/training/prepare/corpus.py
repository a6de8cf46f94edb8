"""Turns a log's baskets and cases into the moments that serving would have been asked about."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from nextrank.features.audiences import Ranges, audiences_of
from nextrank.features.layout import LONGEST_HISTORY
from nextrank.models.money import usual_lines
from nextrank.numeric.arrays import Arrays, Ints, Times
from nextrank.schema.activity import Activity
from nextrank.schema.cases import Case
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import VALUE, Entries, Items
from nextrank.schema.ids import ids_of_key, key_of_ids
from nextrank.schema.items import NO_ROW, Attributes
from nextrank.schema.moment import Moment
from nextrank.schema.pasts import Pasts
from nextrank.schema.sequences import Events
from nextrank.schema.subject import NO_SUBJECT, Subject
from nextrank.training.prepare.dataset import Dataset
from nextrank.training.prepare.split import Stage
from nextrank.training.prepare.text import CatalogText


class Corpus:
    def __init__(
        self, dataset: Dataset, text: CatalogText, user_attributes: Sequence[str] = ()
    ) -> None:
        """`user_attributes` names those that a moment's context gets."""
        self.catalog, self.text, self.item_ids = dataset.catalog, text, dataset.item_ids
        self.user_ids, self.type_names = dataset.people, dataset.log.type_names
        self.target_types, self.meanings = dataset.target_types, dataset.meanings
        self._log, self._user_attributes = dataset.log, user_attributes
        self._pasts = Pasts(dataset.log, dataset.user_attributes)
        self._ids = np.array(self.item_ids, dtype=object)
        self._types = np.array([*(name or None for name in self.type_names), None], dtype=object)
        self._has_text = np.append(self.catalog.stored.has_text, False)

    def activity(self, counts: Arrays) -> Activity:
        return Activity(counts, self.catalog.stored.ids, self.target_types, self.meanings)

    def items(self, rows: Ints) -> Items:
        stored = np.where(rows < len(self.catalog.rows), rows, NO_ROW)
        ids = self._ids[rows].tolist()
        return Items(ids, stored, self._has_text[stored], {}, {}, self.catalog.stored)

    def attributes_of_users(self) -> list[Attributes]:
        """Return the attributes to learn from, for each of `user_ids`."""
        return [self._attributes(*ids_of_key(key), None) for key in self.user_ids]

    def audiences(self, ranges: Ranges) -> Ints | None:
        if not ranges:
            return None
        return np.stack([audiences_of(ranges, each) for each in self.attributes_of_users()])

    def asker(self, stage: Stage, basket: int) -> tuple[str | None, str | None]:
        """Return the user id or the anonymous id that the basket's target came with."""
        if stage.whole.senders is None:
            return ids_of_key(self.user_ids[stage.users[basket]])
        return ids_of_key(self._log.user_ids[stage.whole.senders[stage.picks[basket]]])

    def mean_lines(self, events: Events) -> Times:
        """Return the `usual_lines` of the purchases among these events."""
        is_purchase = np.array([self.meanings.of(n).is_purchase for n in (*self.type_names, "")])
        values = np.nan if events.amounts is None else events.amounts[:, VALUE]
        values = np.where(is_purchase[events.types], values, np.nan)
        return usual_lines(events.items, values, len(self.catalog.rows))

    def query_codes(self, events: Events) -> Ints | None:
        """Return a number for each event's query, or -1. None means that the log has no queries."""
        queries = self._log.queries
        return queries and queries.codes[events.places]

    def queries_at(self, events: Events, places: Ints) -> list[str]:
        if not (queries := self._log.queries) or events.places is None:
            return []
        return [query or "" for query in queries.at(events.places[places])]

    def at_basket(
        self,
        stage: Stage,
        basket: int,
        candidates: Ints,
        subject: Subject = NO_SUBJECT,
        has_history: bool = True,
    ) -> Moment:
        time, asker = float(stage.whole.times[stage.starts[basket]]), self.asker(stage, basket)
        items, context = self.items(candidates), self._attributes(*asker, time)
        if not has_history:
            moment = self._told(Entries([]), time, items, {})
        elif self._log.moves_events:
            moment = self._told(self._pasts.before(*asker, time), time, items, context)
        else:
            moment = self._sliced(stage.whole, stage.past(basket), time, items, context)
        return self._about(moment, subject, are_hits=False)

    def at_case(self, case: Case, events: Events) -> Moment:
        return self._about(self._of_case(case, events), case.subject, case.kind == "hits")

    def _about(self, moment: Moment, subject: Subject, are_hits: bool) -> Moment:
        if subject.cart:
            moment.cart = self.catalog.items(Entries(list(subject.cart)))
        if query := subject.query:
            embedding = self.text.embedding_of(query)
            moment.query = self.text.matcher.matched(query, moment.candidates, embedding, are_hits)
        return moment

    def _of_case(self, case: Case, events: Events) -> Moment:
        candidates = self.catalog.items(Entries.of(case.candidates()))
        time, context = np.nan if case.time is None else case.time, case.context
        asker = case.user_id, case.anonymous_id
        if not (case.subject.stand_in or case.is_logged):  # a logged one has them as they were
            context = {**self._attributes(*asker, case.time), **context}
        if (told := case.subject.stand_in or case.history) is not None:
            return self._told(Entries.of(told[-LONGEST_HISTORY:]), time, candidates, context)
        if self._log.moves_events and case.time is not None:
            return self._told(self._pasts.before(*asker, time), time, candidates, context)
        past = past_of(case, events, self.user_ids, self.catalog)
        return self._sliced(events, past, time, candidates, context)

    def _attributes(
        self, user_id: str | None, anonymous_id: str | None, time: float | None
    ) -> Attributes:
        if not self._user_attributes:
            return {}
        stored = self._pasts.person(user_id, anonymous_id, time).attributes
        return {name: stored[name] for name in self._user_attributes if name in stored}

    def _told(self, sent: Entries, time: float, candidates: Items, context: Attributes) -> Moment:
        sent = sent.newest(LONGEST_HISTORY)
        times = np.full(len(sent), np.nan) if sent.times is None else sent.times
        types = sent.types
        if types and not set(types) <= {None, *self.type_names}:
            types = [self.meanings.of(name).name for name in types]
        history = self.catalog.items(sent)
        moment = Moment(time, history, times, types, candidates, context, sent.amounts)
        in_order = np.isnan(times).any() or (np.diff(times) >= 0).all()
        return moment if in_order else moment.with_history(times.argsort(kind="stable"))

    def _sliced(
        self, events: Events, past: slice, time: float, candidates: Items, context: Attributes
    ) -> Moment:
        """Take a shortcut for a log in which a user's past is the start of their events."""
        past = slice(max(past.start, past.stop - LONGEST_HISTORY), past.stop)
        types = self._types[events.types[past]].tolist() if self.type_names else None
        amounts = None if events.amounts is None else events.amounts[past]
        history = self.items(events.items[past])
        return Moment(time, history, events.times[past], types, candidates, context, amounts)


def past_of(case: Case, events: Events, user_ids: Sequence[str], catalog: Catalog) -> slice:
    """Return the user's events before the case's time or, without one, before its targets."""
    user = bisect_left(user_ids, key := key_of_ids(case.user_id, case.anonymous_id) or "")
    if user == len(user_ids) or user_ids[user] != key:
        return slice(0, 0)
    start, stop = events.offsets[user : user + 2].tolist()
    if case.time is not None and events.timed:
        return slice(start, start + int(events.times[start:stop].searchsorted(case.time)))
    last_had = {row: start + at for at, row in enumerate(events.items[start:stop].tolist())}
    end = min((last_had.get(catalog.rows.get(name), stop) for name in case.targets), default=stop)
    bounds = events.basket_offsets
    return slice(start, int(bounds[bounds.searchsorted(end, "right") - 1]))
