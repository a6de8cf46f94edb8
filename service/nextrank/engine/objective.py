"""Orders a ranking by each candidate's chance times what it is worth."""

from itertools import repeat

import numpy as np

from nextrank.backends.base import Notice
from nextrank.backends.resources import Resources
from nextrank.engine.ranking import UNSCORED, Ranking
from nextrank.engine.resolve import Resolved
from nextrank.engine.served import ServedBackend
from nextrank.models.money import expected_money
from nextrank.numeric.arrays import Ints, Times
from nextrank.rules.index import CatalogIndex
from nextrank.schema.columns import QUANTITY, VALUE, Items
from nextrank.schema.objective import Objective
from nextrank.schema.values import read_number
from nextrank.schema.writes import price_of
from nextrank.text.messages import some_names

NO_MONEY = (
    "no candidate has a `price`, and neither the bundle nor the history knows any money. Give the "
    "items a `price`, or send events with a `value` and retrain"
)


def order_by_worth(
    objective: Objective,
    ranking: Ranking,
    lists: Resolved,
    served: ServedBackend,
    index: CatalogIndex,
    warnings: list[Notice],
) -> Ints:
    """Return the ranking's order under the objective. `index` is that of the lists' catalog."""
    if not len(ranking.order):
        return ranking.order
    if objective.attribute is None:
        worth, lack = _money(lists, served.resources, index), NO_MONEY
    else:
        worth = _numbers(index, objective.attribute, lists.candidates)
        name = some_names([objective.attribute])
        lack = f"no candidate has a number for {name}. Send it with them, or add it to the catalog"
    if not served.backend.traits.score_type.endswith("probability"):
        lack = f"{served.name} gives no chances. `fusion` does, given a history, a cart or a query"
    elif not (is_unknown := np.isnan(worth)).all():
        if is_unknown.any():
            worth[is_unknown] = np.median(worth[~is_unknown])
        values, order = ranking.values, ranking.order
        expected = np.where(values == UNSCORED, UNSCORED, values.clip(0) * worth)
        ranking.per_candidate["worth"] = dict(enumerate(worth.tolist()))
        return order[(-expected[order]).argsort(kind="stable")]
    warnings.append(Notice("objective_skipped", f"`objective` was passed over: {lack}."))
    return ranking.order


def _numbers(index: CatalogIndex, name: str, items: Items) -> Times:
    cells = index.cells(name, items)
    values = cells.by_item()
    if not cells.types <= {float, type(None)}:
        values = list(map(read_number, values))
    return np.array(values, np.float64)


def _money(lists: Resolved, resources: Resources, index: CatalogIndex) -> Times:
    history, candidates, amounts = lists.history, lists.candidates, lists.events.amounts
    name = next((each for each in index.attribute_names if each.lower() == "price"), "price")
    prices, lines = _numbers(index, name, candidates), resources.usual_lines
    if resources.catalog.stored is not candidates.stored:  # a fallback with another bundle
        lines = np.full(1, np.nan)
    usual, changes = lines.take(np.minimum(candidates.rows, len(lines) - 1)), np.ones(len(prices))
    for place in candidates.own_attributes.keys() & (candidates.rows >= 0).nonzero()[0].tolist():
        trained = price_of(candidates.stored.attributes(candidates.rows[place]))
        if trained and prices[place] >= 0:
            changes[place] = prices[place] / trained
    usual = np.where(np.isnan(usual), prices, usual * changes)
    if amounts is None:
        return usual
    place_of = {key: place for place, key in enumerate(candidates.ids)}
    places = np.fromiter(map(place_of.get, history.ids, repeat(-1)), np.int64, len(history))
    spent = amounts[:, VALUE] * np.append(changes, 1)[places]
    spent = np.where(
        np.isnan(spent), amounts[:, QUANTITY] * np.append(prices, np.nan)[places], spent
    )
    if types := lists.events.types:
        is_bought = {kind: resources.meanings.of(kind).is_purchase for kind in set(types)}
        spent[~np.fromiter(map(is_bought.__getitem__, types), np.bool_, len(types))] = np.nan
    others = lines.take(np.minimum(history.rows, len(lines) - 1))
    return expected_money(usual, places, spent, others)
