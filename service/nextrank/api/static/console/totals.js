// A period's four measures against the period before, in total and by scenario.

import { element, text } from "../shared/dom.js";
import { count, money, percent, precise } from "./format.js";
import { card, figure, hint, table } from "./parts.js";

export const MEASURES = [
  { key: "rankings", title: "Rankings", format: count },
  { key: "clicks", title: "Clicks", format: count },
  { key: "orders", title: "Orders", format: count },
  { key: "money", title: "Attributed money", format: money },
];
const NOTHING = { rankings: 0, users: 0, clicks: 0, orders: 0, money: 0, fallbacks: 0, without_history: 0, p50_ms: null, p99_ms: null };

export const scenarioName = (name) => name ?? "(no scenario)";

/** A user with no history gets a stand-in by design, which is no news. */
const failures = ({ fallbacks, without_history }) => fallbacks - without_history;

function change(now, before) {
  if (before <= 0) return null;
  const size = percent(Math.abs(now / before - 1));
  if (size === percent(0)) return text("span", "change", "no change");
  const [tone, arrow] = now > before ? ["up", "▲"] : ["down", "▼"];
  return text("span", `change ${tone}`, element("span", { role: "img", ariaLabel: tone }, arrow), ` ${size}`);
}

export function tiles({ total, shop }, before) {
  const context = {
    rankings: "Lists that nextrank ranked",
    clicks: total.rankings > 0 && `${precise((100 * total.clicks) / total.rankings)} for every 100 rankings`,
    orders: shop.orders > 0 && `The whole shop had ${count(shop.orders)}`,
    money: shop.money > 0 && `The whole shop took ${money(shop.money)}`,
  };
  const tile = ({ key, title, format }) => {
    const earlier = before.total[key];
    return element(
      "section",
      { className: "card tile", ariaLabel: title },
      element("h3", {}, title),
      element("strong", {}, format(total[key])),
      element("p", {}, change(total[key], earlier), " ", text("span", "hint", earlier > 0 ? `from ${format(earlier)}` : "None in the period before")),
      context[key] && hint(context[key]),
    );
  };
  return text("div", "tiles", ...MEASURES.map(tile));
}

/** The scenarios that earned most come first. */
export const byImportance = (scenarios) => scenarios.toSorted((a, b) => b.money - a.money || b.rankings - a.rankings);

export function scenarioTable(now, before) {
  const [current, earlier] = [now, before].map(({ scenarios }) => new Map(byImportance(scenarios).map((each) => [each.scenario, each])));
  // A scenario that has gone quiet keeps its row, since that is news.
  const rows = [...new Set([...current.keys(), ...earlier.keys()])].map((name) => {
    const [figures, past] = [current, earlier].map((period) => period.get(name) ?? NOTHING);
    const fallbacks = failures(figures) > 0 && `${count(failures(figures))} by a fallback`;
    return [
      scenarioName(name),
      ...MEASURES.map(({ key, format }) => figure(format(figures[key]), change(figures[key], past[key]), key === "rankings" && fallbacks)),
      figures.p50_ms === null ? "–" : figure(`${precise(figures.p50_ms)} ms`, `99% within ${precise(figures.p99_ms)} ms`),
    ];
  });
  return card(
    "By scenario",
    hint("A scenario is a place where your shop asks for a ranking, such as the home page. Arrows compare with the period before."),
    table("By scenario", ["Scenario", ...MEASURES.map(({ title }) => title), "Usual answer time"], rows),
    failures(now.total) > 0 && hint("A fallback is a simpler ranking. It answers when the chosen backend fails, is full or is too slow."),
  );
}
