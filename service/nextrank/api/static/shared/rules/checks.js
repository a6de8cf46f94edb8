// What each card does to today's catalog, and what keeps it from doing anything.

import { catalogItem, lookUp, matches, titleOf } from "../catalog.js";
import { counted } from "../dom.js";
import { problemOf, whereOf } from "./cards.js";
import { overlap, periodOf, timeWords } from "./dates.js";
import { attributeWords, listed, quoted } from "./words.js";

const MOST_VALUES = 1000; // in one condition

const fact = (words) => ({ words, level: "note" });
const warning = (words) => ({ words, level: "warning" });
const isSame = (one, other) => `${one}`.trim() === `${other}`.trim();
const among = (ids) => ({ attribute: "id", operator: "in", operand: ids });

/** Returns notes of {words, level}. */
export async function notesOn(card, cards, page) {
  const problem = problemOf(card);
  if (problem) return [{ words: `Not finished. ${problem}`, level: "unfinished" }];
  const now = page.now?.() ?? Date.now() / 1000;
  const others = cards.filter((each) => each !== card && !problemOf(each) && !(periodOf(each).stop <= now));
  const dates = dateNotes(card, now);
  try {
    return [...(await CHECKS[card.kind](card, others, page)), ...dates].filter(Boolean);
  } catch (error) {
    return [warning(error.status === 422 ? error.message : `Its items could not be counted. ${error.message}`), ...dates];
  }
}

function dateNotes(card, now) {
  const { start, stop } = periodOf(card);
  if (stop <= now) return [warning(`Its dates are over: it ended on ${timeWords(card.until)}.`)];
  return start > now ? [{ words: `It has not begun yet: it starts on ${timeWords(card.from)}.`, level: "later" }] : [];
}

/** Says whether no item of the catalog meets all of these. Where one request cannot ask that, it says no. */
async function noneMeets(conditions) {
  const where = whereOf(conditions);
  return where !== null && (await matches(where)).count === 0;
}

const filterOf = (cards) => cards.find(({ kind }) => kind === "filter")?.conditions ?? [];

async function matchNotes({ kind, conditions }, others, page) {
  const { count, size, examples } = await matches(whereOf(conditions));
  if (!size) return [fact("There is no catalog to count its items in.")];
  const effect = kind === "filter" ? "no item of it would be shown" : "it moves none of its items";
  if (!count) return [warning(`It matches nothing in the catalog, so ${effect}.`)];
  const titles = examples.slice(0, 3).map(({ id, title }) => quoted(title || id));
  const ids = page.candidates?.().map(({ id }) => id) ?? [];
  const canCount = ids.length > 0 && ids.length <= MOST_VALUES && ids.every(catalogItem);
  const filter = filterOf(others);
  return [
    fact(`It matches ${count} of ${counted(size, "item")}: ${listed(titles, "and", count)}.`),
    filter.length > 0 && (await noneMeets([...conditions, ...filter])) && warning("The “Show only” rule removes all of them."),
    canCount && (await noneMeets([...conditions, among(ids)])) && warning("It matches none of the candidates."),
  ];
}

async function excludeNotes({ ids }, _, page) {
  await lookUp(ids);
  const unknown = ids.filter((id) => !catalogItem(id) && !page.candidates?.().some((item) => isSame(item.id, id)));
  if (unknown.length === ids.length) return [warning(`It matches nothing: the catalog lacks ${listed(ids.map(quoted))}.`)];
  const lacking = unknown.length ? ` The catalog lacks ${listed(unknown.map(quoted))}.` : "";
  return [fact(`It hides ${counted(ids.length - unknown.length, "item")}.${lacking}`)];
}

async function pinNotes(pin, others, page) {
  const id = `${pin.id}`.trim();
  const rivals = others.filter((each) => each.kind === "pin" && overlap(each, pin));
  await lookUp([id, ...rivals.map((each) => each.id)]);
  const sharing = rivals.filter((each) => each.position === pin.position && !isSame(each.id, id));
  const names = listed(sharing.map((each) => quoted(titleOf(each.id))));
  const obstacle = await obstacleTo(id, pin.position, others, page);
  const hidesSeen = others.some(({ kind }) => kind === "exclude_seen");
  return [
    obstacle ? warning(`This pin does nothing: ${obstacle}.`) : fact(`It pins 1 item${hidesSeen ? ", unless it is hidden from a user who already knows it" : ""}.`),
    sharing.length > 0 && warning(`Place ${pin.position} is also wanted by ${names}. The pin listed first gets it, and the other takes the next free place.`),
    rivals.some((each) => isSame(each.id, id)) && warning("This item is pinned twice, and only the pin listed first counts."),
  ];
}

async function obstacleTo(id, position, others, page) {
  const [filter, topN] = [filterOf(others), page.topN?.()];
  if (page.candidates && !page.candidates().some((item) => item.id === id)) return "the item is not among the candidates";
  if (!page.candidates && !catalogItem(id)) return "the catalog lacks the item";
  if (others.some(({ ids }) => ids?.some((each) => isSame(each, id)))) return "the “Hide items” rule removes the item";
  if (filter.length && catalogItem(id) && (await noneMeets([...filter, among([id])]))) return "the “Show only” rule removes the item";
  return topN && position > topN ? `the list has only ${counted(topN, "result")}` : null;
}

const neverLimits = ({ count, window }) =>
  window != null && count >= window && warning(`It limits nothing: ${counted(window, "place")} cannot hold more than ${counted(count, "item")}.`);

async function capNotes(card) {
  const { count, size } = await matches({ [card.attribute]: { exists: true } });
  const name = attributeWords(card.attribute);
  if (!count) return [warning(`It matches nothing: no item of the catalog has a value for ${name}.`)];
  return [fact(`It applies to ${count} of ${counted(size, "item")}: those with a value for ${name}.`), neverLimits(card)];
}

const BY_USER = fact("How many items it matches depends on each user’s history.");
const CHECKS = {
  filter: matchNotes,
  exclude: excludeNotes,
  exclude_seen: () => [BY_USER],
  boost: matchNotes,
  pin: pinNotes,
  max_per: capNotes,
  max_seen: (card) => [BY_USER, neverLimits(card)],
  diversity: () => [fact("It applies to all items, and lowers one that is much like an item above it.")],
};
