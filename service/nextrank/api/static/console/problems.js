// What is wrong, in the service's own words, and what to send while there is no data.

import { call, curlCommand } from "../shared/api.js";
import { element, text } from "../shared/dom.js";
import { card, hint } from "./parts.js";

const ABOUT_MODELS = ["model_stale", "retrain_refused", "retrain_failed"];

/** The service puts backticks around commands and field names. */
const withCode = (message) => message.split(/`([^`]+)`/).map((part, at) => (at % 2 ? element("code", {}, part) : part));

export function problemList({ problems }) {
  if (!problems.length) return null;
  const entry = ({ code, message }) =>
    element("li", {}, ...withCode(message), " ", ABOUT_MODELS.includes(code) && element("a", { href: "#models" }, "See Models"));
  const title = problems.length === 1 ? "One thing needs attention" : `${problems.length} things need attention`;
  return element("section", { id: "problems", className: "card" }, element("h2", {}, title), text("ul", "bullets", ...problems.map(entry)));
}

export async function whatToSend({ has_rankings, has_events }) {
  if (has_rankings && has_events) return null;
  const { items } = await call("items?limit=1");
  const event = { user_id: "u1", item_id: items[0]?.id ?? "an-item", type: "purchase", value: 19.9, order_id: "o1", ranking_id: "RANKING_ID" };
  const ask = items.length ? ["recommend", { user_id: "u1" }] : ["rerank", { user_id: "u1", candidates: [{ id: "an-item", title: "An item" }] }];
  const missing = has_rankings ? "events" : has_events ? "rankings" : "rankings or events";
  return card(
    `No ${missing} have arrived yet`,
    hint("Pass this on to whoever connects your shop. The figures appear a few seconds after the first requests."),
    !has_rankings && step("Ask for a ranking with the user's id. To see each page's figures apart, create a scenario for it under Rules, and add its name as `scenario`.", ...ask),
    !has_events && step("Send each click and purchase, with the id of the ranking that led to it in place of RANKING_ID.", "events", { events: [event] }),
  );
}

function step(words, path, body) {
  return text("div", "step", element("p", {}, ...withCode(words)), element("pre", {}, curlCommand(body, path)));
}
