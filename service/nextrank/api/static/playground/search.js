// Finding items to add.

import { noteOn, searchCatalog } from "../shared/catalog.js";
import { byId, debounced, element, onSubmit, say, text } from "../shared/dom.js";
import { label, typedEntry } from "./items.js";
import { keepingFocus, rove } from "./keyboard.js";
import { addTo } from "./lists.js";
import { openPaste } from "./paste.js";

const FIRST_PAGE = 30;
const MOST_SHOWN = 199; // GET /items gives 200, and the last shows that there are more

const [box, list] = [byId("search"), byId("found")];
let latest = 0;

export async function search(shown = FIRST_PAGE) {
  const [phrase, turn] = [box.value.trim(), ++latest];
  const found = phrase ? await searchCatalog(phrase, shown + 1).catch((error) => error) : [];
  if (turn !== latest) return;
  const failed = found instanceof Error;
  const items = failed ? [] : found;
  const offers = items.slice(0, shown).map((item) => offer(item.id, label(item), noteOn(item)));
  if (phrase) offers.push(offer(typedEntry(phrase), phrase, "as typed"));
  keepingFocus(list, () => list.replaceChildren(...offers));
  byId("more").hidden = items.length <= shown || shown === MOST_SHOWN;
  if (failed) say("found-note", found.message, true);
  else if (items.length > shown) say("found-note", `These are the first ${shown} matches. Add a word to narrow them.`);
  else say("found-note", phrase && !items.length ? "Nothing in the catalog matches." : "");
}

function offer(entry, title, note) {
  const adds = (name, words) =>
    element("button", { className: "roving", name, ariaDescription: title, onclick: () => addTo(name, [entry]) }, words);
  const described = text("div", "", title, text("small", "", note));
  const toCart = typeof entry === "string" && adds("cart", "+ Cart"); // a cart holds only ids
  return element("li", {}, described, adds("history", "+ History"), adds("candidates", "+ Candidate"), toCart);
}

rove(list);
box.oninput = debounced(search, 120);
box.onpaste = (event) => {
  const pasted = event.clipboardData.getData("text").trim();
  if (pasted.length <= box.maxLength && !pasted.includes("\n")) return;
  event.preventDefault();
  openPaste("candidates", pasted);
};
onSubmit("search-form", async () => {
  await search();
  list.querySelector("button")?.focus();
});
byId("more").onclick = () => search(MOST_SHOWN);
