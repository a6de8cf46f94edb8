// What the catalog says about the entries of the lists.

import { catalogItem, searchCatalog } from "../shared/catalog.js";

const TEXT_FIELDS = ["id", "title", "main_category", "categories", "description"];

export const idOf = (entry) => String(entry.id ?? entry.title ?? entry);
export const itemOf = (entry) => ({ ...catalogItem(idOf(entry)), ...(typeof entry === "object" && entry) });
export const label = (entry) => String(itemOf(entry).title || idOf(entry));
export const isUnknown = (entry) => catalogItem(idOf(entry)) === null && !entry.title;
export const isInline = (entry) => catalogItem(idOf(entry)) === null && Boolean(entry.title);
export const entryFor = (id, entries) => entries.find((entry) => idOf(entry) === id) ?? id;

/** An id of its own keeps a title that equals a catalog id from being taken for that item. */
export const typedEntry = (title) => ({ id: `typed:${title}`, title });

export const attributesOf = (entry) =>
  Object.entries(itemOf(entry)).filter(([name]) => !TEXT_FIELDS.includes(name));

// Ids and titles from examples/catalog.jsonl.
const HISTORY = {
  "coffee-grinder": "Burr coffee grinder",
  "tent-2p": "Two-person backpacking tent",
  "sleeping-bag": "Down sleeping bag, three-season",
};
const CANDIDATES = {
  toner: "Black toner cartridge",
  controller: "Wireless game controller",
  "coffee-beans": "Medium roast coffee beans, 1 kg",
  "dog-bed": "Memory foam dog bed",
  "camp-stove": "Folding camp stove",
  "garden-hose": "Garden hose, 25 m",
  "sleeping-pad": "Inflatable sleeping pad",
  "tent-stakes": "Aluminium tent stakes, set of 10",
};

/** What the page opens with: the example catalog's items, another catalog's first, or typed ones. */
export async function firstLists() {
  const ids = (await searchCatalog("", 200)).map(idOf);
  const isExample = Object.keys({ ...HISTORY, ...CANDIDATES }).every((id) => ids.includes(id));
  if (!isExample && ids.length >= 5) return { history: ids.slice(0, 3), candidates: ids.slice(3, 11) };
  const entries = (titles) => (isExample ? Object.keys(titles) : Object.values(titles).map(typedEntry));
  return { history: entries(HISTORY), candidates: entries(CANDIDATES) };
}
