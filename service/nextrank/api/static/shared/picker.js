// A search box with suggestions, and the values that were chosen from it.

import { lookUp, noteOn, searchCatalog, titleOf } from "./catalog.js";
import { debounced, element, text } from "./dom.js";
import { button } from "./fields.js";

const CHIPS_SHOWN = 30;
const ITEMS_OFFERED = 30;

let boxes = 0;

/** `find` turns a phrase into offers of {value, words, note}. With `single`, the box gives way to the one value. */
export function picker({ label, placeholder, chosen, find, wordsFor, onChange, single = false, ready }) {
  const chips = text("ul", "chips");
  const { node, input } = searchBox(label, placeholder, offers, (value) => set([...chosen, value]));
  let shown = CHIPS_SHOWN;

  async function offers(phrase) {
    return (await find(phrase)).filter(({ value }) => !chosen.includes(value));
  }

  function set(values) {
    chosen = values;
    draw();
    (node.hidden ? chips.querySelector("button") : input).focus();
    onChange(chosen);
  }

  function showAll() {
    shown = Infinity;
    draw();
    input.focus();
  }

  function chip(value) {
    const words = wordsFor(value);
    const remove = button("×", () => set(chosen.filter((each) => each !== value)), { ariaLabel: `Remove ${words}` });
    return element("li", { title: words }, text("span", "", words), remove);
  }

  function draw() {
    chips.replaceChildren(...chosen.slice(-shown).map(chip));
    if (chosen.length > shown) chips.prepend(text("li", "more", button(`Show all ${chosen.length}`, showAll)));
    node.hidden = single && chosen.length > 0;
  }

  draw();
  ready?.then(draw, () => {}); // without titles the ids stay, and the rule's own check says why
  return text("div", "picker", chips, node);
}

/** Picks ids by title. `others` returns items that the catalog may lack, as {id, title}. */
export function itemPicker({ others = () => [], ...settings }) {
  async function find(phrase) {
    const listed = await searchCatalog(phrase, ITEMS_OFFERED);
    const fits = ({ id, title }) => `${id} ${title}`.toLowerCase().includes(phrase.toLowerCase());
    const items = new Map([...others().filter(fits), ...listed].map((item) => [item.id, item]));
    return [...items.values()].map((item) => ({ value: item.id, words: item.title || item.id, note: noteOn(item) }));
  }
  const wordsFor = (id) => others().find((item) => item.id === id)?.title || titleOf(id);
  const ready = settings.chosen.length ? lookUp(settings.chosen) : null;
  return picker({ placeholder: "Search by title", ...settings, find, wordsFor, ready });
}

function searchBox(label, placeholder, find, onPick) {
  const list = element("ul", { id: `offers-${++boxes}`, role: "listbox", ariaLabel: "Suggestions", tabIndex: -1, hidden: true });
  const input = element("input", { role: "combobox", ariaLabel: label, ariaExpanded: false, placeholder, maxLength: 200, autocomplete: "off" });
  input.setAttribute("aria-controls", list.id);
  let [offers, active, searched, latest] = [[], 0, null, 0];

  async function search() {
    const [phrase, turn] = [input.value.trim(), ++latest];
    const found = await find(phrase).catch((error) => error);
    if (turn !== latest || document.activeElement !== input) return;
    [offers, searched] = [found instanceof Error ? [] : found, phrase];
    const none = text("li", "hint", found.message ?? "Nothing in the catalog matches.");
    list.replaceChildren(...(offers.length ? offers.map(option) : [none]));
    [list.hidden, input.ariaExpanded] = [false, true];
    activate(0);
  }

  const option = ({ words, note }, at) =>
    element("li", { id: `${list.id}-${at}`, role: "option", onclick: () => pick(at) }, words, text("small", "", note));

  function activate(at) {
    if (!offers[at]) return;
    active = at;
    for (const [place, each] of [...list.children].entries()) each.ariaSelected = place === at;
    input.setAttribute("aria-activedescendant", list.children[at].id);
    list.children[at].scrollIntoView({ block: "nearest" });
  }

  function close() {
    [list.hidden, input.ariaExpanded, searched] = [true, false, null];
    input.removeAttribute("aria-activedescendant");
    latest++;
  }

  function pick(at) {
    input.value = "";
    close();
    onPick(offers[at].value);
  }

  /** Enter may come before the suggestions for what was typed. */
  async function enter() {
    const phrase = input.value.trim();
    if (list.hidden && !phrase) return search();
    if (searched !== phrase) await search();
    if (searched === phrase && offers.length) pick(active);
  }

  const searchSoon = debounced(() => input.value.trim() !== searched && search(), 120);
  input.oninput = searchSoon;
  input.onclick = search;
  input.onblur = close;
  input.onkeydown = (event) => {
    const keys = {
      ArrowDown: () => (list.hidden ? search() : activate(active + 1)),
      ArrowUp: () => activate(active - 1),
      Enter: enter,
      Escape: close,
    };
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.isComposing) return;
    event.preventDefault();
    searchSoon.cancel();
    keys[event.key]();
  };
  list.onmousedown = (event) => event.preventDefault(); // the box keeps the focus
  return { input, node: text("div", "search-box", input, list) };
}
