// Real users and cases, and candidates from /recommend. It offers only what this key and this service can do.

import { call } from "../shared/api.js";
import { freeBackend } from "./choices.js";
import { byId, counted, narrate, onSubmit } from "../shared/dom.js";
import { cardsOf } from "../shared/rules/cards.js";
import { secondsOf } from "../shared/rules/dates.js";
import { historyOf, randomUser } from "../shared/users.js";
import { idOf } from "./items.js";
import { edit, requestFields, service, state } from "./state.js";

const present = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));
const newest = (history) => history.slice(-service.limits.max_history);
let shownUser;

async function storedHistory(user, before = Infinity) {
  const history = await historyOf(user);
  return newest(history.filter(({ time }) => !(time >= before))).map(present);
}

/** It sends no rules, so that the columns can show what the rules remove. */
async function recommended(fields) {
  const top_n = Number(byId("how-many").value);
  return (await call("recommend", { ...fields, rules: undefined, backend: freeBackend(), top_n })).results.map(idOf);
}

async function loadUser(user_id) {
  const history = await storedHistory(user_id);
  if (!history.length) throw new Error("No user with this id has any events, so the page is unchanged. Check the id.");
  const candidates = await recommended({ ...requestFields(), time: undefined, context: undefined, history: undefined, user_id });
  edit({ about: { user_id }, history, ...(candidates.length && { candidates }), targets: [], byUserId: true, baseline: "sent" });
  return `${counted(history.length, "event")}.${candidates.length ? " The candidates are from /recommend." : ""}`;
}

/** Takes a case or a /rerank body. */
export async function showCase(found) {
  const { time, context, rules, objective = null } = found;
  const user_id = found.user_id?.toString();
  const targets = (found.targets ?? [found.target]).filter((each) => each != null).map(idOf);
  // The editor holds only valid rules, so the service judges them first. Without candidates, no model is asked.
  if (rules || objective) await call("rerank", { history: [], candidates: [], rules, objective, backend: freeBackend(), record: false });
  const canRead = user_id && service.may_write;
  const history = found.history ?? (canRead ? await storedHistory(user_id, time == null ? Infinity : secondsOf(time)) : []);
  const byUserId = Boolean(user_id) && !found.history && !canRead;
  edit({
    about: present({ user_id, time, context }),
    history: newest(history),
    cart: found.cart ?? [],
    candidates: found.retrieved ?? found.candidates,
    query: `${found.query ?? ""}`,
    targets,
    byUserId,
    baseline: "sent",
    ...(rules && { cards: cardsOf(rules) }),
    ...(objective && { objective }),
    ...(service.scenarios.some(({ name }) => name === found.scenario) && { scenario: found.scenario }),
  });
  if (byUserId) return "The service ranks with this user's stored history, which this key cannot show.";
  return targets.length ? "★ marks what this user went on to choose." : "";
}

export function showUser() {
  const { may_write, bundle, catalog_size } = service;
  if (shownUser !== state.about.user_id) byId("user").value = (shownUser = state.about.user_id) ?? "";
  byId("user-card").hidden = !bundle && !service.state && !state.about.user_id && !state.targets.length;
  byId("user-form").hidden = !may_write || (!bundle && !service.state);
  byId("user-limit").hidden = may_write !== false;
  byId("random-user").hidden = !may_write || !bundle;
  byId("random-case").hidden = !may_write || !bundle || bundle.holdout === "none";
  byId("recommend-form").hidden = !catalog_size;
}

const loading = (work) => () => narrate("user-note", "Loading…", work);

onSubmit("user-form", loading(() => loadUser(byId("user").value.trim())));
byId("user").onchange = ({ target }) => {
  if (!target.value && state.about.user_id) edit({ about: {}, targets: [], byUserId: false });
};
byId("random-user").onclick = loading(async () => loadUser(await randomUser()));
byId("random-case").onclick = loading(async () => showCase(await call("cases/random")));
onSubmit("recommend-form", () =>
  narrate("recommend-note", "Retrieving…", async () => {
    const candidates = await recommended(requestFields());
    if (!candidates.length) return "The catalog has nothing to recommend.";
    edit({ candidates });
  }),
);
