// Each measure by day and scenario, as a plot and as a table.

import { element, text } from "../shared/dom.js";
import { daysOf, shortDay, weekday } from "./format.js";
import { card, fold, table } from "./parts.js";
import { plot } from "./plot.js";
import { byImportance, MEASURES, scenarioName } from "./totals.js";

const COLOURS = 6; // --series-0 and on, in console.css
const EARLIER = "Period before";

/** Returns a name and the daily rows for each colour. Scenarios beyond the colours share the last. */
function groups({ scenarios, days }) {
  const names = byImportance(scenarios).map(({ scenario }) => scenario);
  const own = names.length > COLOURS ? names.slice(0, COLOURS - 1) : names;
  const rest = days.filter(({ scenario }) => !own.includes(scenario));
  return [
    ...own.map((name) => ({ name: scenarioName(name), rows: days.filter(({ scenario }) => scenario === name) })),
    ...(rest.length ? [{ name: "All others", rows: rest }] : []),
  ];
}

function sums(rows, days, key) {
  const byDay = new Map(days.map((day) => [day, 0]));
  for (const row of rows) byDay.set(row.day, byDay.get(row.day) + row[key]);
  return [...byDay.values()];
}

export function dailyPlots(now, before, today) {
  const [days, shown] = [daysOf(now), groups(now)];
  const names = days.map((day) => (day === today ? "Today, so far" : weekday(day)));

  const ofMeasure = ({ key, title, format }) => {
    const bars = shown.map(({ name, rows }) => ({ name, values: sums(rows, days, key) }));
    const total = { name: "Total", values: sums(now.days, days, key) };
    const line = before.days.length ? { name: EARLIER, values: sums(before.days, daysOf(before), key) } : null;
    const columns = [...bars, total, line].filter(Boolean);
    const rows = names.map((name, at) => [name, ...columns.map(({ values }) => format(values[at]))]);
    const name = `${title} by day`;
    const labels = days.map((day) => (day === today ? "Today" : shortDay(day)));
    return card(
      name,
      plot({ name, labels, titles: names, bars, line, format, unfinished: days.indexOf(today) }),
      legend(shown, line),
      fold("Show as a table", text("div", "long", table(name, ["Day", ...columns.map((each) => each.name)], rows))),
    );
  };
  return text("div", "pair", ...MEASURES.map(ofMeasure));
}

function legend(shown, line) {
  const entry = (kind, name) => element("li", {}, text("i", kind), name);
  const entries = [...shown.map(({ name }, at) => entry(`series-${at}`, name)), line && entry("earlier", line.name)];
  return element("ul", { className: "legend", ariaHidden: "true" }, ...entries);
}
