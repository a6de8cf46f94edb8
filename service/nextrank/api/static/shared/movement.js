// How far an item moved between two lists.

import { element, text } from "./dom.js";

/** Places count from 0. `from` is negative for an item that the other list lacks, and undefined without such a list. */
export function movement(from, to) {
  if (from === undefined) return text("span", "move");
  if (from < 0) return text("span", "move up", "new");
  const [direction, arrow] = from > to ? ["up", "▲"] : from < to ? ["down", "▼"] : ["same", "="];
  const properties = { className: `move ${direction}`, title: `From place ${from + 1}` };
  return element("span", properties, `${arrow} ${Math.abs(from - to) || ""}`.trim());
}
