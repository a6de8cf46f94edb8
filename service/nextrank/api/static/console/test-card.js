// One test: its headline and why, its cautions, and each arm's lifts.

import { NO_PERSONALISATION } from "../shared/costs.js";
import { counted, element, text } from "../shared/dom.js";
import { button } from "../shared/fields.js";
import { count, date, dateRange, lift, money, percent, precise } from "./format.js";
import { badge, bullets, figure, hint, table } from "./parts.js";

export const GOALS = { clicks: "Clicks", orders: "Orders", revenue: "Money" };
const TONES = { ship: "good", wait: "wait", stop: "bad" };

export const armName = (arm) => (arm === NO_PERSONALISATION ? "no personalisation" : arm);

export function testCard(test, onStop) {
  const stop = onStop && button("Stop the test…", onStop, { ariaLabel: `Stop the test on ${test.scenario}` });
  const cautions = test.cautions.length > 0 && text("div", "warning", element("strong", {}, "Take care"), bullets(test.cautions));
  return element(
    "section",
    { className: "card test", ariaLabel: `Test on ${test.scenario}` },
    text("div", "top", element("h3", {}, test.scenario), test.running ? badge("good", "Running") : badge("plain", "Ended"), stop),
    hint(facts(test)),
    text("div", `verdict ${test.running ? TONES[test.action] : "plain"}`, element("strong", {}, test.headline), ...test.reasons.map((reason) => element("p", {}, reason))),
    cautions,
    ...(test.users > 0 ? armTable(test) : [hint(test.arms.map((arm) => `${armName(arm.arm)}: ${percent(arm.share_set)}`).join(" · "))]),
  );
}

function facts({ running, from, to, goal, gain, users }) {
  const when = from && (running ? `Since ${date(from)}` : dateRange(from, to ?? from));
  return [when, counted(users, "user", count), `Goal: ${GOALS[goal].toLowerCase()}`, `Looks for a lift of ${percent(gain)} or more`].filter(Boolean).join(" · ");
}

function armTable({ arms, goal, control, harmful, best, action }) {
  const goals = [goal, ...Object.keys(GOALS).filter((each) => each !== goal)];
  const ends = arms.flatMap((arm) => goals.flatMap((each) => [arm[each].low, arm[each].high]));
  const reach = Math.min(Math.max(...ends.map(Math.abs), 0.01), 1);
  const role = (arm) => {
    if (harmful.includes(arm)) return badge("bad", "Does harm");
    if (action === "ship" && arm === best) return badge("good", "Winner");
    return arm === control && badge("plain", "Control");
  };
  const rows = arms.map((arm) => [
    element("span", {}, `${armName(arm.arm)} `, role(arm.arm)),
    figure(count(arm.users), `${percent(arm.share_seen)}, set to ${percent(arm.share_set)}`, arm.failure_share > 0 && `${percent(arm.failure_share)} by a fallback`),
    ...goals.map((each) => result(arm[each], each === "revenue" ? money : precise, reach)),
  ]);
  const columns = ["Arm", "Users", ...goals.map((each) => `${GOALS[each]} per user${each === goal ? " (goal)" : ""}`)];
  return [
    table("Arms", columns, rows),
    hint("A lift compares an arm with the control. The true lift is likely to lie in the range below it, so a range that crosses zero shows no difference yet."),
  ];
}

function result({ per_user, lift: middle, low, high }, format, reach) {
  if (middle === null) return format(per_user);
  const hasRange = low !== null && high !== null;
  const tone = !hasRange ? "" : low > 0 ? "up" : high < 0 ? "down" : "";
  const main = element("span", {}, `${format(per_user)} `, text("b", tone, lift(middle)));
  return hasRange ? figure(main, `${lift(low)} to ${lift(high)}`, range(low, high, reach, tone)) : figure(main, "too early for a range");
}

/** Draws the interval on a scale from -reach to reach, with zero in the middle. */
function range(low, high, reach, tone) {
  const place = (value) => 50 + 50 * Math.max(-1, Math.min(value / reach, 1));
  const bar = element("i");
  Object.assign(bar.style, { left: `${place(low)}%`, right: `${100 - place(high)}%` });
  return element("span", { className: `range ${tone}`, ariaHidden: "true" }, bar);
}
