// What stands above a column's results.

import { curlCommand } from "../shared/api.js";
import { element, text } from "../shared/dom.js";
import { entryFor, label } from "./items.js";

const REMOVED_SHOWN_OPEN = 5;

export function summary(answer, asked) {
  return [facts(answer), targets(answer, asked), ...warnings(answer), removed(answer, asked), prompts(answer)];
}

function facts({ backend, model, score_type, tied, usage, scenario, arm }) {
  const details = [
    arm && `arm ${arm}`,
    scenario ? `${backend}: ${model}` : model,
    score_type !== "score" && score_type.replaceAll("_", " "),
    tied && `${tied} tied`,
    usage && `${usage.input_tokens + usage.output_tokens} tokens`,
    usage?.cost_usd && `$${usage.cost_usd.toPrecision(2)}`,
  ];
  return text("div", "facts", details.filter(Boolean).join(" · "));
}

function targets({ results }, asked) {
  if (!asked.targets.length) return null;
  const places = results.flatMap(({ id }, at) => (asked.targets.includes(id) ? [at + 1] : []));
  if (!places.length) return text("div", "facts", "What the user chose is not in this list.");
  return text("div", "target", `★ at ${places.join(", ")}`);
}

function warnings({ backend, fallback, warnings, results }) {
  const messages = warnings.map((warning) => warning.message);
  if (fallback) messages.unshift(`Answered by ${backend} (${fallback.reason}).`);
  if (!results.length) messages.push("The rules removed every candidate.");
  return messages.map((message) => text("p", "warning", message));
}

function removed({ removed }, asked) {
  if (!removed?.length) return null;
  const lines = removed.map(({ id, rule, attribute }) =>
    text("li", "", text("s", "", label(entryFor(id, asked.candidates))), ` by ${rule}`, attribute && ` on ${attribute}`),
  );
  const list = folded(`${removed.length} removed`, text("ul", "removed", ...lines));
  return Object.assign(list, { open: removed.length <= REMOVED_SHOWN_OPEN });
}

function prompts({ explanation }) {
  const shown = explanation?.prompts?.filter(Boolean).map((each) => text("pre", "prompt", each));
  return shown?.length ? folded("Prompts", text("div", "prompts", ...shown)) : null;
}

export function curl(body) {
  const command = text("pre", "curl", curlCommand(body));
  const copy = element("button", { className: "quiet" }, "Copy");
  copy.onclick = () => {
    // Browsers offer the clipboard only on HTTPS and localhost; elsewhere the selection serves.
    getSelection().selectAllChildren(command);
    navigator.clipboard?.writeText(command.textContent).then(() => (copy.textContent = "Copied"));
  };
  return folded("curl", command, copy);
}

const folded = (title, ...children) => element("details", {}, text("summary", "", title), ...children);
