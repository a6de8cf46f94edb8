// The rankings side by side, in one table so that equal places stay level.

import { call } from "../shared/api.js";
import { chosen, kindOf } from "./choices.js";
import { byId, element, text } from "../shared/dom.js";
import { keepingFocus, rove } from "./keyboard.js";
import { curl, summary } from "./notes.js";
import { resultCells, showLegend } from "./results.js";
import { requestFields, state } from "./state.js";

const SLOW_PATIENCE_S = 300;

const results = byId("results");
const latestOrders = new Map(); // by column
let columns = [];
let asked; // the lists as they were sent

/** Columns that may be slow or billed run only when `pressed`. */
export async function rank(signal, pressed) {
  if (!state.candidates.length) return hint("Add some candidates.");
  if (!chosen().length) return hint("Choose a backend.");
  const body = { ...requestFields(), candidates: state.candidates };
  asked = structuredClone(state);
  columns = chosen().map((choice) => ({
    ...choice,
    body: { ...body, [choice.kind]: choice.name },
    previous: latestOrders.get(choice.key),
    stale: columns.find(({ key }) => key === choice.key)?.cells,
    message: choice.free || pressed ? "Ranking…" : "Press Rank to run. It may be slow, or bill each request.",
  }));
  draw();
  const free = columns.filter((column) => column.free);
  if (pressed) for (const column of columns) if (!column.free) fill(column, signal);
  await Promise.all(free.map((column) => fill(column, signal)));
  for (const column of free) if (column.answer && asked.explain) await time(column, signal);
}

export function hint(message) {
  columns = [];
  results.replaceChildren(text("p", "hint", message));
}

async function fill(column, signal) {
  const options = { signal, patienceS: column.free ? undefined : SLOW_PATIENCE_S };
  try {
    const answer = await call("rerank", { ...column.body, explain: asked.explain }, options);
    if (signal.aborted) return;
    column.answer = answer;
    column.order = answer.results.map(({ id }) => id);
    latestOrders.set(column.key, column.order);
    if (!asked.explain) column.latency = latencyOf(answer);
    else if (!column.free) column.latency = `${latencyOf(answer)} with explaining`;
  } catch (error) {
    column.error = error.message;
  }
  if (!signal.aborted) draw();
}

/** Explaining takes time, and so does waiting for another column, so a plain request goes alone. */
async function time(column, signal) {
  const answer = await call("rerank", column.body, { signal }).catch(() => null);
  if (answer) column.badge.textContent = column.latency = latencyOf(answer);
}

const latencyOf = (answer) => `${answer.timing_ms.total.toFixed(1)} ms`;

export function draw() {
  if (!columns.length) return;
  for (const column of columns) {
    const baseline = { previous: column.previous, first: columns[0].order }[state.baseline];
    column.badge = text("span", "latency", column.latency);
    // While a quick column waits it keeps its last rows, so that the page does not jump.
    const waiting = column.free && !column.error ? column.stale : [];
    column.cells = column.answer ? resultCells(column, asked, baseline) : (waiting ?? []);
  }
  const length = Math.max(...columns.map(({ cells }) => cells.length));
  const row = (first, make) => element("tr", {}, first, ...columns.map((column) => cellOf(column, make(column))));
  const place = (at) => element("th", { scope: "row" }, `${at + 1}`);
  const { scrollTop, scrollLeft } = results;
  keepingFocus(results, () => {
    const rows = Array.from({ length }, (_, at) => row(place(at), ({ cells }) => element("td", {}, cells[at])));
    const head = element("thead", {}, row(element("td"), heading));
    results.replaceChildren(element("table", {}, head, element("tbody", {}, row(element("td"), notes), ...rows)));
  });
  Object.assign(results, { scrollTop, scrollLeft });
  showLegend(columns.map(({ answer }) => answer?.explanation?.legend));
}

function cellOf({ key, answer, error }, cell) {
  cell.dataset.column = key;
  cell.classList.toggle("waiting", !answer && !error);
  return cell;
}

const heading = (column) => element("th", { scope: "col" }, column.name, kindOf(column), column.badge);

function notes(column) {
  const said = column.error ? text("p", "error", column.error) : text("p", "hint", column.message);
  const parts = column.answer ? summary(column.answer, asked) : [said];
  column.curl ??= curl({ ...column.body, explain: asked.explain || undefined });
  return text("td", "notes", ...parts, column.curl);
}

/** Marks the candidate under the pointer or the focus in every column. */
function follow({ target }) {
  const id = target.closest(".result")?.dataset.id;
  for (const result of results.querySelectorAll(".result")) result.classList.toggle("followed", result.dataset.id === id);
}

rove(results);
results.onmouseover = follow;
results.addEventListener("focusin", follow);
