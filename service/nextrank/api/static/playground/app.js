// Connects to the service, ranks after each edit, and carries on after an outage.

import { call, connection, outage, useKey } from "../shared/api.js";
import { forgetCatalog, lookUp } from "../shared/catalog.js";
import { showChoices } from "./choices.js";
import { draw, hint, rank } from "./comparison.js";
import { byId, onSubmit, say } from "../shared/dom.js";
import { firstLists, idOf } from "./items.js";
import { showLists } from "./lists.js";
import { showRequest, takeQuery } from "./request.js";
import { showRules } from "./rules.js";
import { search } from "./search.js";
import { canUndo, remember, service, state, undo, update, watch } from "./state.js";
import { showUser } from "./users.js";

const RETRY_MS = 2000;

let run = new AbortController();
let retry = null;

async function connect() {
  try {
    Object.assign(service, await call("backends"), { catalog: await call("attributes") });
    if (!state.seeded) remember({ ...(await firstLists()), seeded: true });
  } catch (error) {
    if (error.status === 403) notify("That key cannot rank. Enter an API key or a write key at the top.");
    else if (!error.announced) outage(error.message);
    return hint("Waiting for the service.");
  }
  byId("notice").hidden = true;
  Object.assign(byId("banner"), { textContent: service.notice ?? "", hidden: !service.notice });
  for (const note of document.querySelectorAll(".note.error")) say(note.id, "");
  forgetCatalog(); // it may have come back with another
  if (!service.scenarios.some(({ name }) => name === state.scenario)) remember({ scenario: null });
  showChoices();
  search();
  refresh();
}

async function refresh(pressed = false) {
  run.abort();
  const { signal } = (run = new AbortController());
  showInputs();
  if (!service.backends.length) return;
  try {
    await lookUp([...state.history, ...state.cart, ...state.candidates].map(idOf), signal);
    if (signal.aborted) return;
    showInputs();
    await rank(signal, pressed);
  } catch (error) {
    if (!signal.aborted) hint(error.message);
  }
}

function showInputs() {
  showUser();
  showLists();
  showRequest();
  showRules();
  byId("undo").disabled = !canUndo();
  Object.assign(byId("all-signals"), { checked: state.allSignals, disabled: !state.explain });
  byId("explain").checked = state.explain;
  byId("baseline").value = state.baseline;
}

function notify(message) {
  Object.assign(byId("notice"), { textContent: message, hidden: false });
}

function rankNow() {
  takeQuery();
  refresh(true);
  byId("comparison").scrollIntoView({ block: "nearest" });
}

connection.addEventListener("refused", ({ detail }) => notify(detail));
connection.addEventListener("outage", ({ detail }) => {
  notify(`${detail} Your lists are kept, and the page will carry on when it is back.`);
  retry ??= setTimeout(() => {
    retry = null;
    connect();
  }, RETRY_MS);
});
onSubmit("key-form", () => {
  useKey(byId("key").value);
  connect();
});
byId("explain").onchange = ({ target }) => update({ explain: target.checked });
byId("baseline").onchange = ({ target }) => {
  remember({ baseline: target.value });
  draw();
};
byId("all-signals").onchange = ({ target }) => {
  remember({ allSignals: target.checked });
  draw();
};
byId("undo").onclick = () => {
  for (const id of ["user-note", "click-note"]) say(id, "");
  undo();
  if (!canUndo()) byId("rank").focus();
};
byId("rank").onclick = rankNow;
document.onkeydown = (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  rankNow();
};
watch(refresh);
showInputs();
connect();
