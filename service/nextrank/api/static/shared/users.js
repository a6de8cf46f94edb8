// Real users, whom only a write key may read.

import { call } from "./api.js";

/** Returns the user's events, oldest first. It is empty for an unknown user. */
export async function historyOf(id, signal) {
  // A browser would read such an id as a folder of the address.
  if (/^\.{0,2}$/.test(id)) throw new Error("Type a user's id first.");
  return (await call(`users/${encodeURIComponent(id)}`, undefined, { signal })).history;
}

export async function randomUser() {
  const [id] = (await call("users?limit=1")).users;
  if (id === undefined) throw new Error("This model holds no users to choose from. Type a user's id.");
  return id;
}
