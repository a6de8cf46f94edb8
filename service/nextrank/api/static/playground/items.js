// What the catalog says about the entries of the lists.

import { call } from "../shared/api.js";

const LOOKUP_IDS = 200;
const LOOKUP_CHARS = 6000; // proxies refuse an address of 8 kB
const TEXT_FIELDS = ["id", "title", "main_category", "categories", "description"];

const catalog = new Map(); // id to item, or to null for an id that the catalog lacks

export const idOf = (entry) => String(entry.id ?? entry.title ?? entry);
export const itemOf = (entry) => ({ ...catalog.get(idOf(entry)), ...(typeof entry === "object" && entry) });
export const label = (entry) => String(itemOf(entry).title || idOf(entry));
export const isUnknown = (entry) => catalog.get(idOf(entry)) === null && !entry.title;
export const isInline = (entry) => catalog.get(idOf(entry)) === null && Boolean(entry.title);
export const entryFor = (id, entries) => entries.find((entry) => idOf(entry) === id) ?? id;
export const forgetCatalog = () => catalog.clear();

/** An id of its own keeps a title that equals a catalog id from being taken for that item. */
export const typedEntry = (title) => ({ id: `typed:${title}`, title });

export const attributesOf = (entry) =>
  Object.entries(itemOf(entry)).filter(([name]) => !TEXT_FIELDS.includes(name));

const queryFor = (ids) => `${new URLSearchParams(ids.map((id) => ["id", id]))}`;

export async function lookUp(entries, signal) {
  const missing = [...new Set(entries.map(idOf))].filter((id) => !catalog.has(id));
  while (missing.length) {
    let chars = 0;
    const fitting = missing.slice(0, LOOKUP_IDS).filter((id) => (chars += queryFor([id]).length) < LOOKUP_CHARS);
    const { items } = fitting.length ? await call(`items?${queryFor(fitting)}`, undefined, { signal }) : { items: [] };
    for (const id of missing.splice(0, fitting.length || 1)) catalog.set(id, null);
    for (const { attributes, ...item } of items) catalog.set(item.id, { ...attributes, ...item });
  }
}

export async function searchCatalog(q, limit) {
  return (await call(`items?${new URLSearchParams({ q, limit })}`)).items;
}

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
