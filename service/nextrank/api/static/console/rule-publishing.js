// Writes a scenario's rules, objective and number of results, and leaves its other settings as they are.

import { call } from "../shared/api.js";
import { isInDoubt, pathOf } from "./changes.js";
import { haveSameRules, readScenario } from "./rule-drafts.js";

/** Returns {live} once published, {theirs} if someone else changed the rules first, or {failure} in words. */
export async function publish(base, settings) {
  const outcome = await write(base, settings);
  // A test that was started or stopped meanwhile conflicts with nothing here.
  return outcome.theirs && haveSameRules(outcome.theirs, base) ? write(outcome.theirs, settings) : outcome;
}

async function write(base, settings) {
  const { name, source, time, versions, isNew, ...others } = base;
  try {
    return { live: await call(pathOf(name), { ...others, ...settings }, { method: "PUT" }) };
  } catch (error) {
    if (!isInDoubt(error) && error.status !== 409) return { failure: `Nothing was changed. ${error.message}` };
    const now = await readScenario(name).catch(() => null);
    if (now && !now.isNew && now.version !== base.version && haveSameRules(now, settings)) return { live: now };
    if (error.status === 409) {
      return now ? { theirs: now } : { failure: "Someone else changed this scenario, so nothing was changed. Try again." };
    }
    const known = now ? "The change is not live, though it may still arrive." : "It is not known whether the change is live.";
    return { failure: `${error.message} ${known} It is safe to try again.` };
  }
}

/** Returns the settings before the last change to the rules, or undefined. Before a scenario existed, it had no rules. */
export function beforeLastChange(live) {
  const earlier = live.versions.slice(1).map(({ settings }) => settings ?? {});
  if (live.versions.at(-1)?.version === 1) earlier.push({});
  return earlier.find((settings) => !haveSameRules(settings, live));
}
