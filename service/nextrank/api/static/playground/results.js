// One ranked candidate: its score, how far it moved, and why.

import { byId, element, text } from "../shared/dom.js";
import { attributesOf, entryFor, label } from "./items.js";
import { state } from "./state.js";
import { click } from "./users.js";

const SMALLEST_LIFT = 0.005;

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
      element("button", { className: "title roving", name: key, onclick: () => click(entry) }, label(entry)),
      movement(state.baseline === "sent" ? index : baseline?.indexOf(id), place),
      element("progress", { value: (score ?? low) - low, max: high - low || 1, ariaHidden: true }),
      text("span", "score", score === null ? "not scored" : score.toFixed(3)),
      asked.targets.includes(id) && text("div", "target", "★ chosen next"),
      ruled(entry, asked.rules, explanation?.rules?.[index] ?? []),
      score !== null && reason(explanation?.reasons?.[index], explanation?.legend, asked.history),
    );
    cell.dataset.id = id;
    return cell;
  });
}

function movement(from, to) {
  if (from === undefined) return text("span", "move");
  if (from < 0) return text("span", "move up", "new");
  const [direction, arrow] = from > to ? ["up", "▲"] : from < to ? ["down", "▼"] : ["same", "="];
  const properties = { className: `move ${direction}`, title: `From place ${from + 1}` };
  return element("span", properties, `${arrow} ${Math.abs(from - to) || ""}`.trim());
}

/** The rules that moved it, and the attributes that the editor's rules read. */
function ruled(entry, rules, moves) {
  const read = attributesOf(entry).filter(([name]) => rules.includes(JSON.stringify(name)));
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
