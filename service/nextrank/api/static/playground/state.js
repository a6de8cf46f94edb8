// What the user has set up. It survives a reload, and ends with the tab, as it may hold a real user.

const STORAGE_KEY = "nextrank-playground";

export const state = {
  history: [], // entries as a request spells them: an id, or an object with one
  candidates: [],
  about: {}, // the request's `user_id`, `time` and `context`
  targets: [], // what the user of a case went on to choose
  trial: null, // {id, before}: the trial user, and what was on the page before their first click
  byUserId: false, // whether the service supplies the history
  rules: "",
  columns: null, // null until the user chooses
  explain: true,
  baseline: "sent",
  seeded: false,
};

/** The last answer of GET /backends. */
export const service = { backends: [], scenarios: [] };

const watchers = [];

export const watch = (watcher) => watchers.push(watcher);

/** Saves the changes without ranking again. */
export function remember(changes) {
  Object.assign(state, changes);
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(state));
  } catch {
    // Storage is full or switched off, so the lists last until a reload.
  }
}

export function update(changes) {
  remember(changes);
  for (const watcher of watchers) watcher();
}

/** The user, as /rerank and /recommend take them. Nothing tried here counts as shown. */
export const userFields = () => ({
  ...state.about,
  history: state.byUserId ? undefined : state.history,
  record: false,
});

try {
  Object.assign(state, JSON.parse(sessionStorage.getItem(STORAGE_KEY)));
} catch {
  // As above.
}
