// The shared rule editor, working on this page's candidates.

import { byId, debounced } from "../shared/dom.js";
import { secondsOf } from "../shared/rules/dates.js";
import { ruleEditor } from "../shared/rules/editor.js";
import { attributesOf, idOf, label } from "./items.js";
import { edit, remember, service, state, update } from "./state.js";

const KINDS = { number: "number", boolean: "boolean" };

const rankSoon = debounced(() => update({}), 200);
let shown = {}; // what the editor was made from
let editor;

/** Pasted candidates may bring attributes that the catalog lacks. */
function attributes() {
  const own = state.candidates.flatMap(attributesOf).filter(([name]) => name !== "score");
  const kinds = new Map(service.catalog.attributes.map(({ name, kind }) => [name, kind]));
  for (const [name, value] of own) if (!kinds.has(name)) kinds.set(name, KINDS[typeof value] ?? "text");
  return [...kinds].map(([name, kind]) => ({ name, kind }));
}

export function showRules() {
  if (!service.catalog) return;
  const made = { cards: state.cards, catalog: service.catalog, names: attributes().map(({ name }) => name).join() };
  if (Object.keys(made).every((key) => made[key] === shown[key])) return editor.check();
  shown = made;
  editor = ruleEditor(state.cards, {
    ...service.catalog,
    attributes: attributes(),
    candidates: () => state.candidates.map((entry) => ({ id: idOf(entry), title: label(entry) })),
    now: () => (state.about.time == null ? undefined : secondsOf(state.about.time)),
    onChange() {
      remember({});
      rankSoon();
    },
  });
  byId("rules").replaceChildren(editor.node);
}

byId("clear-rules").onclick = () => edit({ cards: [] });
