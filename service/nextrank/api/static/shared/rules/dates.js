// The dates of pins and boosts, read as the service reads them.

const DAY_S = 86_400;

export const isDay = (time) => /^\d{4}-\d\d-\d\d$/.test(`${time}`.trim());

/** Epochs come in seconds or a finer unit, and a time without a zone is UTC. Any other spelling gives NaN. */
export function secondsOf(time) {
  const written = `${time}`.trim().toUpperCase().replace(/ UTC$/, "");
  if (typeof time === "number" || /^-?[\d.]+$/.test(written)) {
    let epoch = Number(written);
    while (Math.abs(epoch) >= 1e11) epoch /= 1000;
    return epoch;
  }
  const [, day, clock = "00:00", zone = "Z"] = written.match(/^(\d{4}-\d\d-\d\d)(?:[T ]([\d:.]+)(Z|[+-]\d\d:?\d\d)?)?$/) ?? [];
  return day ? Date.parse(`${day}T${clock}${zone}`) / 1000 : NaN;
}

/** `stop` is the first moment after the period. An `until` that is a date includes its day. */
export const periodOf = ({ from, until }) => ({
  start: from == null ? -Infinity : secondsOf(from),
  stop: until == null ? Infinity : secondsOf(until) + (isDay(until) ? DAY_S : 0),
});

export function overlap(one, other) {
  const [a, b] = [periodOf(one), periodOf(other)];
  return a.start < b.stop && b.start < a.stop;
}

export function timeWords(time) {
  const moment = new Date(secondsOf(time) * 1000);
  if (Number.isNaN(+moment)) return `${time}`;
  const day = moment.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });
  return isDay(time) ? day : `${day}, ${moment.toISOString().slice(-13, -8)} UTC`;
}
