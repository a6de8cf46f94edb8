// Chooses the days that the overview covers. The choice lasts while the page is open.

import { element, text } from "../shared/dom.js";
import { addDays, dayCount } from "./format.js";
import { field, option } from "./parts.js";

const MOST_DAYS = 366;
const PRESETS = {
  week: { label: "Last 7 days", days: 7, back: 0 },
  wholeWeek: { label: "7 days up to yesterday", days: 7, back: 1 },
  yesterday: { label: "Yesterday", days: 1, back: 1 },
  month: { label: "Last 28 days", days: 28, back: 0 },
  quarter: { label: "Last 91 days", days: 91, back: 0 },
};

let preset = "week";
let dates = null; // set while the person's own dates hold

export function chosenPeriod(today) {
  if (dates) return dates;
  const { days, back } = PRESETS[preset];
  return { from: addDays(today, 1 - days - back), until: addDays(today, -back) };
}

export const periodBefore = (period) => ({ from: addDays(period.from, -dayCount(period)), until: addDays(period.from, -1) });

export function periodForm(today, onChange) {
  const day = () => element("input", { type: "date", required: true, min: "2000-01-01", max: today });
  const [from, until] = [day(), day()];
  const own = text("div", "row", field("From", from), field("Until", until), element("button", {}, "Show"));
  const select = element("select", {}, ...Object.entries(PRESETS).map(([key, { label }]) => option(key, label)), option("", "Other dates…"));

  function showDates() {
    ({ from: from.value, until: until.value } = chosenPeriod(today));
    own.hidden = Boolean(select.value);
  }
  select.onchange = () => {
    if (select.value) [preset, dates] = [select.value, null];
    showDates();
    if (select.value) onChange();
  };
  const oninput = () => {
    const days = dayCount({ from: from.value, until: until.value });
    const fault = days < 1 ? "The last day cannot be before the first." : days > MOST_DAYS && `Choose at most ${MOST_DAYS} days.`;
    until.setCustomValidity(fault || "");
  };
  const onsubmit = (event) => {
    event.preventDefault();
    dates = { from: from.value, until: until.value };
    onChange();
  };
  select.value = dates ? "" : preset;
  showDates();
  return element("form", { className: "row period", onsubmit, oninput }, field("Period", select), own);
}
