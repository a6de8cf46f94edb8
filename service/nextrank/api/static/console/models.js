// The model in use, each retrain, and rolling back.

import { call } from "../shared/api.js";
import { element, text } from "../shared/dom.js";
import { button } from "../shared/fields.js";
import { eventually, isInDoubt } from "./changes.js";
import { capitalised, moment } from "./format.js";
import { card, confirmed, heading, hint, statusLine } from "./parts.js";
import { retrainCard } from "./retrain-card.js";

const RELOAD_PATIENCE_S = 180;

export async function showModels(container, service) {
  const title = heading("Models", hint("A retrain teaches a new model from your latest events. It goes live only if it passes a check, called the gate."));
  const { line, tell } = statusLine();
  const body = text("div", "stack");
  let shown;

  async function load() {
    const models = await call("retrains");
    // Drawing the same again would close what the person has opened.
    if (JSON.stringify(models) !== shown) body.replaceChildren(inUse(models, () => rollBack(models)), ...history(models));
    shown = JSON.stringify(models);
    return models;
  }

  async function rollBack(models) {
    const question = [
      element("p", {}, `All users will get the model ${described(models.previous, models)}, in place of ${described(models.current, models)}.`),
      hint("Rules, tests and events stay as they are. Rolling back a second time undoes this, and the next retrain that passes replaces either model."),
    ];
    if (!(await confirmed(container, "Roll back to the previous model?", "Roll back", ...question))) return;
    tell("wait", "Rolling back…");
    try {
      await follow((await call("rollback", { bundle: models.current })).bundle);
    } catch (error) {
      const now = await load().catch(() => null);
      if (isInDoubt(error) && now?.current === models.previous) return follow(now.current);
      tell("bad", whyNot(error));
    }
  }

  async function follow(version) {
    tell("wait", `Rolled back. The service is loading ${version}, and goes on answering meanwhile…`);
    if (await eventually(container, RELOAD_PATIENCE_S, async () => (await load()).serving === version)) {
      tell("good", `The service has followed, and now ranks with ${version}.`);
    } else {
      tell("bad", `The files are rolled back, but the service has not loaded ${version} yet. Ask whoever runs nextrank to look at its log.`);
    }
  }

  if (!service.bundle) {
    return container.append(title, card("No trained model is in use", hint("The service ranks without one. Whoever runs nextrank can make one from your events with nextrank train.")));
  }
  await load();
  container.append(title, line, body);
}

function whyNot(error) {
  if (error.code === "outdated_version") return "Nothing changed, because the model was replaced meanwhile. The page now shows the new one.";
  if (isInDoubt(error)) return `The service did not confirm the rollback. Open Models again in a minute to see which model is in use. ${error.message}`;
  return `Nothing changed. ${error.message}`;
}

function origin(version, { retrains }) {
  const run = retrains.find(({ bundle }) => bundle === version);
  return run && `retrained on ${moment(run.ended_at ?? run.started_at)}`;
}

const described = (version, models) => (origin(version, models) ? `${version} (${origin(version, models)})` : version);

function inUse(models, onRollBack) {
  const { serving, current, previous } = models;
  const isLoading = Boolean(current) && current !== serving;
  const entry = (term, version) => {
    const made = origin(version, models);
    return element("div", {}, element("dt", {}, term), element("dd", {}, version), made && element("dd", {}, capitalised(made)));
  };
  return card(
    "The model in use",
    text("dl", "terms", entry("Ranking now", serving), isLoading && entry("Waiting to be loaded", current), previous && entry("A rollback would bring", previous)),
    previous ? button("Roll back…", onRollBack) : hint("There is no earlier model to roll back to."),
  );
}

function history({ retrains, serving }) {
  const none = hint("There has been no retrain yet. Whoever runs nextrank can schedule them with --retrain-every 24h.");
  return [element("h2", {}, "Retrains"), ...(retrains.length ? retrains.map((run) => retrainCard(run, serving)) : [none])];
}
