// Numbers and dates as the console writes them. Money has no currency, and days are UTC.

// The page's sentences are English, so its numbers and dates are too.
const LOCALE = "en-GB";
const DAY_MS = 86_400_000;
const NONE = "–";

function numbers(options) {
  const { format } = new Intl.NumberFormat(LOCALE, options);
  return (value) => (value == null ? NONE : format(value).replace("-", "−"));
}

export const count = numbers({ maximumFractionDigits: 0 });
export const money = numbers({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const brief = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const precise = numbers({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
export const percent = numbers({ style: "percent", maximumFractionDigits: 1 });
export const lift = numbers({ style: "percent", maximumFractionDigits: 1, signDisplay: "exceptZero" });
export const score = numbers({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
export const lead = numbers({ minimumFractionDigits: 3, maximumFractionDigits: 3, signDisplay: "exceptZero" });

const dates = (options) => new Intl.DateTimeFormat(LOCALE, { timeZone: "UTC", day: "numeric", month: "short", ...options });
const [DAY, WEEKDAY, DATE, MOMENT] = [
  {},
  { weekday: "short" },
  { year: "numeric" },
  { year: "numeric", hour: "2-digit", minute: "2-digit" },
].map(dates);

// A day is a string such as "2026-12-25".
export const shortDay = (day) => DAY.format(new Date(day));
export const weekday = (day) => WEEKDAY.format(new Date(day));
export const date = (day) => DATE.format(new Date(day));
export const dateRange = (from, until) => DATE.formatRange(new Date(from), new Date(until));
export const moment = (seconds) => `${MOMENT.format(seconds * 1000)} UTC`;

export const addDays = (day, days) => new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);
export const dayCount = ({ from, until }) => (Date.parse(until) - Date.parse(from)) / DAY_MS + 1;
export const daysOf = (period) => Array.from({ length: dayCount(period) }, (_, at) => addDays(period.from, at));

export const capitalised = (words) => words.charAt(0).toUpperCase() + words.slice(1);
