// What the user has set up, and the way back from a change to it.

import { rulesOf } from "../shared/rules/cards.js";
import { save, saved } from "../shared/storage.js";
import { idOf } from "./items.js";

const STORAGE_KEY = "nextrank-playground";
const UNDO_STEPS = 50;

export const state = {
  history: [], // entries as a request spells them: an id, or an object with one
  cart: [],
  candidates: [],
  about: {}, // the request's `user_id`, `time` and `context`
  targets: [], // what the user of a case went on to choose
  byUserId: false, // whether the service supplies the history
  query: "",
  objective: null,
  scenario: null, // for the backends' columns; a scenario's column has its own
  cards: [], // the rules, as their editor holds them
  columns: null, // null until the user chooses
  explain: true,
  allSignals: false,
  baseline: "sent",
  seeded: false,
  ...saved(STORAGE_KEY),
};

/** The last answer of GET /backends, with that of GET /attributes as `catalog`. */
export const service = { backends: [], scenarios: [], limits: {} };

const watchers = [];
const replaced = []; // what each edit overwrote, oldest first

export const watch = (watcher) => watchers.push(watcher);

/** Saves the changes without ranking again. */
export function remember(changes) {
  save(STORAGE_KEY, Object.assign(state, changes));
}

export function update(changes) {
  remember(changes);
  for (const watcher of watchers) watcher();
}

/** An update that `undo` can take back. */
export function edit(changes) {
  replaced.push(Object.fromEntries(Object.keys(changes).map((name) => [name, state[name]])));
  if (replaced.length > UNDO_STEPS) replaced.shift();
  update(changes);
}

export const canUndo = () => replaced.length > 0;
export const undo = () => update(replaced.pop());

/** The fields that /rerank and /recommend share. Nothing tried here counts as shown. */
export function requestFields() {
  const rules = rulesOf(state.cards);
  return {
    ...state.about,
    history: state.byUserId ? undefined : state.history,
    cart: state.cart.length ? state.cart.map(idOf) : undefined,
    query: state.query || undefined,
    objective: state.objective ?? undefined,
    scenario: state.scenario ?? undefined,
    rules: Object.keys(rules).length ? rules : undefined,
    record: false,
  };
}
