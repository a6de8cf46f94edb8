// Keeps data over a reload. It ends with the tab, as it may hold a real user.

import { fromJson, toJson } from "./json.js";

/** Where storage is full or switched off, the data lasts until a reload. */
export function save(key, data) {
  try {
    sessionStorage.setItem(key, toJson(data));
  } catch {}
}

export function saved(key) {
  try {
    return fromJson(sessionStorage.getItem(key));
  } catch {
    return null;
  }
}
