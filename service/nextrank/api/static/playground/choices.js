// The backends and scenarios that can be columns.

import { armsOf, FREE_TYPES, isFree } from "../shared/costs.js";
import { byId, element, text } from "../shared/dom.js";
import { service, state, update } from "./state.js";

const FIRST_COLUMNS = matchMedia("(max-width: 500px)").matches ? 2 : 3; // as many as fit

let choices = [];

function choice(kind, name, reaches, hint) {
  return { kind, name, hint, key: `${kind}:${name}`, free: reaches.every((backend) => isFree(service, backend)) };
}

function ofScenario(scenario) {
  const arms = armsOf(service, scenario);
  return choice("scenario", scenario.name, [...arms, ...Object.keys(scenario.shadow ?? {})], arms.join(" or "));
}

export const freeBackend = () => choices.find(({ kind, free }) => kind === "backend" && free)?.name;

export function chosen() {
  const kept = choices.filter(({ key }) => state.columns?.includes(key));
  if (kept.length || state.columns?.length === 0) return kept;
  const free = choices.filter((each) => each.free);
  return free.length ? free.slice(0, FIRST_COLUMNS) : choices.slice(0, 1);
}

export function showChoices() {
  const merit = ({ type }) => (FREE_TYPES.includes(type) ? FREE_TYPES.indexOf(type) : FREE_TYPES.length);
  const backends = service.backends.toSorted((a, b) => merit(a) - merit(b));
  choices = [
    ...backends.map(({ name, model }) => choice("backend", name, [name], model)),
    ...service.scenarios.map(ofScenario),
  ];
  const onchange = () => update({ columns: [...byId("choices").querySelectorAll(":checked")].map((box) => box.value) });
  const boxes = choices.map((each) => {
    const box = element("input", { type: "checkbox", value: each.key, checked: chosen().includes(each), onchange });
    return element("label", { title: each.hint }, box, each.name, kindOf(each));
  });
  byId("choices").replaceChildren(...boxes);
}

export const kindOf = ({ kind }) => kind === "scenario" && text("small", "", " scenario");
