// One retrain: its verdict in plain words, and the gate's figures.

import { counted, element, text } from "../shared/dom.js";
import { capitalised, count, lead, moment, percent, score } from "./format.js";
import { badge, bullets, figure, fold, hint, table } from "./parts.js";

const OUTCOMES = {
  running: ["wait", "Running", "This retrain is under way. The model in use goes on ranking meanwhile."],
  passed: ["good", "Passed", "The new model passed the gate and went live."],
  kept: ["wait", "Old model kept", "The new model was not shown to be as good. The old one stayed, and was given the latest items and events."],
  ungated: ["wait", "Not checked", "The new model went live without a check, because the gate was turned off."],
  refused: ["bad", "Refused", "The gate found a fault in the data or in the new model. Nothing changed."],
  failed: ["bad", "Failed", "The retrain ended with an error. Nothing changed."],
  killed: ["bad", "Interrupted", "The retrain was stopped before it ended, perhaps by a restart or a lack of memory."],
};
// These follow KINDS in schema/subject.py and NEW and OLD in training/gate/verdict.py.
const KINDS = {
  rerank: "your retriever's lists",
  recommend: "recommendations",
  similar: "similar items",
  cart: "carts",
  search: "searches",
  hits: "your search engine's hits",
};
const [NEW, OLD] = ["the new model", "the old bundle"];

export function retrainCard(run, serving) {
  const [tone, label, meaning] = OUTCOMES[run.outcome];
  const reasons = [...(run.gate?.reasons ?? []), run.error].filter(Boolean);
  return text(
    "section",
    "card retrain",
    text("div", "top", element("h3", {}, moment(run.started_at)), badge(tone, label), run.bundle === serving && badge("plain", "In use")),
    element("p", {}, meaning),
    reasons.length > 0 && bullets(reasons),
    hint(facts(run)),
    run.gate && gateFigures(run.gate),
  );
}

function facts({ counts, started_at, ended_at, bundle }) {
  const seconds = ended_at - started_at;
  return [
    counts.events && counted(counts.events, "event", count),
    counts.items && counted(counts.items, "item", count),
    counts.cases_with_targets && `${counted(counts.cases_with_targets, "ranking", count)} that users acted on`,
    ended_at && (seconds < 120 ? `Took ${count(seconds)} s` : `Took ${count(seconds / 60)} min`),
    bundle && `Version ${bundle}`,
  ].filter(Boolean).join(" · ");
}

function gateFigures({ evaluations, overlap }) {
  const stay = Object.entries(overlap).map(([kind, share]) => `${percent(share)} on ${KINDS[kind] ?? kind}`);
  if (!evaluations.length && !stay.length) return null;
  const scores = evaluations.length
    ? [
        table("The gate's figures", ["Checked on", "Cases", "New model", "Old model", "Difference", "Best simple rule"], evaluations.map(row)),
        hint("A score (NDCG@10) is higher when what users went on to choose was nearer the top. A difference has its 99% interval below it; one that crosses zero shows no change."),
      ]
    : [hint("There were too few later events to score the models.")];
  return fold("The gate's figures", ...scores, stay.length > 0 && hint(`Of the old model's first ten items, these shares stay: ${stay.join(", ")}.`));
}

function row({ kind, judged_on, cases, ndcg_at_10, lead: gap }) {
  const { [NEW]: fresh, [OLD]: old, ...rules } = ndcg_at_10;
  const [best] = Object.entries(rules).sort((a, b) => b[1] - a[1]);
  return [
    figure(capitalised(KINDS[kind] ?? kind), `by ${judged_on}`),
    count(cases),
    score(fresh),
    score(old),
    gap ? figure(lead(gap[0]), `${lead(gap[1])} to ${lead(gap[2])}`) : lead(null),
    best ? figure(score(best[1]), best[0]) : score(null),
  ];
}
