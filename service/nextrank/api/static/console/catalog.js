// The items most shown and most bought, the searches that led to nothing, and the catalog's coverage.

import { counted, element, text } from "../shared/dom.js";
import { count, date, money, percent } from "./format.js";
import { card, hint, table } from "./parts.js";

export function catalogCards({ most_shown, most_bought, empty_searches, catalog, items_from }) {
  const name = ({ id, title }) => element("span", { title: id }, title || id);
  const cards = [
    listCard("Most shown", "No item was shown.", ["Item", "Shown", "Clicks", "Bought"], most_shown, (item) => [
      name(item), count(item.shown), count(item.clicks), count(item.bought),
    ]),
    listCard("Most bought", "No purchase came from a ranking.", ["Item", "Shown", "Bought", "Money"], most_bought, (item) => [
      name(item), count(item.shown), count(item.bought), money(item.money),
    ]),
    listCard("Searches that led to nothing", "There were none.", ["Search", "Times", "Found nothing"], empty_searches, (search) => [
      search.query, count(search.searches), count(search.no_results),
    ]),
    coverage(catalog),
  ];
  if (most_bought.length) cards[1].append(hint("Only purchases that are attributed to a ranking count here."));
  if (empty_searches.length) cards[2].append(hint("These matched no item, or nobody clicked a result. They may be things that you lack, or sell under another name."));
  const partial = items_from && text("p", "warning", `Items and searches are kept only from ${date(items_from)}, so the lists below leave out the days before.`);
  return text("div", "stack", partial, text("div", "pair", ...cards));
}

function listCard(title, ifEmpty, columns, entries, row) {
  return card(title, entries.length ? table(title, columns, entries.map(row)) : hint(ifEmpty));
}

function coverage({ size, shown }) {
  const title = "How much of the catalog is shown";
  if (!size) return card(title, hint(`${count(shown)} different items were shown. The service has no catalog to compare that with.`));
  // Items that have since left the catalog can push the count above its size.
  const share = Math.min(shown / size, 1);
  return card(
    title,
    text("strong", "large", percent(share)),
    element("progress", { value: share, ariaLabel: title }),
    hint(`The pages showed ${counted(shown, "item", count)} at least once, and the catalog has ${count(size)}.`),
  );
}
