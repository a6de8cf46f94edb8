// The overview: what is wrong, and what rankings led to in a period against the one before.

import { call } from "../shared/api.js";
import { counted, element } from "../shared/dom.js";
import { attribution } from "./attribution.js";
import { catalogCards } from "./catalog.js";
import { dailyPlots } from "./daily.js";
import { dateRange, dayCount } from "./format.js";
import { heading, hint } from "./parts.js";
import { chosenPeriod, periodBefore, periodForm } from "./period.js";
import { problemList, whatToSend } from "./problems.js";
import { scenarioTable, tiles } from "./totals.js";

export async function showOverview(container, service) {
  // The last seven days come first whatever is chosen, because they tell the service's date.
  const [health, week] = await Promise.all([call("problems"), service.state && call("stats").catch((error) => error)]);
  if (week instanceof Error) {
    // The problems tell why, such as a store that is down.
    return container.append(...[problemList(health), heading("Overview"), notLoaded(week)].filter(Boolean));
  }
  const advice = [problemList(health), week && (await whatToSend(health))].filter(Boolean);
  if (!week || !(health.has_rankings || health.has_events)) {
    return container.append(heading("Overview"), ...advice, attribution());
  }

  const today = week.until;
  const about = element("p", { className: "hint", id: "compared", role: "status" });
  const body = element("div", { className: "stack" });
  let latest;

  const stats = ({ from, until }, known, items = true) =>
    known?.from === from && known.until === until ? known : call(`stats?${new URLSearchParams({ from, until, items })}`);

  async function load(known) {
    const period = (latest = { ...chosenPeriod(today) });
    body.ariaBusy = "true";
    try {
      const [now, before] = await Promise.all([stats(period, known), stats(periodBefore(period), null, false)]);
      if (period !== latest) return;
      about.textContent = `${dateRange(now.from, now.until)}, against ${dateRange(before.from, before.until)}.`;
      body.replaceChildren(...figures(now, before, today));
    } catch (error) {
      if (period !== latest) return;
      about.textContent = "";
      body.replaceChildren(notLoaded(error));
    }
    body.ariaBusy = null;
  }

  container.append(...advice, heading("Overview", about, periodForm(today, () => load())), body, attribution());
  await load(week);
}

const notLoaded = (error) =>
  element("p", { className: "status bad", role: "alert" }, `The figures could not be loaded. ${error.message} Open Overview again to retry.`);

function figures(now, before, today) {
  const notes = hint(caveats(now, before, today).join(" "));
  if (!now.days.length && !now.shop.events) return [tiles(now, before), hint("No rankings or events arrived on these days.")];
  return [tiles(now, before), notes, dailyPlots(now, before, today), scenarioTable(now, before), catalogCards(now)];
}

function caveats(now, before, today) {
  const [covered, length] = [new Set(before.days.map(({ day }) => day)).size, dayCount(before)];
  return [
    now.until === today && "Today is not over, so the figures look lower than they will. To compare whole days, choose “7 days up to yesterday”.",
    covered > 0 && covered < length && `The period before has figures for only ${covered} of its ${counted(length, "day")}.`,
    "Attributed money is not extra money: many of these users would have bought anyway.",
  ].filter(Boolean);
}
