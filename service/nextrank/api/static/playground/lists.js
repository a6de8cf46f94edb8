// The history, the cart and the candidates.

import { byId, element, text } from "../shared/dom.js";
import { idOf, isUnknown, label } from "./items.js";
import { keepingFocus, rove } from "./keyboard.js";
import { edit, state } from "./state.js";

export const LISTS = ["history", "cart", "candidates"];

const ORDER = { history: "oldest first", cart: "in one order", candidates: "as sent" };

/** A history that is edited here is sent with the request from then on. */
export function setList(name, entries) {
  if (name === "history") edit({ history: entries, byUserId: false });
  else edit({ [name]: [...new Map(entries.map((entry) => [idOf(entry), entry])).values()] });
}

export const addTo = (name, entries) => setList(name, [...state[name], ...entries]);

export function showLists() {
  for (const name of LISTS) {
    const [list, entries] = [byId(name), state[name]];
    keepingFocus(list, () => list.replaceChildren(...entries.map((entry, at) => chip(name, entry, at))));
    const unknown = entries.filter(isUnknown).length;
    const facts = [entries.length, unknown ? `${unknown} not in the catalog` : ORDER[name]];
    byId(`${name}-count`).textContent = entries.length ? facts.join(", ") : "";
  }
}

function chip(name, entry, place) {
  const onclick = () => setList(name, state[name].toSpliced(place, 1));
  const remove = element("button", { className: "roving", onclick, ariaLabel: `Remove ${label(entry)}` }, "×");
  const properties = { title: `${label(entry)} (${idOf(entry)})`, className: isUnknown(entry) ? "unknown" : "" };
  return element("li", properties, entry.type && text("small", "", entry.type), text("span", "", label(entry)), remove);
}

for (const name of LISTS) {
  rove(byId(name));
  byId(`clear-${name}`).onclick = () => setList(name, []);
}
