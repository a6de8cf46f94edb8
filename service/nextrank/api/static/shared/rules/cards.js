// Turns a request's `rules` into the editor's cards, and back. A card is plain data: a `kind`, and that rule's fields.
// A field that has not been filled in yet is null.

import { periodOf } from "./dates.js";

/** The kinds that may come several times, with the service's limits. */
export const MOST = { boost: 32, pin: 100, max_per: 8 };

// An attribute has each operator once, so a second list of one value takes the other spelling.
const SINGLE = { in: "eq", not_in: "ne" };
const LISTED = { eq: "in", ne: "not_in" };

export const blankCondition = () => ({ attribute: null, operator: "in", operand: null });

const BLANK = {
  filter: () => ({ conditions: [blankCondition()] }),
  exclude: () => ({ ids: [] }),
  exclude_seen: () => ({ types: [] }),
  boost: () => ({ conditions: [blankCondition()], by: 2 }),
  pin: () => ({ id: null, position: 1 }),
  max_per: () => ({ attribute: null, count: 2, window: 10 }),
  max_seen: () => ({ count: 3, window: 10 }),
  diversity: () => ({ amount: 0.3 }),
};

export const blankCard = (kind) => ({ kind, ...BLANK[kind]() });

export function cardsOf(rules) {
  const { filter, exclude, exclude_seen, boost, pin, max_per, max_seen, diversity } = structuredClone(rules ?? {});
  const conditions = conditionsOf(filter ?? {});
  return [
    conditions.length && { kind: "filter", conditions },
    exclude?.length && { kind: "exclude", ids: exclude },
    exclude_seen === true && { kind: "exclude_seen", types: [] },
    exclude_seen?.length && { kind: "exclude_seen", types: exclude_seen },
    ...(boost ?? []).map(({ where, ...rest }) => ({ kind: "boost", conditions: conditionsOf(where), ...rest })),
    ...(pin ?? []).map((each) => ({ kind: "pin", ...each })),
    ...(max_per ?? []).map((each) => ({ kind: "max_per", ...each })),
    max_seen && { kind: "max_seen", ...max_seen },
    diversity && { kind: "diversity", amount: diversity },
  ].filter(Boolean);
}

function conditionsOf(where) {
  return Object.entries(where).flatMap(([attribute, test]) =>
    Object.entries(typeof test === "object" ? test : { eq: test }).map(([operator, operand]) =>
      LISTED[operator] ? { attribute, operator: LISTED[operator], operand: [operand] } : { attribute, operator, operand },
    ),
  );
}

/** Returns null if two of the conditions need the same operator of one attribute. */
export function whereOf(conditions) {
  const tests = new Map(conditions.map(({ attribute }) => [attribute, {}]));
  for (const { attribute, operator, operand } of conditions) {
    const test = tests.get(attribute);
    const single = operand.length === 1 && SINGLE[operator];
    if (single && !(single in test)) test[single] = operand[0];
    else if (!(operator in test)) test[operator] = operand;
    else return null;
  }
  const shortest = (test) => (Object.keys(test).join() === "eq" ? test.eq : test);
  return Object.fromEntries([...tests].map(([attribute, test]) => [attribute, shortest(test)]));
}

const present = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));

const WRITTEN = {
  filter: ({ conditions }) => whereOf(conditions),
  exclude: ({ ids }) => ids,
  exclude_seen: ({ types }) => (types.length ? types : true),
  boost: ({ conditions, by, from, until }) => present({ where: whereOf(conditions), by, from, until }),
  pin: ({ id, position, from, until }) => present({ id, position, from, until }),
  max_per: ({ attribute, count, window }) => present({ attribute, count, window }),
  max_seen: ({ count, window }) => present({ count, window }),
  diversity: ({ amount }) => amount,
};

/** Unfinished cards are left out. */
export function rulesOf(cards) {
  const rules = {};
  for (const [kind, write] of Object.entries(WRITTEN)) {
    const written = cards.filter((card) => card.kind === kind && !problemOf(card)).map(write);
    if (written.length) rules[kind] = kind in MOST ? written : written[0];
  }
  return rules;
}

const isWhole = (number, least) => Number.isInteger(number) && number >= least && number <= 1e9;

/** Returns what keeps a card from being a rule, or null. */
export function problemOf(card) {
  const { kind, conditions = [] } = card;
  const { start, stop } = periodOf(card);
  const least = kind === "max_seen" ? 0 : 1;
  if ([card, ...conditions].some(({ attribute }) => attribute === null)) return "Choose an attribute.";
  if (conditions.some(({ operand }) => operand === null)) return "Choose a value.";
  if (!whereOf(conditions)) return "Two conditions test one attribute in the same way. Join them into one.";
  if (card.id === null || card.ids?.length === 0) return "Choose an item.";
  if (kind === "pin" && !isWhole(card.position, 1)) return "The place must be a whole number from 1.";
  if ("count" in card && !isWhole(card.count, least)) return `The number of items must be a whole number from ${least}.`;
  if (card.window != null && !isWhole(card.window, 1)) return "The number of places must be a whole number from 1, or empty.";
  if (card.from === false || card.until === false) return "Complete the date, or clear it.";
  return stop <= start ? "It ends before it begins." : null;
}
