// The request's query, objective and scenario.

import { byId, debounced } from "../shared/dom.js";
import { choice } from "../shared/fields.js";
import { toJson } from "../shared/json.js";
import { objectiveChoice } from "../shared/objective.js";
import { service, state, update } from "./state.js";

const box = byId("query");
let shownQuery, shownChoices;

export function showRequest() {
  if (shownQuery !== state.query) box.value = shownQuery = state.query;
  const names = service.scenarios.map(({ name }) => name);
  byId("scenario").hidden = !names.length;
  if (!service.catalog || shownChoices === choices()) return;
  shownChoices = choices();
  const scenarios = [[null, "none"], ...names.map((name) => [name, `${name}, with each backend`])];
  byId("objective").lastChild.replaceWith(objectiveChoice(service.catalog.attributes, state.objective, chooser("objective")));
  byId("scenario").lastChild.replaceWith(choice("Scenario", scenarios, state.scenario, chooser("scenario")));
}

const choices = (changes) => {
  const { objective, scenario } = { ...state, ...changes };
  return toJson([objective, scenario, service.catalog.attributes, service.scenarios]);
};

/** A choice that the user made is not drawn again, so that it keeps the focus. */
const chooser = (name) => (value) => {
  shownChoices = choices({ [name]: value });
  update({ [name]: value });
};

export function takeQuery() {
  if (box.value.trim() !== state.query) update({ query: (shownQuery = box.value.trim()) });
}

box.oninput = debounced(takeQuery, 250);
