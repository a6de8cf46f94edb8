// One ranked candidate: its score, how far it moved, and why.

import { byId, element, say, text } from "../shared/dom.js";
import { movement } from "../shared/movement.js";
import { attributesOf, entryFor, label } from "./items.js";
import { addTo } from "./lists.js";
import { state } from "./state.js";

const SMALLEST_LIFT = 0.005;
const SIGNALS_SHOWN = 3;

/** `baseline` is the order that movement is counted from, unless that is the order sent. */
export function resultCells({ key, answer }, asked, baseline) {
  const { results, explanation } = answer;
  const scores = results.map((result) => result.score).filter((score) => score !== null);
  const [low, high] = [Math.min(0, ...scores), Math.max(0, ...scores)];
  return results.map((result, place) => {
    const { id, index, score } = result;
    const entry = asked.candidates[index];
    const cell = text(
      "div",
      "result",
      element("button", { className: "title roving", name: key, onclick: (event) => click(event, entry) }, label(entry)),
      movement(state.baseline === "sent" ? index : baseline?.indexOf(id), place),
      element("progress", { value: (score ?? low) - low, max: high - low || 1, ariaHidden: true }),
      text("span", "score", score === null ? "not scored" : score.toFixed(3)),
      asked.targets.includes(id) && text("div", "target", "★ chosen next"),
      ruled(entry, asked.cards, explanation?.rules?.[index] ?? []),
      score !== null && reason(explanation?.reasons?.[index], explanation?.legend, asked.history),
    );
    cell.dataset.id = id;
    return cell;
  });
}

/** A trial click is stored nowhere, so that no other user's ranking can see it. */
function click({ detail }, entry) {
  if (detail > 1) return; // by the second press of a double click, another item may have moved under the pointer
  byId("results").scrollTop = 0; // where its effect will show
  state.baseline = "previous";
  addTo("history", [entry]);
  say("click-note", `${label(entry)} is now in the history on this page. Nothing was stored.`);
}

/** The rules that moved it, and the attributes that the editor's rules read. */
function ruled(entry, cards, moves) {
  const tested = cards.flatMap((card) => card.conditions ?? [card]).map(({ attribute }) => attribute);
  const read = attributesOf(entry).filter(([name]) => tested.includes(name));
  const parts = [
    ...moves.map(({ rule, from, to }) => text("mark", "", `${rule}: ${from} → ${to}`)),
    ...read.map(([name, value]) => text("span", "", `${name}: ${value}`)),
  ];
  return parts.length > 0 && text("div", "reason ruled", ...parts);
}

const wordsOf = (signal) => signal.replaceAll("_", " ");

function reason(lifts, legend, history) {
  if (!lifts) return null;
  const [top] = lifts.history;
  const strongest = top?.lift >= SMALLEST_LIFT && entryFor(top.id, history);
  const signals = Object.entries(lifts.signals)
    .filter(([, lift]) => Math.abs(lift) >= SMALLEST_LIFT)
    .sort(([, a], [, b]) => Math.abs(b) - Math.abs(a))
    .slice(0, state.allSignals ? undefined : SIGNALS_SHOWN)
    .map(([name, lift]) =>
      element("span", { title: legend?.[name] ?? "" }, `${wordsOf(name)} ${lift > 0 ? "+" : "−"}${Math.abs(lift).toFixed(2)}`),
    );
  const source = strongest && text("div", "", "lifted by ", text("em", "", label(strongest)));
  return text("div", "reason", source, ...signals);
}

/** Where columns describe one signal in different words, the first column's stand. */
export function showLegend(legends) {
  const all = legends.flatMap((legend) => Object.entries(legend ?? {}));
  const terms = all.filter(([name], place) => all.findIndex(([other]) => other === name) === place);
  byId("signals").replaceChildren(
    ...terms.flatMap(([name, meaning]) => [text("dt", "", wordsOf(name)), text("dd", "", meaning)]),
  );
}
