// The form that starts a test. It opens filled in for a test against no personalisation.

import { NO_PERSONALISATION } from "../shared/costs.js";
import { isFree } from "../shared/costs.js";
import { element, text } from "../shared/dom.js";
import { button } from "../shared/fields.js";
import { card, field, hint, option } from "./parts.js";
import { armName, GOALS } from "./test-card.js";

const KINDS = {
  extra: ["Against no personalisation", "Measures the extra money that personalisation brings. A small share of users is treated as first-time visitors."],
  compare: ["Compare backends", "Finds which way of ranking does better. The first arm is the control, which the others must beat."],
};
const NEW = ""; // no scenario has this name

const percentInput = (value, max) => element("input", { type: "number", min: 1, max, step: "any", required: true, value });

/** Returns the form's card, and `offer`, which tells it today's scenarios and keeps what was entered. */
export function testForm(service, onStart) {
  const backends = service.backends.map(({ name }) => name);
  let scenarios = [];

  const place = element("select", { onchange: fill });
  const name = element("input", { required: true, maxLength: 100, autocomplete: "off" });
  const naming = element("div", {}, field("Name of the new scenario", name), hint("Your shop's requests must send this name, or the test gets no users."));
  const kinds = element("fieldset", { className: "choices kinds", onchange: fill }, element("legend", {}, "Kind of test"));
  for (const [value, [title, about]] of Object.entries(KINDS)) {
    const radio = element("input", { type: "radio", name: "kind", value, checked: value === "extra" });
    kinds.append(element("label", {}, radio, element("span", {}, title, text("small", "", about))));
  }
  const arms = element("div", { className: "arms", role: "group", ariaLabel: "Arms", onchange: showCosts });
  const costs = text("p", "warning");
  const add = button("Add an arm", addArm);
  const goal = element("select", {}, ...Object.entries(GOALS).map(([value, title]) => option(value, title)));
  const gain = percentInput(10, 100);
  const fault = element("p", { className: "status bad", role: "alert" });

  const chosen = () => scenarios.find((each) => each.name === place.value);
  const entered = () => [...arms.children].map((row) => [row.querySelector("select").value, row.querySelector("input").valueAsNumber]);
  const cheapFirst = backends.toSorted((a, b) => isFree(service, b) - isFree(service, a));
  const unused = (used) => [...cheapFirst, NO_PERSONALISATION].find((arm) => !used.includes(arm));
  const evenly = (names) => names.map((arm, at) => [arm, Math.floor(100 / names.length) + (at ? 0 : 100 % names.length)]);

  function fill() {
    naming.hidden = name.disabled = place.value !== NEW;
    const today = backends.includes(chosen()?.backend) ? chosen().backend : service.default;
    const isExtra = kinds.querySelector(":checked").value === "extra";
    goal.value = isExtra ? "revenue" : "clicks";
    showArms(isExtra ? [[NO_PERSONALISATION, 10], [today, 90]] : evenly([today, unused([today])]));
  }

  function showArms(shares) {
    const row = ([arm, share], at) => {
      const select = element("select", {}, ...[...backends, NO_PERSONALISATION].map((each) => option(each, armName(each))));
      select.value = arm;
      const title = at ? `Arm ${at + 1}` : "Control";
      const input = Object.assign(percentInput(share, 99), { ariaLabel: `${title}: share, %` });
      const remove = at > 1 && button("Remove", () => removeArm(at), { ariaLabel: `Remove arm ${at + 1}` });
      return text("div", "row", field(title, select), field("Share, %", input), remove);
    };
    arms.replaceChildren(...shares.map(row));
    add.hidden = shares.length > backends.length;
    fault.textContent = "";
    showCosts();
  }

  function showCosts() {
    const costly = entered().map(([arm]) => arm).filter((arm) => !isFree(service, arm));
    Object.assign(costs, { hidden: !costly.length, textContent: `${costly.map(armName).join(" and ")} may be slow or billed for each request.` });
  }

  function addArm() {
    const used = entered().map(([arm]) => arm);
    showArms(evenly([...used, unused(used)]));
    arms.lastChild.querySelector("select").focus();
  }

  function removeArm(at) {
    showArms(evenly(entered().map(([arm]) => arm).toSpliced(at, 1)));
    add.focus();
  }

  function whyNot(shares) {
    const total = shares.reduce((sum, [, share]) => sum + share, 0);
    if (new Map(shares).size < shares.length) return "Two arms are the same. Choose a different one for each.";
    if (Math.abs(total - 100) > 0.05) return `The shares add up to ${Number(total.toFixed(2))}%. Make them add up to 100%.`;
    if (place.value !== NEW) return "";
    if (!/[^.\s]/.test(name.value)) return "A name needs a letter or a digit."; // an address cannot hold only dots
    return scenarios.some((each) => each.name === name.value.trim()) ? "A scenario of that name exists already." : "";
  }

  function onsubmit(event) {
    event.preventDefault();
    fault.textContent = whyNot(entered());
    if (fault.textContent) return;
    const settings = { split: Object.fromEntries(entered()), goal: goal.value, gain: gain.valueAsNumber / 100 };
    onStart(chosen() ?? { name: name.value.trim(), version: 0 }, settings);
  }

  function offer(current) {
    const before = place.options.length ? place.value : null;
    const free = current.filter(({ split }) => Object.keys(split ?? {}).length < 2).map((each) => each.name);
    const stays = before === NEW ? name.value && !current.some((each) => each.name === name.value.trim()) : free.includes(before);
    scenarios = current;
    place.replaceChildren(...free.map((each) => option(each)), option(NEW, "A new scenario…"));
    if (stays) {
      place.value = before;
    } else {
      name.value = "";
      fill();
    }
  }

  const fields = text(
    "div",
    "stack",
    field("Scenario", place),
    naming,
    kinds,
    arms,
    costs,
    element("div", {}, add),
    text("div", "row", field("Goal", goal), field("Smallest lift worth finding, %", gain)),
    hint("A smaller lift takes longer to find. Whatever the goal, the verdict is to stop an arm that harms orders or money."),
    fault,
    element("div", {}, element("button", { className: "primary" }, "Start the test")),
  );
  // A test changes what users see, so Enter in a field must not start one.
  const onkeydown = (event) => {
    if (event.key === "Enter" && event.target.tagName === "INPUT") event.preventDefault();
  };
  return { card: card("Start a test", element("form", { id: "start-test", onsubmit, onkeydown }, fields)), offer };
}
