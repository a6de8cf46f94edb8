// Real users and cases, and the trial user whose clicks go to the live state.

import { call } from "../shared/api.js";
import { freeBackend } from "./choices.js";
import { byId, counted, narrate, onSubmit, say } from "../shared/dom.js";
import { idOf, isInline, label } from "./items.js";
import { addTo } from "./lists.js";
import { service, state, update, userFields } from "./state.js";

const pathOf = (user) => `users/${encodeURIComponent(user)}`;
const present = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));
let shownUser;

async function storedHistory(user, before = Infinity) {
  const { history } = await call(pathOf(user));
  return history.filter(({ time }) => !(time >= before)).slice(-service.limits.max_history).map(present);
}

async function recommended(user) {
  const top_n = Number(byId("how-many").value);
  return (await call("recommend", { ...user, backend: freeBackend(), top_n })).results.map(idOf);
}

async function loadUser(user_id) {
  const history = await storedHistory(user_id);
  const candidates = await recommended({ user_id, record: false });
  update({ about: { user_id }, history, candidates, targets: [], byUserId: true, baseline: "sent" });
  const held = history.length ? counted(history.length, "event") : "Nothing is held on this user";
  return `${held}. The candidates are from /recommend.`;
}

/** Takes a case or a /rerank body. */
export async function showCase(found) {
  const { time, context } = found;
  const user_id = found.user_id?.toString();
  const targets = (found.targets ?? [found.target]).filter((each) => each != null).map(idOf);
  const history = found.history ?? (user_id ? await storedHistory(user_id, seconds(time)) : []);
  update({
    about: present({ user_id, time, context }),
    history: history.slice(-service.limits.max_history),
    candidates: found.retrieved ?? found.candidates,
    targets,
    byUserId: false,
    baseline: "sent",
    ...(found.rules && { rules: JSON.stringify(found.rules) }),
  });
  return targets.length ? "★ marks what this user went on to choose." : "";
}

/** Epochs come in seconds or a finer unit, and a time without a zone is UTC. */
function seconds(time) {
  if (time == null) return Infinity;
  let epoch = Number(time);
  while (epoch > 1e11) epoch /= 1000;
  return epoch || Date.parse(/:\d\d(\.\d+)?$/.test(time) && !/[+-]\d\d:\d\d$/.test(time) ? `${time}Z` : time) / 1000;
}

export function click(entry) {
  byId("results").scrollTop = 0; // where its effect will show
  narrate("click-note", "Posting the click…", async () => {
    // An event carries no text, so the service could make nothing of a typed item.
    if (!service.state || isInline(entry)) {
      state.baseline = "previous";
      addTo("history", [entry]);
      return `${label(entry)} is now in the history on this page.`;
    }
    const { history, about, targets, byUserId } = state;
    const id = state.trial?.id ?? `trial-${Math.random().toString(36).slice(2, 10)}`;
    const trial = { id, before: about.user_id === id ? state.trial.before : { history, about, targets, byUserId } };
    await call("events", { events: [{ user_id: id, item_id: idOf(entry) }] });
    const stored = await storedHistory(id);
    update({ trial, about: { user_id: id }, history: stored, targets: [], byUserId: true, baseline: "previous" });
    say("user-note", `A trial user with ${counted(stored.length, "event")}.`);
    return `Posted a click on ${label(entry)}. The service now ranks ${id} from the events that it holds.`;
  });
}

async function eraseTrial() {
  await call(pathOf(state.trial.id), undefined, { method: "DELETE" });
  const restored = state.about.user_id === state.trial.id && state.trial.before;
  update({ ...restored, trial: null, baseline: "sent" });
  say("click-note", "");
  return "The trial user is erased.";
}

export function showUser() {
  if (shownUser !== state.about.user_id) byId("user").value = (shownUser = state.about.user_id) ?? "";
  byId("random-user").hidden = byId("random-case").hidden = !service.bundle;
  byId("erase-trial").hidden = !state.trial;
  byId("click-hint").textContent = service.state
    ? "Click a result to post it as a trial user's event."
    : "Click a result to add it to the history.";
}

const loading = (work) => () => narrate("user-note", "Loading…", work);

onSubmit("user-form", loading(() => loadUser(byId("user").value.trim())));
byId("user").oninput = () => byId("user").value || update({ about: {}, targets: [], byUserId: false });
byId("random-user").onclick = loading(async () => {
  const [user] = (await call("users?limit=1")).users;
  return user === undefined ? "This bundle holds no users." : loadUser(user);
});
byId("random-case").onclick = loading(async () => showCase(await call("cases/random")));
byId("erase-trial").onclick = loading(eraseTrial);
onSubmit("recommend-form", () =>
  narrate("recommend-note", "Retrieving…", async () => {
    const candidates = await recommended(userFields());
    if (!candidates.length) return "The catalog has nothing to recommend.";
    update({ candidates });
  }),
);
