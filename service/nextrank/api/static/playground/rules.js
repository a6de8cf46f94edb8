// The rules editor.

import { byId, debounced, element, say } from "../shared/dom.js";
import { attributesOf, idOf, itemOf } from "./items.js";
import { state, update } from "./state.js";

const editor = byId("rules");
let shownRules;

const attributes = () => state.candidates.flatMap(attributesOf).filter(([name]) => name !== "score");
const firstOf = (type) => attributes().find(([, value]) => typeof value === type);
const category = () => state.candidates.flatMap((entry) => itemOf(entry).categories ?? []).at(-1);

/** Made from the candidates at hand, so that each does something. One that cannot is undefined. */
function examples() {
  const [flag, number, word] = ["boolean", "number", "string"].map(firstOf);
  const [last, categories] = [state.candidates.at(-1), category()];
  const cheap = number && { [number[0]]: { lte: number[1] } };
  const [where, grouping] = [categories ? { categories } : cheap, word?.[0] ?? (categories && "categories")];
  return {
    filter: flag ? { [flag[0]]: true } : (cheap ?? where),
    boost: where && [{ where, by: 3 }],
    pin: last && [{ id: idOf(last), position: 1 }],
    max_per: grouping && [{ attribute: grouping, count: 1, window: 5 }],
    diversity: 0.3,
    exclude_seen: true,
  };
}

/** Throws if the editor holds no JSON. The service judges the rest. */
export function currentRules() {
  try {
    return state.rules.trim() ? JSON.parse(state.rules) : undefined;
  } catch (error) {
    throw new Error(`The rules are not valid JSON: ${error.message}`);
  }
}

export function showRules() {
  if (shownRules !== state.rules) editor.value = shownRules = state.rules;
  const names = [...new Set(attributes().map(([name]) => name)), category() && "categories"].filter(Boolean);
  const offered = examples();
  for (const button of byId("examples").children) button.disabled = !offered[button.name];
  try {
    currentRules();
    say("rules-note", `The candidates have ${names.join(", ") || "no attributes"}.`);
  } catch (error) {
    say("rules-note", error.message, true);
  }
}

export function takeEdits() {
  if (editor.value !== state.rules) update({ rules: (shownRules = editor.value) });
}

function addExample(name) {
  takeEdits();
  try {
    const rules = Object.entries({ ...currentRules(), [name]: examples()[name] });
    const lines = rules.map(([rule, value]) => `${JSON.stringify(rule)}: ${JSON.stringify(value)}`);
    update({ rules: `{${lines.join(",\n ")}}` });
  } catch (error) {
    say("rules-note", error.message, true);
  }
}

editor.oninput = debounced(takeEdits, 400);
byId("clear-rules").onclick = () => update({ rules: (editor.value = "") });
byId("examples").append(
  ...Object.keys(examples()).map((name) => element("button", { name, onclick: () => addExample(name) }, `+ ${name}`)),
);
