// The backends and scenarios that can be columns.

import { byId, element, text } from "../shared/dom.js";
import { service, state, update } from "./state.js";

// Best first. Any other type may be slow or billed, so it runs only when Rank is pressed.
const FREE_TYPES = [
  "fusion", "semantic", "sasrec", "lexical", "dcnv2", "lightgcn",
  "buy-again", "trending", "recent", "popularity", "passthrough",
];
const FIRST_COLUMNS = 3;

let choices = [];

function isFree(name) {
  const { type, fallback, tie_break, shortlist } = service.backends.find((each) => each.name === name);
  return FREE_TYPES.includes(type) && [fallback, tie_break, shortlist?.backend].filter(Boolean).every(isFree);
}

const choice = (kind, name, reaches, hint) => ({ kind, name, hint, key: `${kind}:${name}`, free: reaches.every(isFree) });

function ofScenario({ name, backend, split, shadow }) {
  const answering = split ? Object.keys(split) : [backend ?? service.default];
  return choice("scenario", name, [...answering, ...Object.keys(shadow ?? {})], answering.join(" or "));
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
