// What the service says about the catalog. Answers are kept until `forgetCatalog`.

import { call } from "./api.js";
import { toJson } from "./json.js";

const LOOKUP_IDS = 200;
const LOOKUP_CHARS = 6000; // proxies refuse an address of 8 kB

const items = new Map(); // id to item, or to null for an id that the catalog lacks
const counts = new Map();

/** Returns null for an id that the catalog lacks, and undefined for one that was not looked up. */
export const catalogItem = (id) => items.get(`${id}`.trim());
export const titleOf = (id) => catalogItem(id)?.title || `${id}`;

export function forgetCatalog() {
  items.clear();
  counts.clear();
}

const queryFor = (ids) => `${new URLSearchParams(ids.map((id) => ["id", id]))}`;

function keep(found) {
  for (const { attributes, ...item } of found) items.set(item.id, { ...attributes, ...item });
}

export async function lookUp(ids, signal) {
  const missing = [...new Set(ids.map((id) => `${id}`.trim()))].filter((id) => !items.has(id));
  while (missing.length) {
    let chars = 0;
    const fitting = missing.slice(0, LOOKUP_IDS).filter((id) => (chars += queryFor([id]).length) < LOOKUP_CHARS);
    const found = fitting.length ? (await call(`items?${queryFor(fitting)}`, undefined, { signal })).items : [];
    for (const id of missing.splice(0, fitting.length || 1)) items.set(id, null);
    keep(found);
  }
}

export async function searchCatalog(q, limit) {
  const found = (await call(`items?${new URLSearchParams({ q, limit })}`)).items;
  keep(found);
  return found;
}

export const noteOn = (item) => [item.id, item.categories?.at(-1) ?? item.main_category].filter(Boolean).join(" · ");

/** Returns an attribute's commonest values among those that hold `q`. */
export async function valuesOf(name, q) {
  return (await call(`attributes?${new URLSearchParams({ name, q })}`)).attributes[0]?.values ?? [];
}

/** Returns {count, size, examples} for the items that meet `where`. */
export async function matches(where) {
  const key = toJson(where);
  if (!counts.has(key)) counts.set(key, await call("matches", { where }));
  return counts.get(key);
}
