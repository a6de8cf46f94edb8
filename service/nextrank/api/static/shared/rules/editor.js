// The rule editor that the playground and the console share.

import { debounced, element, text } from "../dom.js";
import { button } from "../fields.js";
import { blankCard, MOST } from "./cards.js";
import { notesOn } from "./checks.js";
import { formOf } from "./forms.js";
import { KINDS } from "./words.js";

/**
 * Edits `cards` in place, and returns its `node` and a `check` that counts the matches again.
 * `page` is the answer of GET /attributes, with `onChange`. It may also have `onChecked(warnings)`,
 * and functions that return the `candidates`, the `topN` and the time `now`.
 */
export function ruleEditor(cards, page) {
  const notes = new Map(); // each card's element for them
  const list = text("div", "rule-list", ...cards.map(cardNode));
  list.dataset.empty = "There are no rules yet.";
  const offers = Object.entries(KINDS).map(([kind, words]) => button(words, () => add(kind), { name: kind }));
  const opener = text("summary", "", "Add a rule");
  const menu = text("details", "rule-menu", opener, text("div", "", ...offers));
  const checkSoon = debounced(check, 150);
  let latest = 0;

  function changed(target, fields) {
    if (target) Object.assign(target, fields);
    latest++;
    limitOffers();
    checkSoon();
    page.onChange();
  }

  function limitOffers() {
    for (const offer of offers) offer.hidden = cards.filter(({ kind }) => kind === offer.name).length >= (MOST[offer.name] ?? 1);
  }

  function add(kind) {
    cards.push(blankCard(kind));
    list.append(cardNode(cards.at(-1)));
    menu.open = false;
    list.lastChild.querySelector("input, select").focus();
    changed();
  }

  function cardNode(card) {
    notes.set(card, element("div", { className: "rule-notes", role: "status" }));
    const remove = button("Remove", removeCard, { className: "quiet", ariaLabel: `Remove the rule: ${KINDS[card.kind]}` });
    const properties = { className: "rule", role: "group", ariaLabel: KINDS[card.kind] };
    const node = element("div", properties, text("h3", "", KINDS[card.kind], remove), ...formOf(card, page, changed), notes.get(card));
    function removeCard() {
      cards.splice(cards.indexOf(card), 1);
      notes.delete(card);
      node.remove();
      opener.focus();
      changed();
    }
    return node;
  }

  async function check() {
    const turn = ++latest;
    const found = await Promise.all(cards.map((card) => notesOn(card, cards, page)));
    if (turn !== latest) return;
    for (const [at, card] of cards.entries()) {
      const lines = found[at].map(({ words, level }) => text("p", level, words));
      // A screen reader would read unchanged notes aloud again.
      if (lines.map((line) => line.textContent).join("") !== notes.get(card).textContent) notes.get(card).replaceChildren(...lines);
    }
    page.onChecked?.(found.filter((each) => each.some(({ level }) => level === "warning")).length);
  }

  limitOffers();
  check();
  return { node: text("div", "rule-editor", list, menu), check };
}
