// The A/B tests: their verdicts, and starting and stopping them.

import { call } from "../shared/api.js";
import { element, text } from "../shared/dom.js";
import { eventually, isInDoubt, pathOf } from "./changes.js";
import { card, confirmed, heading, hint, statusLine } from "./parts.js";
import { armName, testCard } from "./test-card.js";
import { testForm } from "./test-form.js";

const SPREAD_S = 3; // every worker has a change within a second
const NO_TEST = { split: null, goal: null, gain: null };

export async function showTests(container, service) {
  const title = heading("Tests", hint("A test divides a scenario's users between two or more arms, and says which arm does better."));
  if (!service.state) {
    return container.append(title, card("Tests are off", hint("They need the service to keep events. Whoever runs nextrank can start it with --state.")));
  }
  const { line, tell } = statusLine();
  const [running, ended] = [text("div", "stack"), text("div", "stack")];
  const form = testForm(service, start);

  async function load() {
    const [{ tests }, { scenarios }] = await Promise.all([call("tests"), call("scenarios")]);
    // A stop is based on the version that the person saw, so it cannot end someone's newer test.
    const cardOf = (test) => {
      const scenario = test.running && scenarios.find(({ name, split }) => name === test.scenario && split);
      return testCard(test, scenario && (() => stop(test, scenario)));
    };
    const [live, past] = [true, false].map((wanted) => tests.filter((test) => test.running === wanted).map(cardOf));
    running.replaceChildren(...(live.length ? live : [hint("No test is running.")]));
    ended.replaceChildren(...(past.length ? [element("h2", {}, "Earlier tests"), ...past] : []));
    form.offer(scenarios);
    return tests;
  }

  async function change(scenario, settings, done) {
    tell("wait", "Saving…");
    running.inert = form.card.inert = true;
    const failure = await save(scenario, settings);
    const isShown = (tests) => tests.some((test) => test.running && test.scenario === scenario.name) === Boolean(settings.split);
    if (failure) await load().catch(() => {}); // the failure says more than a second error would
    else await eventually(container, SPREAD_S, async () => isShown(await load()));
    running.inert = form.card.inert = false;
    tell(failure ? "bad" : "good", failure ?? done);
  }

  function start(scenario, settings) {
    change(scenario, { ...settings, backend: null }, `The test on “${scenario.name}” has started.`);
  }

  async function stop(test, scenario) {
    const arms = Object.keys(scenario.split);
    const advised = test.action === "ship" && arms.includes(test.best) ? test.best : null;
    const choices = element("fieldset", { className: "choices" }, element("legend", {}, "Which arm stays for all users?"));
    for (const arm of arms) {
      const note = arm === advised ? "the winner" : test.harmful.includes(arm) ? "does harm" : arm === test.control && "the control";
      const radio = element("input", { type: "radio", name: "stays", value: arm, required: true, checked: arm === advised });
      choices.append(element("label", {}, radio, armName(arm), note && text("small", "", note)));
    }
    const early = test.action === "wait" && text("p", "warning", "This test has no verdict yet. Its figures so far may be chance.");
    if (!(await confirmed(container, `Stop the test on “${scenario.name}”?`, "Stop the test", early, choices))) return;
    const stays = choices.querySelector(":checked").value;
    change(scenario, { ...NO_TEST, backend: stays }, `The test on “${scenario.name}” has stopped. All its users now get ${armName(stays)}.`);
  }

  await load();
  container.append(title, line, running, form.card, ended);
}

/** Writes `settings` over the scenario's, and returns null or a sentence on why that failed. */
async function save(scenario, settings) {
  const path = pathOf(scenario.name);
  try {
    await call(path, { ...scenario, ...settings }, { method: "PUT" });
    return null;
  } catch (error) {
    if (error.code === "outdated_version") {
      return `Nothing changed, because someone else has changed “${scenario.name}” meanwhile. The page now shows their change; try again if you still want yours.`;
    }
    if (!isInDoubt(error)) return `Nothing changed. ${error.message}`;
    const stored = await call(path).catch(() => null);
    const isOurs = ([key, value]) => JSON.stringify(stored[key]) === JSON.stringify(value);
    if (stored && Object.entries(settings).every(isOurs)) return null;
    const known = stored?.version === scenario.version ? "Nothing has changed so far, but the service" : "The service";
    return `${known} did not confirm whether it saved this. Open Tests again in a minute to be sure. ${error.message}`;
  }
}
