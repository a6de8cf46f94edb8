// Rules in plain words.

import { titleOf } from "../catalog.js";
import { counted } from "../dom.js";
import { timeWords } from "./dates.js";

const LISTED_IN_FULL = 5;

export const KINDS = {
  filter: "Show only some items",
  exclude: "Hide items",
  exclude_seen: "Hide what the user already knows",
  boost: "Move items up or down",
  pin: "Pin an item to a place",
  max_per: "Limit items of one kind",
  max_seen: "Limit what the user already knows",
  diversity: "Add variety",
};
export const OPERATORS = { in: "is", not_in: "is not", lte: "is at most", lt: "is below", gte: "is at least", gt: "is above" };
const ATTRIBUTES = new Map([["id", "item"], ["categories", "category"]]);

export const attributeWords = (name) => ATTRIBUTES.get(name) ?? name.replaceAll("_", " ");
export const valueWords = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : `${value}`);
export const existsWords = (exists) => (exists ? "has a value" : "has no value");

export function listed(words, joiner = "and", total = words.length) {
  const shown = words.slice(0, LISTED_IN_FULL);
  if (total > shown.length) shown.push(`${total - shown.length} more`);
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} ${joiner} ${shown.at(-1)}` : (shown[0] ?? "nothing");
}

export const quoted = (words) => `“${words}”`;

export function boostWords(by) {
  if (by === 1) return "nowhere";
  if (by >= 1000 || by <= 0.001) return by > 1 ? "to the top" : "to the bottom";
  const far = +(10 * Math.max(by, 1 / by)).toFixed(1);
  return by > 1 ? `up (place ${far} becomes 10)` : `down (place 10 becomes ${far})`;
}

export const diversityWords = (amount) =>
  `${amount < 0.25 ? "a little" : amount < 0.45 ? "somewhat" : amount < 0.7 ? "strongly" : "very strongly"} (${amount})`;

function conditionWords({ attribute, operator, operand }) {
  const name = attributeWords(attribute);
  if (operator === "exists") return `${name} ${existsWords(operand)}`;
  const values = [operand].flat().map((value) => (attribute === "id" ? quoted(titleOf(value)) : valueWords(value)));
  return `${name} ${OPERATORS[operator]} ${listed(values, "or")}`;
}

const which = (conditions) => (conditions.length ? `the items where ${conditions.map(conditionWords).join(" and ")}` : "all items");
const within = (window) => (window == null ? "in the whole list" : `in any ${window} places in a row`);
const during = ({ from, until }) =>
  (from == null ? "" : `, from ${timeWords(from)}`) + (until == null ? "" : `, until ${timeWords(until)}`);

const SENTENCES = {
  filter: ({ conditions }) => `Show only ${which(conditions)}`,
  exclude: ({ ids }) => `Hide ${listed(ids.map((id) => quoted(titleOf(id))))}`,
  exclude_seen: ({ types }) => `Hide what the user already knows${types.length ? ` from a ${listed(types, "or")}` : ""}`,
  boost: ({ conditions, by }) => `Move ${boostWords(by)} ${which(conditions)}`,
  pin: ({ id, position }) => `Pin ${quoted(titleOf(id))} to place ${position}`,
  max_per: ({ attribute, count, window }) => `At most ${counted(count, "item")} of one ${attributeWords(attribute)} ${within(window)}`,
  max_seen: ({ count, window }) => `At most ${counted(count, "item")} that the user already knows ${within(window)}`,
  diversity: ({ amount }) => `Spread similar items ${diversityWords(amount)}`,
};

export const sentenceOf = (card) => `${SENTENCES[card.kind](card)}${during(card)}.`;

/** Returns the ids to look up, so that a card's sentence has titles. */
export function idsNamed({ id, ids = [], conditions = [] }) {
  const tested = conditions.filter(({ attribute, operand }) => attribute === "id" && Array.isArray(operand));
  return [[id ?? []].flat(), ids, ...tested.map(({ operand }) => operand)].flatMap((each) => each.slice(0, LISTED_IN_FULL));
}
