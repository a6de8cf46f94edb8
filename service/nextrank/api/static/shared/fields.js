// Form controls that hold values of any type, and report each change.

import { element } from "./dom.js";
import { toJson } from "./json.js";

/** `options` are pairs of a value and its words. A `value` that they lack is added, with the words from `wordsFor`. */
export function choice(label, options, value, onChange, wordsFor = String) {
  const isChosen = ([each]) => toJson(each) === toJson(value);
  const all = options.some(isChosen) ? options : [...options, [value, wordsFor(value)]];
  const offered = all.map((option) => element("option", { selected: isChosen(option) }, option[1]));
  return element("select", { ariaLabel: label, onchange: ({ target }) => onChange(all[target.selectedIndex][0]) }, ...offered);
}

/** It reports null while it is empty, and false while it holds something that is no number. */
export function numberField(label, value, onChange, properties = {}) {
  const oninput = ({ target }) => onChange(target.validity.badInput ? false : target.value === "" ? null : target.valueAsNumber);
  return element("input", { type: "number", ariaLabel: label, value: `${value ?? ""}`, oninput, ...properties });
}

export const button = (words, onclick, properties = {}) =>
  element("button", { type: "button", onclick, ...properties }, words);
