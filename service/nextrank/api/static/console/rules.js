// The Rules section: choose or create a scenario, and work on it.

import { call } from "../shared/api.js";
import { forgetCatalog } from "../shared/catalog.js";
import { element, text } from "../shared/dom.js";
import { button } from "../shared/fields.js";
import { drafts, isPending, keepDrafts, readScenario } from "./rule-drafts.js";
import { workbench } from "./rule-workbench.js";

const ABOUT = "A scenario is a place on your site that shows a list, such as the home page. Each has its own rules.";

const styled = new Promise((resolve) => {
  const href = new URL("rules.css", import.meta.url);
  document.head.append(element("link", { rel: "stylesheet", href, onload: resolve, onerror: resolve }));
});
let chosen = [...drafts.keys()].at(-1);

export async function showRules(container, service) {
  forgetCatalog();
  const [catalog, { scenarios }] = await Promise.all([call("attributes"), call("scenarios"), styled]);
  const names = new Set(scenarios.map(({ name }) => name));
  for (const [name, draft] of drafts) if (isPending(draft)) names.add(name);
  const select = element("select", { onchange: () => open(select.value) });
  const [choosing, bench] = [text("label", "", "Scenario", select), element("div")];
  const dropping = button("Drop this new scenario", drop, { hidden: true });
  const [opener, form] = creation((name) => open(name).then(() => select.focus()));

  function drawNames() {
    const marked = (name) => (drafts.has(name) && isPending(drafts.get(name)) ? `${name} (draft)` : name);
    select.replaceChildren(...[...names].map((name) => element("option", { value: name, selected: name === chosen }, marked(name))));
    choosing.hidden = !names.size;
    dropping.hidden = !drafts.get(chosen)?.base.isNew;
  }

  async function open(name = [...names][0]) {
    chosen = name;
    if (name !== undefined) names.add(name);
    drawNames();
    if (name === undefined) return bench.replaceChildren(text("p", "card", "There are no scenarios yet. Create the first one above."));
    bench.inert = true; // it still shows the scenario before
    const live = await readScenario(name).catch((error) => error);
    if (chosen !== name) return;
    bench.inert = false;
    if (live instanceof Error) bench.replaceChildren(text("p", "error", `This scenario could not be read. ${live.message}`), button("Try again", () => open(name)));
    else bench.replaceChildren(workbench(live, service, catalog, drawNames));
    drawNames();
  }

  function drop() {
    drafts.delete(chosen);
    names.delete(chosen);
    keepDrafts();
    opener.focus();
    open();
  }

  container.classList.add("rules-section");
  container.append(text("section", "card scenarios", text("div", "row", choosing, opener, dropping), form, text("p", "note", ABOUT)), bench);
  await open(names.has(chosen) ? chosen : undefined);
}

/** Returns the button that opens the form for a new scenario, and that form. */
function creation(create) {
  // An address cannot hold a name that is only dots.
  const name = element("input", { required: true, maxLength: 100, pattern: String.raw`.*[^.\s].*`, title: "A name needs a letter or a digit.", placeholder: "Such as weekend-sale" });
  const cancel = button("Cancel", () => show(false));
  const form = element("form", { className: "row", hidden: true }, text("label", "", "Name", name), element("button", {}, "Create"), cancel);
  const opener = button("New scenario", () => show(true));

  function show(isOpen) {
    [form.hidden, opener.hidden] = [!isOpen, isOpen];
    (isOpen ? name : opener).focus();
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    create(name.value.trim());
    form.reset();
    show(false);
  };
  return [opener, form];
}
