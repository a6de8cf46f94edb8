// Connects to the service, and shows the section that the address names to those with a write key.

import { call, connection, useKey } from "../shared/api.js";
import { byId, element, onSubmit } from "../shared/dom.js";

const RETRY_MS = 3000;
const NEEDS_WRITE_KEY = "This key cannot open the console. Enter a write key at the top; whoever runs nextrank has one.";

// Each section loads when it is first opened, and fills an empty element.
const SECTIONS = {
  overview: async () => (await import("./overview.js")).showOverview,
  rules: async () => (await import("./rules.js")).showRules,
  tests: async () => (await import("./tests.js")).showTests,
  models: async () => (await import("./models.js")).showModels,
};

let retry;

/** Each opening gets its own element, so a late answer for an earlier one is never seen. */
async function open() {
  clearTimeout(retry);
  const asked = location.hash.slice(1);
  const name = Object.hasOwn(SECTIONS, asked) ? asked : "overview";
  const container = element("div", { id: `${name}-section`, className: "section", ariaBusy: "true" });
  byId("section").replaceChildren(container);
  for (const link of byId("sections").children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  try {
    const service = await call("backends");
    if (!container.isConnected) return;
    Object.assign(byId("banner"), { textContent: service.notice ?? "", hidden: !service.notice });
    if (!service.may_write) return shut(NEEDS_WRITE_KEY);
    byId("sections").hidden = false;
    await (await SECTIONS[name]())(container, service);
  } catch (error) {
    if (container.isConnected) failed(container, error);
  } finally {
    container.ariaBusy = null;
  }
}

function failed(container, error) {
  if (error.status === 403) return shut(NEEDS_WRITE_KEY);
  container.replaceChildren(message(`This page could not be loaded. ${error.message} It will try again.`));
  retry = setTimeout(open, RETRY_MS);
}

/** Takes everything but `why` off the page. */
function shut(why) {
  byId("sections").hidden = true;
  byId("section").replaceChildren(message(why));
}

const message = (words) => element("p", { className: "card message", role: "alert" }, words);

connection.addEventListener("refused", ({ detail }) => shut(detail));
onSubmit("key-form", () => {
  useKey(byId("key").value);
  open();
});
// The link of the section that is open changes no address, so it refreshes the section here.
byId("sections").onclick = ({ target }) => {
  if (target.hash === location.hash) open();
};
addEventListener("hashchange", open);
open();
