// What is live beside what the draft would show. Neither is recorded.

import { call } from "../shared/api.js";
import { armsOf, isFree } from "../shared/costs.js";
import { counted, debounced, element, text } from "../shared/dom.js";
import { button } from "../shared/fields.js";
import { movement } from "../shared/movement.js";
import { itemPicker } from "../shared/picker.js";
import { historyOf, randomUser } from "../shared/users.js";
import { settingsOf } from "./rule-drafts.js";

const USUAL_RESULTS = 10;
const SLOW_PATIENCE_S = 300;
// The editor says these in its own words, and the others are an engineer's concern.
const WARNINGS_SHOWN = ["objective_skipped", "no_match", "query_ignored"];

const subject = { user_id: "", query: "", item: [], cart: [], day: "" }; // kept from one scenario to the next

/** `current` returns the {draft, live} to compare. Returns the `node`, and `refresh` to call after an edit. */
export function preview(service, current) {
  const [note, lists] = [element("div", { role: "status" }), text("div", "preview-lists")];
  const refresh = debounced(() => run(false), 250);
  let running = new AbortController();

  async function run(pressed) {
    refresh.cancel();
    running.abort();
    const { signal } = (running = new AbortController());
    const { draft, live } = current();
    if (!pressed && !armsOf(service, live).every((arm) => isFree(service, arm))) {
      return show([text("p", "note", "Press Preview. This scenario’s model may be slow, or bill each request.")]);
    }
    lists.ariaBusy = true;
    try {
      const [before, after, who] = await compare(service, live, draft, signal);
      const warnings = after.warnings.filter(({ code }) => WARNINGS_SHOWN.includes(code));
      const lines = [text("p", "", changeWords(before, after)), text("p", "note", who), ...warnings.map(({ message }) => text("p", "warning", message))];
      if (!signal.aborted) show(lines, listOf("Live now", before, after, false), listOf("With your draft", after, before, true));
    } catch (error) {
      if (!signal.aborted) show([text("p", "error", `There is no preview. ${error.message}`)]);
    }
  }

  function show(lines, ...columns) {
    note.replaceChildren(...lines);
    lists.replaceChildren(...columns);
    lists.ariaBusy = null;
  }

  const form = subjectForm(service, refresh, () => run(true), (error) => show([text("p", "error", error.message)]));
  return { node: element("section", { className: "card preview", ariaLabel: "Preview" }, text("h2", "", "Preview"), form, note, lists), refresh };
}

function subjectForm(service, refresh, press, fail) {
  function set(name, value) {
    subject[name] = value;
    refresh();
  }

  const box = (name, more) =>
    element("input", { value: subject[name], autocomplete: "off", oninput: ({ target }) => set(name, target.value.trim()), ...more });
  const items = (label, name, single) =>
    text("div", "subject", text("span", "", label), itemPicker({ label, single, chosen: subject[name], onChange: (ids) => set(name, ids) }));
  const labelled = (label, input) => text("label", "subject", text("span", "", label), input);
  const user = box("user_id", { placeholder: "A first-time visitor" });

  async function sample() {
    user.value = await randomUser();
    set("user_id", user.value);
  }

  function onsubmit(event) {
    event.preventDefault();
    press();
  }

  return element(
    "form",
    { onsubmit },
    labelled("For the user with the id", user),
    labelled("Searching for", box("query", { maxLength: 512, placeholder: "Nothing" })),
    items("On the page of the item", "item", true),
    items("With a cart of", "cart", false),
    labelled("On the day (noon UTC), if not now", box("day", { type: "date", max: "9999-12-31" })),
    text("div", "row", service.bundle && button("Pick a real user", () => sample().catch(fail)), element("button", {}, "Preview")),
  );
}

async function compare(service, live, draft, signal) {
  const { user_id, query, item, cart, day } = subject;
  const page = { user_id: user_id || undefined, query: query || undefined, item_id: item[0], cart: cart.length ? cart : undefined, time: day ? `${day}T12:00:00Z` : undefined };
  const ask = (body) => call("recommend", { ...page, ...body, fields: ["title"], record: false }, { signal, patienceS: SLOW_PATIENCE_S });
  const before = live.isNew ? null : await ask({ scenario: live.name, top_n: live.top_n ?? USUAL_RESULTS });
  // Both sides must come from one model, whichever arm of a test this user is in.
  const backend = before?.arm ?? live.backend ?? before?.fallback?.from ?? before?.backend;
  const { top_n, ...settings } = settingsOf(draft);
  const after = await ask({ backend, ...settings, top_n: top_n || USUAL_RESULTS });
  const facts = [user_id ? await userWords(user_id, signal) : "This is what a first-time visitor gets."];
  if (before?.arm) facts.push(`A test is running, and both lists come from this user’s arm, ${backend}.`);
  const isDated = [...(settings.rules?.boost ?? []), ...(settings.rules?.pin ?? [])].some((rule) => rule.from || rule.until);
  if (isDated && !day) facts.push("Some rules have dates. Choose a day to see them at work.");
  const hasFailed = (answer) => answer?.fallback && answer.fallback.reason !== "no_history";
  if ([before, after].some(hasFailed)) facts.push("The model did not answer, so a list comes from its fallback.");
  if (!live.top_n || !top_n) facts.push(`Where no number of results is set, the first ${USUAL_RESULTS} are shown.`);
  return [before, after, facts.join(" ")];
}

async function userWords(id, signal) {
  const history = await historyOf(id, signal);
  if (!history.length) return "No user with this id has any events, so this is what a first-time visitor gets. Check the id.";
  return `This user has ${counted(history.length, "event")}.`;
}

const placeIn = (answer, id) => answer?.results.findIndex((result) => result.id === id);

function changeWords(before, after) {
  if (!after.results.length) return "With your draft, nothing would be shown.";
  if (!before) return "This scenario is not live yet.";
  const from = after.results.map(({ id }) => placeIn(before, id));
  const counts = [
    [from.filter((place) => place < 0).length, "new"],
    [from.filter((place, at) => place >= 0 && place !== at).length, "moved"],
    [before.results.filter(({ id }) => placeIn(after, id) < 0).length, "gone"],
  ].filter(([count]) => count);
  return counts.length ? `With your draft: ${counts.map((each) => each.join(" ")).join(", ")}.` : "Your draft changes nothing in this list.";
}

function listOf(heading, answer, other, isDraft) {
  const rows = answer?.results.map(({ id, fields }, place) => {
    const there = placeIn(other, id);
    const mark = isDraft ? movement(there, place) : there < 0 && text("span", "move down", "gone");
    return text("li", there < 0 ? "changed" : "", text("span", "name", fields?.title || id), mark);
  });
  const list = element("ol", { ariaLabel: heading }, ...(rows ?? []));
  list.dataset.empty = answer ? "Nothing is shown." : "Not published yet.";
  return text("div", "", text("h3", "", heading), list);
}
