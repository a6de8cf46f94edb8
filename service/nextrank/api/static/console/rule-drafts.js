// The unpublished edits of each scenario. A draft holds `cards`, `objective`, `top_n`, and the scenario that it is based on.

import { call } from "../shared/api.js";
import { toJson } from "../shared/json.js";
import { cardsOf, problemOf, rulesOf } from "../shared/rules/cards.js";
import { save, saved } from "../shared/storage.js";
import { pathOf } from "./changes.js";

const STORAGE_KEY = "nextrank-rule-drafts";
const MOST_RESULTS = 1000;

export const drafts = new Map(saved(STORAGE_KEY) ?? []);

export const keepDrafts = () => save(STORAGE_KEY, [...drafts].filter(([, draft]) => isPending(draft)));

/** Stands for a name that the service does not have. */
const unpublished = (name) => ({ name, version: 0, versions: [], isNew: true });

export async function readScenario(name) {
  try {
    return await call(pathOf(name));
  } catch (error) {
    if (error.code === "unknown_scenario") return unpublished(name);
    throw error;
  }
}

/** Returns the part of a scenario's settings that this section edits, as a draft holds it. */
export const editable = ({ rules, objective, top_n }) => ({ cards: cardsOf(rules), objective: objective ?? null, top_n: top_n ?? null });
export const settingsOf = ({ cards, objective, top_n }) => ({ rules: rulesOf(cards), objective, top_n });

const spelling = (draft) => toJson(settingsOf(draft));

export const haveSameRules = (one, other) => spelling(editable(one)) === spelling(editable(other));
export const draftOf = (base) => ({ base, ...editable(base) });
export const isEdited = (draft) => Boolean(obstacleOf(draft)) || spelling(draft) !== spelling(editable(draft.base));
export const isPending = (draft) => Boolean(draft.base.isNew) || isEdited(draft);

/** Returns why the draft cannot be published as it is, or null. */
export function obstacleOf({ cards, top_n }) {
  if (cards.some(problemOf)) return "Finish or remove the rules that say “Not finished”.";
  const isCount = top_n === null || (Number.isInteger(top_n) && top_n >= 1 && top_n <= MOST_RESULTS);
  return isCount ? null : `The number of results must be a whole number from 1 to ${MOST_RESULTS}, or empty.`;
}

/** Returns the draft to show. Edits stay on their old base if someone has changed the rules, so that publishing meets the conflict. */
export function draftOn(live) {
  const kept = drafts.get(live.name);
  const hasEdits = kept && isEdited(kept) && isEdited({ ...kept, base: live });
  if (!hasEdits) drafts.set(live.name, draftOf(live));
  else if (haveSameRules(kept.base, live)) kept.base = live;
  keepDrafts();
  return drafts.get(live.name);
}
